/*
 * The part of a plan that concerns the network, and what it takes of the machine.
 */
#pragma once

#include "policy/network.h"

struct corral_plan;
struct corral_sandbox;

struct corral_network_plan {
    struct corral_network_rules rules; /* The policy's and the server's. */
    bool live;
    bool trapped;   /* Calls that name an address go to the ferry, even without `explain`. */
    bool ferried;   /* The ferry has to be ready before the sandbox is. */
    bool authority; /* It makes one, and the sandbox has a place for its certificate. */
    bool closed;    /* No ferry can be of use: the network is shared, or sockets are forbidden. */
    char **env;     /* As in FerryStart. */
    size_t n_env;
};

/* Reads the policy's threat lists. With none, the result is NULL. */
int corral_network_load_threats(const struct corral_plan *plan, struct corral_threats **ret_threats,
                                struct corral_error *err) CORRAL_MUST_CHECK;

/* Before any target runs: makes the sandbox trust the session's authority. */
int corral_network_install_trust(const struct corral_plan *plan,
                                 const struct corral_sandbox *sandbox, const char *certificate,
                                 struct corral_error *err) CORRAL_MUST_CHECK;
