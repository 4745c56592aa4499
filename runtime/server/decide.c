/*
 * Says what the rules of a sandbox, or of a policy, would say. Nothing is done, asked or recorded.
 */
#include <string.h>

#include "launch/describe.h"
#include "policy/host_name.h"
#include "server/command_rules.h"
#include "server/files.h"

#define KIND(name) CORRAL__INQUIRY_KIND__INQUIRY_KIND_##name
#define OP(name) CORRAL__NETWORK_OP__NETWORK_OP_##name

static int read_host(struct corral_call *call, const char *text, Corral__Inquiry *inquiry)
{
    struct corral_address *address = corral_arena_alloc(&call->arena, 1, sizeof(*address));
    struct corral_host_name name;

    if (address && corral_address_parse(text, address))
        CORRAL_APPEND(&call->arena, inquiry->addresses, inquiry->n_addresses,
                      (ProtobufCBinaryData){sizeof(*address), address->bytes});
    else if (corral_host_name_parse(text, strlen(text), &name, &call->err) < 0)
        return corral_error_code(&call->err);
    else
        inquiry->name = corral_arena_strdup(&call->arena, name.text);
    return corral_arena_check(&call->arena, &call->err);
}

/* What an HTTP rule could name is what a normalised request can be. */
static int read_request(struct corral_call *call, const Corral__NetworkQuery *query,
                        Corral__Inquiry *inquiry)
{
    Corral__NetworkRule rule = CORRAL__NETWORK_RULE__INIT;
    Corral__HttpRule http = CORRAL__HTTP_RULE__INIT;

    inquiry->method = *query->method ? query->method : "GET";
    inquiry->path = http.path = *query->path ? query->path : "/";
    http.methods = &inquiry->method;
    http.n_methods = rule.n_http = 1;
    rule.host = "*";
    rule.action = CORRAL_ALLOW;
    rule.http = &(Corral__HttpRule *){&http};
    if (inquiry->op != OP(CONNECT) || strchr(inquiry->path, '?') ||
        corral_policy_check_network_rule(&rule, &call->err) < 0)
        return CORRAL_FAIL(
            &call->err, USAGE, EINVAL,
            "give \"connect\", a method in capitals, and a normalised path with no query",
            "the HTTP request cannot be judged");
    return 0;
}

static int read_query(struct corral_call *call, const Corral__NetworkQuery *query,
                      Corral__Inquiry *inquiry)
{
    bool resolves = query->op == OP(RESOLVE);

    inquiry->kind = resolves ? KIND(RESOLVE) : KIND(REACH);
    inquiry->op = query->op ?: OP(CONNECT);
    inquiry->port = query->port;
    if (read_host(call, query->host, inquiry) < 0)
        return corral_error_code(&call->err);
    if (resolves ? query->port || !*inquiry->name : !query->port || query->port > UINT16_MAX)
        return CORRAL_FAIL(&call->err, USAGE, EINVAL,
                           "give a name alone to resolve, and otherwise a port from 1 to 65535",
                           "the host and the port do not suit the operation");
    return *query->method || *query->path ? read_request(call, query, inquiry) : 0;
}

/* A request is made only on a connection that has been allowed. */
static bool goes_on_to_request(Corral__Inquiry *inquiry, const Corral__Decision *decision)
{
    if (inquiry->kind != KIND(REACH) || !*inquiry->method || decision->action != CORRAL_ALLOW)
        return false;
    inquiry->kind = KIND(REQUEST);
    return true;
}

static int judge_in(struct corral_call *call, struct corral_session *session,
                    Corral__Inquiry *inquiry, struct corral_network_ruling *ruling)
{
    int r;

    do
        r = corral_customs_judge(session, inquiry, &call->arena, ruling, &call->err);
    while (r == 0 && goes_on_to_request(inquiry, &ruling->decision));
    return r;
}

static int judge_by(struct corral_call *call, const struct corral_plan *plan,
                    Corral__Inquiry *inquiry, struct corral_network_ruling *ruling)
{
    __attribute__((cleanup(corral_threats_free))) struct corral_threats *threats = NULL;
    const struct corral_supervisor *supervisor = &call->server->supervisor;
    struct corral_addresses own;
    int r;

    if ((r = corral_network_load_threats(plan, &threats, &call->err)) < 0 ||
        (r = corral_locality_addresses(&call->arena, &own, &call->err)) < 0)
        return r;

    struct corral_network_terms terms = {&plan->network.rules,
                                         {threats, supervisor->threats},
                                         supervisor->strict_network,
                                         own.items,
                                         own.count};
    do
        r = corral_network_judge(&terms, inquiry, &call->arena, ruling);
    while (r == 0 && goes_on_to_request(inquiry, &ruling->decision));
    return r < 0 ? CORRAL_FAIL_SYSTEM(&call->err, -r, "cannot decide about the network") : 0;
}

/* The session is NULL if the plan is only a policy's. */
static int decide_network(struct corral_call *call, struct corral_session *session,
                          const struct corral_plan *plan)
{
    Corral__Inquiry inquiry = CORRAL__INQUIRY__INIT;
    struct corral_network_ruling ruling;
    int r;

    if ((r = read_query(call, call->request->decide->network, &inquiry)) < 0 ||
        (r = session ? judge_in(call, session, &inquiry, &ruling)
                     : judge_by(call, plan, &inquiry, &ruling)) < 0)
        return r;
    corral_describe_overrule(plan, &ruling.decision);
    return corral_call_reply(call, CORRAL_REPLY(DECISION, decision, &ruling.decision));
}

static int decide_file(struct corral_call *call, const struct corral_plan *plan,
                       const struct corral_rules *rules)
{
    const Corral__Decide *question = call->request->decide;
    Corral__Decision decision;

    if (!question->op || corral_plan_expand(plan, &call->arena, question->path)[0] != '/')
        return CORRAL_FAIL(&call->err, USAGE, EINVAL, "start the path with /, ~/ or ${workspace}/",
                           "a decision needs an operation and an absolute path");

    int r = corral_describe_decision(plan, rules, question->op, question->path, &call->arena,
                                     &decision, &call->err);
    return r < 0 ? r : corral_call_reply(call, CORRAL_REPLY(DECISION, decision, &decision));
}

int corral_handle_decide(struct corral_call *call)
{
    const Corral__Decide *question = call->request->decide;
    const Corral__Policy *policy = question->policy;
    CORRAL_AUTO_PLAN struct corral_plan *plan = NULL;
    struct corral_session *session;
    struct corral_ambient ambient;
    int r = corral_call_scope(call, question->scope, &session);

    if (r < 0)
        return r;
    if (session && policy)
        return CORRAL_FAIL(&call->err, USAGE, EINVAL, "give one or the other",
                           "the request has both a sandbox and a policy");
    if (question->network && (question->op || *question->path))
        return CORRAL_FAIL(&call->err, USAGE, EINVAL, "give one or the other",
                           "the request is about both a file and the network");
    if (question->command && (question->network || question->op || *question->path))
        return CORRAL_FAIL(&call->err, USAGE, EINVAL, "give one or the other",
                           "the request is about a command and something else");
    if (session && question->command)
        return corral_command_rules_decide(call, session, corral_session_policy(session));
    if (session && question->network)
        return decide_network(call, session, session->plan);
    if (session && !session->brokerage.broker)
        return decide_file(call, session->plan, &session->plan->rules);
    if (session) {
        r = decide_file(call, corral_session_policy(session),
                        corral_broker_lock_rules(session->brokerage.broker));
        corral_broker_unlock_rules(session->brokerage.broker);
        return r;
    }

    if ((r = corral_call_policy(call, &policy, question->context, &ambient)) < 0)
        return r;
    ambient.launching = false;
    if ((r = corral_plan_make(policy, &ambient, &plan, &call->err)) < 0)
        return r;
    if (question->command)
        return corral_command_rules_decide(call, NULL, plan);
    return question->network ? decide_network(call, NULL, plan)
                             : decide_file(call, plan, &plan->rules);
}
