/*
 * The commands' part of GetRules, ChangeRules and Decide.
 */
#pragma once

#include "server/dispatch.h"

/* The session is NULL for the server's own rules. */
struct corral_command_change {
    struct corral_session *session;
    struct corral_command_list edited;
    bool is_real;
};

void corral_command_rules_list(struct corral_call *call, const struct corral_session *session,
                               Corral__Rules *answer);

/* Works out what the request asks for, and whether every sandbox could take it. Changes nothing. */
int corral_command_change_check(struct corral_call *call, struct corral_command_change *change)
    CORRAL_MUST_CHECK;
int corral_command_change_apply(struct corral_call *call,
                                const struct corral_command_change *change) CORRAL_MUST_CHECK;

/* Replies to Decide. The session is NULL if the plan is only a policy's. */
int corral_command_rules_decide(struct corral_call *call, const struct corral_session *session,
                                const struct corral_plan *plan) CORRAL_MUST_CHECK;
