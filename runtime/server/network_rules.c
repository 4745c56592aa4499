/*
 * Rules are told apart by the digest of their canonical form, which is worked out once for each.
 */
#include "server/network_rules.h"

#include <string.h>

#include "base/message.h"
#include "base/schema.h"
#include "server/files.h"
#include "server/recheck.h"
#include "server/spare.h"

struct named_rule {
    Corral__NetworkRule *rule;
    struct corral_digest name;
};

struct set {
    struct named_rule *items;
    size_t count;
};

static struct corral_network_list rules_of(const struct corral_server *server,
                                           const struct corral_session *session)
{
    if (!session)
        return server->ambient.network;

    const Corral__NetworkPolicy *given = corral_session_policy(session)->network.given;
    return (struct corral_network_list){given->rules, given->n_rules};
}

void corral_network_rules_list(struct corral_call *call, const struct corral_session *session,
                               Corral__Rules *answer)
{
    session = session && session->wide ? session->wide : session;
    struct corral_network_list list = rules_of(call->server, session);

    answer->network = list.items;
    answer->n_network = list.count;
    answer->strict_network = call->server->supervisor.strict_network;
    if (!session)
        return;

    CORRAL_EACH_IN (granted, session->crossing.grants, session->crossing.n_grants) {
        Corral__NetworkGrant *grant =
            corral_schema_new(&call->arena, &corral__network_grant__descriptor);
        if (!grant)
            return;
        grant->op = granted->op;
        grant->scope = (char *)granted->scope;
        CORRAL_APPEND(&call->arena, answer->network_grants, answer->n_network_grants, grant);
    }
}

static int validate(struct corral_call *call, struct corral_network_list list)
{
    Corral__NetworkPolicy network = CORRAL__NETWORK_POLICY__INIT;
    Corral__Policy policy = CORRAL__POLICY__INIT;

    network.rules = list.items;
    network.n_rules = list.count;
    policy.network = &network;
    return corral_policy_validate(&policy, &call->err);
}

static int name_rule(struct named_rule *named, struct corral_error *err)
{
    CORRAL_AUTO_ARENA struct corral_arena scratch = {0};
    Corral__NetworkPolicy network = CORRAL__NETWORK_POLICY__INIT;
    Corral__Policy policy = CORRAL__POLICY__INIT;
    struct corral_network_rules rules;

    if (corral_network_rules_make(&scratch, NULL, &named->rule, 1, &rules, err) < 0)
        return corral_error_code(err);
    corral_network_rules_spell(&rules, &scratch, &network);
    policy.network = &network;
    return !scratch.failed && corral_plan_digest(&policy, &named->name) ? 0
                                                                        : CORRAL_FAIL_MEMORY(err);
}

static int make_set(struct corral_call *call, struct corral_network_list list, struct set *set)
{
    int r = validate(call, list);

    for (size_t i = 0; r == 0 && i < list.count; i++) {
        struct named_rule named = {list.items[i]};

        if ((r = name_rule(&named, &call->err)) == 0)
            CORRAL_APPEND(&call->arena, set->items, set->count, named);
    }
    return r < 0 ? r : corral_arena_check(&call->arena, &call->err);
}

static bool holds(struct set set, const struct named_rule *named)
{
    CORRAL_EACH_IN (item, set.items, set.count)
        if (memcmp(&item->name, &named->name, sizeof(named->name)) == 0)
            return true;
    return false;
}

/* The first of `others` that the set does not hold, or NULL. */
static const struct named_rule *lacks(struct set set, struct set others)
{
    CORRAL_EACH_IN (other, others.items, others.count)
        if (!holds(set, other))
            return other;
    return NULL;
}

static int edit(struct corral_call *call, struct corral_network_change *change)
{
    const Corral__ChangeRules *request = call->request->change_rules;
    struct corral_network_list adding = {request->add_network, request->n_add_network},
                               removing = {request->remove_network, request->n_remove_network};
    struct set present = {0}, added = {0}, removed = {0}, edited = {0};
    int r;

    if ((r = make_set(call, adding, &added)) < 0 || (r = make_set(call, removing, &removed)) < 0 ||
        (r = make_set(call, rules_of(call->server, change->session), &present)) < 0)
        return r;

    const struct named_rule *absent = lacks(present, removed);
    if (absent)
        return CORRAL_FAIL(&call->err, NOT_FOUND, ENOENT, "give it as the list of rules has it",
                           "there is no such rule for %.200s", absent->rule->host);

    CORRAL_EACH_IN (item, present.items, request->replace_network ? 0 : present.count)
        if (!holds(removed, item))
            CORRAL_APPEND(&call->arena, edited.items, edited.count, *item);
    CORRAL_EACH_IN (item, added.items, added.count)
        if (!holds(edited, item))
            CORRAL_APPEND(&call->arena, edited.items, edited.count, *item);

    /* Copies, since a change of files in the same request frees the plan that holds them. */
    CORRAL_EACH_IN (item, edited.items, edited.count)
        CORRAL_APPEND(&call->arena, change->edited.items, change->edited.count,
                      corral_message_copy(&call->arena, &item->rule->base));

    change->is_real = lacks(present, edited) || lacks(edited, present);
    return (r = corral_arena_check(&call->arena, &call->err)) < 0 ? r
                                                                  : validate(call, change->edited);
}

static int check_live(struct corral_call *call, const struct corral_session *session)
{
    if (session->plan->network.live)
        return 0;
    return CORRAL_FAIL(
        &call->err, NOT_LIVE, EPERM, "start it with \"live\": [\"network\"] in its policy",
        "the sandbox in %s was not started with live network rules", session->plan->workspace);
}

static int revise(struct corral_call *call, const struct corral_network_change *change,
                  struct corral_session *session, bool apply)
{
    struct corral_network_list own = change->session ? change->edited
                                                     : rules_of(call->server, session),
                               servers =
                                   change->session ? call->server->ambient.network : change->edited;

    return corral_session_revise_network(session, own, servers, apply, &call->err);
}

int corral_network_change_check(struct corral_call *call, struct corral_network_change *change)
{
    int r;

    if ((change->session && (r = check_live(call, change->session)) < 0) ||
        (r = edit(call, change)) < 0 || !change->is_real)
        return r;
    if (change->session)
        return revise(call, change, change->session, false);

    struct corral_sandboxes all = corral_server_sandboxes(call->server, &call->arena);
    CORRAL_EACH_IN (session, all.items, all.count)
        if (!(*session)->wide && ((r = check_live(call, *session)) < 0 ||
                                  (r = revise(call, change, *session, false)) < 0))
            return r;
    return corral_arena_check(&call->arena, &call->err);
}

static int apply_to_all(struct corral_call *call, const struct corral_network_change *change)
{
    struct corral_server *server = call->server;
    struct corral_sandboxes all = corral_server_sandboxes(server, &call->arena);
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    struct corral_network_list kept = {0};

    CORRAL_EACH_IN (rule, change->edited.items, change->edited.count)
        CORRAL_APPEND(&arena, kept.items, kept.count, corral_message_copy(&arena, &(*rule)->base));
    if (arena.failed || call->arena.failed)
        return CORRAL_FAIL_MEMORY(&call->err);

    /* From here on the change has happened, so a sandbox that cannot follow it has to end. */
    CORRAL_EACH_IN (session, all.items, all.count)
        if (!(*session)->wide && revise(call, change, *session, true) < 0)
            corral_session_close(*session, &call->err);
    CORRAL_LIST_EACH (link, &server->connections)
        corral_spare_discard_all(CORRAL_OWNER(link, struct corral_connection, link));

    struct corral_arena earlier = server->network_arena;
    server->network_arena = arena;
    arena = earlier;
    server->ambient.network = kept;
    server->revision++;
    return 0;
}

int corral_network_change_apply(struct corral_call *call,
                                const struct corral_network_change *change)
{
    int r =
        change->session ? revise(call, change, change->session, true) : apply_to_all(call, change);

    if (r == 0)
        corral_recheck_start(call->server, change->session);
    return r;
}
