/*
 * What the network rules say. Pure: it neither resolves nor connects, and it knows of the machine
 * only what it is told.
 */
#pragma once

#include "base/arena.h"
#include "corral/ferry.pb-c.h"
#include "policy/address.h"
#include "policy/threats.h"

struct corral_network_rule;

/* Zeroed, it denies everything. */
struct corral_network_rules {
    struct corral_network_rule *items;
    size_t count;
    bool asks_unlisted;
    bool opens;      /* Something may be allowed or asked about. */
    bool intercepts; /* Some rule does. */
};

/* `policy` has been validated, or is NULL. The server's rules are added to it. */
int corral_network_rules_make(struct corral_arena *arena, const Corral__NetworkPolicy *policy,
                              Corral__NetworkRule *const *servers, size_t n_servers,
                              struct corral_network_rules *ret_rules, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* Fills in `rules` and `unlisted` in canonical form and order, for the effective policy. */
void corral_network_rules_spell(const struct corral_network_rules *rules,
                                struct corral_arena *arena, Corral__NetworkPolicy *effective);

/* Reads HOST[:PORT], where an IPv6 host with a port is in brackets. The port is 0 if there is none.
 */
int corral_network_split(struct corral_arena *arena, const char *text, char **ret_host,
                         uint16_t *ret_port, struct corral_error *err) CORRAL_MUST_CHECK;

/* All that a decision rests on. */
struct corral_network_terms {
    const struct corral_network_rules *rules;
    /* The policy's and the server's. Either may be NULL. */
    const struct corral_threats *threats[2];
    bool strict;                      /* Nothing unlisted is asked about. */
    const struct corral_address *own; /* The host's own addresses. */
    size_t n_own;
};

struct corral_network_ruling {
    /* Its action may be "ask". It has all that `corral decide` prints. A denial has a remedy. */
    Corral__Decision decision;
    /* As if the action, or the answer, were yes. `id`, `allowed` and `reason` are unset. */
    Corral__Permit permit;
    /* What an answer for the session would grant: NAME, HOST:PORT or METHOD HOST:PORT/PATH. */
    const char *scope;
};

/* The inquiry comes from the ferry, so one that is malformed is refused with -EBADMSG. */
int corral_network_judge(const struct corral_network_terms *terms, const Corral__Inquiry *inquiry,
                         struct corral_arena *arena, struct corral_network_ruling *ret_ruling)
    CORRAL_MUST_CHECK;
