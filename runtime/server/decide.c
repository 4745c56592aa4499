/*
 * Says what the rules of a sandbox, or of a policy, would say. Nothing is done, asked or recorded.
 */
#include "launch/describe.h"
#include "server/files.h"

static int reply_decision(struct corral_call *call, const struct corral_plan *plan,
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
    if (session && !session->brokerage.broker)
        return reply_decision(call, session->plan, &session->plan->rules);
    if (session) {
        r = reply_decision(call, corral_session_policy(session),
                           corral_broker_lock_rules(session->brokerage.broker));
        corral_broker_unlock_rules(session->brokerage.broker);
        return r;
    }

    if ((r = corral_call_policy(call, &policy, question->context, &ambient)) < 0)
        return r;
    ambient.launching = false;
    r = corral_plan_make(policy, &ambient, &plan, &call->err);
    return r < 0 ? r : reply_decision(call, plan, &plan->rules);
}
