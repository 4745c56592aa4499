/*
 * The requests about rules. A change of files is a new policy: it is validated and planned like any
 * other, in every sandbox that it touches, and is applied only when all of them can take it.
 * network_rules.c and command_rules.c have the other kinds.
 */
#include "base/message.h"
#include "base/text.h"
#include "server/command_rules.h"
#include "server/files.h"
#include "server/network_rules.h"
#include "server/recheck.h"
#include "server/spare.h"

struct list {
    Corral__FileRule **items;
    size_t count;
};

static struct list servers_rules(const struct corral_server *server)
{
    return (struct list){server->ambient.files, server->ambient.n_files};
}

/* Those of a sandbox that is not live are not kept as they were given, so they come resolved. */
static struct list rules_of(const struct corral_session *session)
{
    const struct corral_plan *plan = corral_session_policy(session);
    const Corral__Policy *policy = plan->source ? plan->source : &plan->effective;

    return (struct list){policy->files, policy->n_files};
}

static bool holds(struct list list, const Corral__FileRule *rule)
{
    CORRAL_EACH_IN (item, list.items, list.count)
        if (corral_text_is((*item)->path, rule->path) && (*item)->action == rule->action &&
            corral_rule_ops(*item) == corral_rule_ops(rule) &&
            corral_rule_modifiers(*item) == corral_rule_modifiers(rule) &&
            !(*item)->optional == !rule->optional && !(*item)->literal == !rule->literal)
            return true;
    return false;
}

static bool holds_all(struct list list, struct list others)
{
    CORRAL_EACH_IN (other, others.items, others.count)
        if (!holds(list, *other))
            return false;
    return true;
}

static void list_grants(struct corral_call *call, struct corral_broker *broker,
                        Corral__Rules *answer)
{
    const struct corral_rules *rules = corral_broker_lock_rules(broker);
    Corral__FileRule *grant;

    CORRAL_EACH_IN (rule, rules->items, rules->count)
        if (rule->origin == CORRAL_ORIGIN_GRANT &&
            (grant = corral_plan_spell_rule(&call->arena, rule)))
            CORRAL_APPEND(&call->arena, answer->grants, answer->n_grants, grant);
    corral_broker_unlock_rules(broker);
}

static int list_rules(struct corral_call *call, struct corral_session *session,
                      Corral__Rules *ret_answer)
{
    struct list list = session ? rules_of(session) : servers_rules(call->server);
    Corral__Rules answer = CORRAL__RULES__INIT;

    answer.files = list.items;
    answer.n_files = list.count;
    answer.revision = session ? session->brokerage.revision : call->server->revision;
    if (session) {
        answer.effective = (Corral__Policy *)&corral_session_policy(session)->effective;
        answer.policy_digest = (char *)corral_session_policy(session)->digest.text;
    }
    if (session && session->brokerage.broker)
        list_grants(call, session->brokerage.broker, &answer);
    corral_network_rules_list(call, session, &answer);
    corral_command_rules_list(call, session, &answer);

    *ret_answer = answer;
    return corral_arena_check(&call->arena, &call->err);
}

int corral_handle_get_rules(struct corral_call *call)
{
    struct corral_session *session;
    Corral__Rules answer;
    int r;

    if ((r = corral_call_scope(call, call->request->get_rules->scope, &session)) < 0 ||
        (r = list_rules(call, session, &answer)) < 0)
        return r;
    return corral_call_reply(call, CORRAL_REPLY(RULES, rules, &answer));
}

static int validate(struct corral_call *call, struct list list)
{
    Corral__Policy policy = CORRAL__POLICY__INIT;

    policy.files = list.items;
    policy.n_files = list.count;
    return corral_policy_validate(&policy, &call->err);
}

static int edit(struct corral_call *call, struct list present, struct list *ret_edited)
{
    const Corral__ChangeRules *change = call->request->change_rules;
    struct list removed = {change->remove, change->n_remove}, edited = {0};
    int r;

    if ((r = validate(call, (struct list){change->add, change->n_add})) < 0 ||
        (r = validate(call, removed)) < 0)
        return r;
    CORRAL_EACH_IN (rule, removed.items, removed.count)
        if (!holds(present, *rule))
            return CORRAL_FAIL(&call->err, NOT_FOUND, ENOENT,
                               "give it exactly as the list of rules has it",
                               "there is no such rule for %.200s", (*rule)->path);

    CORRAL_EACH_IN (rule, present.items, change->replace ? 0 : present.count)
        if (!holds(removed, *rule))
            CORRAL_APPEND(&call->arena, edited.items, edited.count, *rule);
    CORRAL_EACH_IN (rule, change->add, change->n_add)
        if (!holds(edited, *rule))
            CORRAL_APPEND(&call->arena, edited.items, edited.count, *rule);

    *ret_edited = edited;
    return (r = corral_arena_check(&call->arena, &call->err)) < 0 ? r : validate(call, edited);
}

static int check_live(struct corral_call *call, const struct corral_session *session)
{
    if (corral_session_policy(session)->source)
        return 0;
    return CORRAL_FAIL(
        &call->err, NOT_LIVE, EPERM, "start it with \"live\": [\"files\"] in its policy",
        "the sandbox in %s was not started with live file rules", session->plan->workspace);
}

static int revise(struct corral_call *call, struct corral_session *session, struct list own,
                  struct list shared, bool apply)
{
    const struct corral_plan *present = corral_session_policy(session);
    CORRAL_AUTO_PLAN struct corral_plan *plan = NULL;
    struct corral_ambient ambient = present->ambient;
    Corral__Policy policy = *present->source;

    policy.network = present->network.given;
    policy.commands = present->execs.given;
    policy.files = own.items;
    policy.n_files = own.count;
    ambient.files = shared.items;
    ambient.n_files = shared.count;
    ambient.network = call->server->ambient.network;
    ambient.commands = call->server->ambient.commands;

    /* A folder that a rule asks for is made only once the change is known to be accepted. */
    ambient.launching = false;
    int r = corral_plan_make(&policy, &ambient, &plan, &call->err);
    if (r == 0 && apply && plan->n_unmade &&
        (r = corral_session_revise(session, &plan, false, &call->err)) == 0) {
        corral_plan_free(&plan);
        ambient.launching = true;
        r = corral_plan_make(&policy, &ambient, &plan, &call->err);
    }
    return r < 0 ? r : corral_session_revise(session, &plan, apply, &call->err);
}

static int change_for_all(struct corral_call *call, struct list edited)
{
    struct corral_server *server = call->server;
    struct corral_sandboxes all = corral_server_sandboxes(server, &call->arena);
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    struct list kept = {0};
    int r = 0;

    CORRAL_EACH_IN (rule, edited.items, edited.count)
        CORRAL_APPEND(&arena, kept.items, kept.count, corral_message_copy(&arena, &(*rule)->base));
    if (arena.failed || call->arena.failed)
        return CORRAL_FAIL_MEMORY(&call->err);
    CORRAL_EACH_IN (session, all.items, all.count)
        if ((r = check_live(call, *session)) < 0 ||
            (r = revise(call, *session, rules_of(*session), kept, false)) < 0)
            return r;

    /* From here on the change has happened, so a sandbox that cannot follow it has to end. */
    CORRAL_EACH_IN (session, all.items, all.count)
        if (revise(call, *session, rules_of(*session), kept, true) < 0)
            corral_session_close(*session, &call->err);
    CORRAL_LIST_EACH (link, &server->connections)
        corral_spare_discard_all(CORRAL_OWNER(link, struct corral_connection, link));

    struct corral_arena earlier = server->rules_arena;
    server->rules_arena = arena;
    arena = earlier;
    server->ambient.files = kept.items;
    server->ambient.n_files = kept.count;
    server->revision++;
    return 0;
}

static int change_files(struct corral_call *call, struct corral_session *session)
{
    struct list present = session ? rules_of(session) : servers_rules(call->server), edited = {0};
    int r;

    if ((session && (r = check_live(call, session)) < 0) ||
        (r = edit(call, present, &edited)) < 0 ||
        (holds_all(present, edited) && holds_all(edited, present)))
        return r;
    return session ? revise(call, session, edited, servers_rules(call->server), true)
                   : change_for_all(call, edited);
}

int corral_handle_change_rules(struct corral_call *call)
{
    const Corral__ChangeRules *request = call->request->change_rules;
    bool files = request->replace || request->n_add || request->n_remove;
    bool network = request->replace_network || request->n_add_network || request->n_remove_network;
    bool commands =
        request->replace_commands || request->n_add_commands || request->n_remove_commands;
    struct corral_session *session;
    Corral__Rules answer;
    int r = corral_call_scope(call, request->scope, &session);

    if (r < 0)
        return r;

    /* Only the files can be refused once they have been checked, so they go first. */
    struct corral_network_change change = {session && session->wide ? session->wide : session};
    struct corral_command_change command_change = {change.session};
    if ((network && (r = corral_network_change_check(call, &change)) < 0) ||
        (commands && (r = corral_command_change_check(call, &command_change)) < 0) ||
        (files && (r = change_files(call, session)) < 0) ||
        (change.is_real && (r = corral_network_change_apply(call, &change)) < 0) ||
        (command_change.is_real && (r = corral_command_change_apply(call, &command_change)) < 0) ||
        (r = list_rules(call, session, &answer)) < 0)
        return r;

    Corral__Reply reply = CORRAL_REPLY(RULES, rules, &answer);
    return network ? corral_recheck_then_reply(call, change.session, reply)
                   : corral_call_reply(call, reply);
}
