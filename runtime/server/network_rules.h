/*
 * The network's half of GetRules and ChangeRules. It needs no mount, so it plans nothing anew.
 */
#pragma once

#include "server/dispatch.h"

/* The session is NULL for the server's own rules. */
struct corral_network_change {
    struct corral_session *session;
    struct corral_network_list edited;
    bool is_real;
};

void corral_network_rules_list(struct corral_call *call, const struct corral_session *session,
                               Corral__Rules *answer);

/* Works out what the request asks for, and whether every sandbox could take it. Changes nothing. */
int corral_network_change_check(struct corral_call *call, struct corral_network_change *change)
    CORRAL_MUST_CHECK;
int corral_network_change_apply(struct corral_call *call,
                                const struct corral_network_change *change) CORRAL_MUST_CHECK;
