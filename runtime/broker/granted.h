/*
 * A granted folder is a mount, so the kernel can usually be left to make changes in it. These are
 * the cases in which it would fail.
 */
#pragma once

#include "broker/call.h"

/* Takes what corral_judge() returned, and keeps a change that was granted for the broker to do. */
static inline int corral_serve_if_granted(const struct corral_file_call *call, int verdict)
{
    const struct corral_judgement *judgement = &call->judgement;
    bool granted = judgement->action == CORRAL_ALLOW && judgement->origin == CORRAL_ORIGIN_GRANT;

    return verdict == CORRAL_PASS && granted && judgement->op != CORRAL_READ ? CORRAL_SERVE
                                                                             : verdict;
}

/* A working directory or a descriptor stays on the read-only mount that a later grant covers. */
static inline int corral_judge_from_start(struct corral_file_call *call, Corral__FileOp op,
                                          enum corral_need need)
{
    int r = corral_judge(call, &call->first, op, need);

    return call->first.by_descriptor || call->first.given[0] != '/'
               ? corral_serve_if_granted(call, r)
               : r;
}

/* Each granted folder is a mount of its own, which the kernel would not remove or move across. */
static inline int corral_judge_name(struct corral_file_call *call,
                                    const struct corral_operand *operand, Corral__FileOp op,
                                    enum corral_need need)
{
    return corral_serve_if_granted(call, corral_judge(call, operand, op, need));
}
