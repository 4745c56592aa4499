/*
 * A rule is known by its prefix and its action. Adding it again gives it the new reason.
 */
#include "server/command_rules.h"

#include <string.h>

#include "base/message.h"
#include "base/text.h"
#include "server/files.h"
#include "server/spare.h"

static struct corral_command_list rules_of(const struct corral_server *server,
                                           const struct corral_session *session)
{
    return session ? corral_execs_rules(corral_session_policy(session->wide ?: session))
                   : server->ambient.commands;
}

static struct corral_command_list grants_of(const struct corral_session *session,
                                            struct corral_arena *arena)
{
    if (!session || !session->brokerage.broker)
        return (struct corral_command_list){0};

    Corral__CommandPolicy grants = corral_broker_command_grants(session->brokerage.broker, arena);
    return (struct corral_command_list){grants.rules, grants.n_rules};
}

void corral_command_rules_list(struct corral_call *call, const struct corral_session *session,
                               Corral__Rules *answer)
{
    struct corral_command_list rules = rules_of(call->server, session),
                               grants = grants_of(session, &call->arena);

    answer->commands = rules.items;
    answer->n_commands = rules.count;
    answer->command_grants = grants.items;
    answer->n_command_grants = grants.count;
}

static const Corral__CommandRule *find(struct corral_command_list list,
                                       const Corral__CommandRule *wanted)
{
    CORRAL_EACH_IN (rule, list.items, list.count) {
        bool same = (*rule)->action == wanted->action && (*rule)->n_prefix == wanted->n_prefix;

        for (size_t i = 0; same && i < wanted->n_prefix; i++)
            same = corral_text_is((*rule)->prefix[i], wanted->prefix[i]);
        if (same)
            return *rule;
    }
    return NULL;
}

static bool holds_all(struct corral_command_list list, struct corral_command_list others)
{
    CORRAL_EACH_IN (other, others.items, others.count) {
        const Corral__CommandRule *rule = find(list, *other);

        if (!rule || !corral_text_is(rule->reason, (*other)->reason))
            return false;
    }
    return true;
}

static int validate(struct corral_call *call, struct corral_command_list list)
{
    Corral__CommandPolicy commands = CORRAL__COMMAND_POLICY__INIT;
    Corral__Policy policy = CORRAL__POLICY__INIT;

    commands.rules = list.items;
    commands.n_rules = list.count;
    policy.commands = &commands;
    return corral_policy_validate(&policy, &call->err);
}

static void add_copy(struct corral_arena *arena, struct corral_command_list *list,
                     const Corral__CommandRule *rule)
{
    Corral__CommandRule *copy = corral_message_copy(arena, &rule->base);

    if (copy)
        CORRAL_APPEND(arena, list->items, list->count, copy);
}

static int edit(struct corral_call *call, struct corral_command_change *change)
{
    const Corral__ChangeRules *request = call->request->change_rules;
    struct corral_command_list added = {request->add_commands, request->n_add_commands},
                               removed = {request->remove_commands, request->n_remove_commands},
                               present = rules_of(call->server, change->session);
    int r;

    if ((r = validate(call, added)) < 0 || (r = validate(call, removed)) < 0)
        return r;
    CORRAL_EACH_IN (rule, removed.items, removed.count)
        if (!find(present, *rule))
            return CORRAL_FAIL(&call->err, NOT_FOUND, ENOENT, "give it as the list of rules has it",
                               "there is no such rule for %.200s", (*rule)->prefix[0]);

    /* Copies, since a change of files in the same request frees the plan that holds them. */
    CORRAL_EACH_IN (rule, present.items, request->replace_commands ? 0 : present.count)
        if (!find(removed, *rule) && !find(added, *rule))
            add_copy(&call->arena, &change->edited, *rule);
    CORRAL_EACH_IN (rule, added.items, added.count)
        if (!find(change->edited, *rule))
            add_copy(&call->arena, &change->edited, *rule);

    change->is_real = !holds_all(present, change->edited) || !holds_all(change->edited, present);
    return (r = corral_arena_check(&call->arena, &call->err)) < 0 ? r
                                                                  : validate(call, change->edited);
}

static int check_live(struct corral_call *call, const struct corral_session *session)
{
    if (session->plan->execs.live)
        return 0;
    return CORRAL_FAIL(
        &call->err, NOT_LIVE, EPERM, "start it with \"live\": [\"commands\"] in its policy",
        "the sandbox in %s was not started with live command rules", session->plan->workspace);
}

int corral_command_change_check(struct corral_call *call, struct corral_command_change *change)
{
    int r;

    if ((change->session && (r = check_live(call, change->session)) < 0) ||
        (r = edit(call, change)) < 0 || !change->is_real || change->session)
        return r;

    struct corral_sandboxes all = corral_server_sandboxes(call->server, &call->arena);
    CORRAL_EACH_IN (session, all.items, all.count)
        if ((r = check_live(call, *session)) < 0)
            return r;
    return corral_arena_check(&call->arena, &call->err);
}

int corral_command_change_apply(struct corral_call *call,
                                const struct corral_command_change *change)
{
    struct corral_server *server = call->server;

    if (change->session) {
        corral_session_revise_commands(change->session, change->edited, server->ambient.commands);
        return 0;
    }

    struct corral_sandboxes all = corral_server_sandboxes(server, &call->arena);
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    struct corral_command_list kept = {0};

    CORRAL_EACH_IN (rule, change->edited.items, change->edited.count)
        add_copy(&arena, &kept, *rule);
    if (arena.failed || call->arena.failed)
        return CORRAL_FAIL_MEMORY(&call->err);

    CORRAL_EACH_IN (session, all.items, all.count)
        if (!(*session)->wide)
            corral_session_revise_commands(*session, rules_of(server, *session), kept);
    CORRAL_LIST_EACH (link, &server->connections)
        corral_spare_discard_all(CORRAL_OWNER(link, struct corral_connection, link));

    struct corral_arena earlier = server->commands_arena;
    server->commands_arena = arena;
    arena = earlier;
    server->ambient.commands = kept;
    server->revision++;
    return 0;
}

/* The plan's rules, with each one that has been answered for the session as an allowance. */
static int add_grants(struct corral_call *call, const struct corral_plan *plan,
                      struct corral_command_list grants, struct corral_command_rules *ret_rules)
{
    Corral__CommandPolicy *policy =
        corral_message_copy(&call->arena, &plan->effective.commands->base);

    if (!policy)
        return -ENOMEM;
    CORRAL_EACH_IN (rule, policy->rules, policy->n_rules) {
        Corral__CommandRule granted = **rule;

        granted.action = CORRAL_ALLOW;
        if ((*rule)->action == CORRAL_ASK && find(grants, &granted))
            **rule = granted;
    }
    return corral_command_rules_make(&call->arena, policy, NULL, 0, ret_rules);
}

int corral_command_rules_decide(struct corral_call *call, const struct corral_session *session,
                                const struct corral_plan *plan)
{
    const Corral__Decide *request = call->request->decide;
    const Corral__CommandQuery *query = request->command;
    const char *cwd = request->context && *request->context->cwd ? request->context->cwd
                                                                 : call->server->ambient.cwd;
    struct corral_command_list grants = grants_of(session, &call->arena);
    struct corral_command_rules rules = plan->commands;
    struct corral_command_terms terms = {&rules, NULL, plan->workspace, plan->home,
                                         query->unconfined};
    struct corral_command_ruling ruling;
    char *script[] = {"sh", "-c", query->script}, **argv = script;
    int r;

    if (!query->n_argv == !*query->script)
        return CORRAL_FAIL(&call->err, USAGE, EINVAL, "give either argv or script",
                           "the command is empty, or is given twice");
    if ((query->n_argv && (r = corral_call_words(call, query->argv, query->n_argv, &argv)) < 0) ||
        (r = corral_plan_cwd(plan, &call->arena, NULL, cwd, &terms.cwd, &call->err)) < 0)
        return r;
    if ((grants.count && plan->effective.commands && add_grants(call, plan, grants, &rules) < 0) ||
        corral_command_judge(&terms, CORRAL_COMMAND_TO_DECIDE, argv,
                             query->n_argv ?: CORRAL_COUNT(script), &call->arena, &ruling) < 0)
        return CORRAL_FAIL_MEMORY(&call->err);
    return corral_call_reply(call, CORRAL_REPLY(DECISION, decision, &ruling.decision));
}
