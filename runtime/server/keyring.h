/*
 * The secrets of one sandbox: those that come with the request which starts it, and those that a
 * host puts into a session later. None of them is stored.
 */
#pragma once

#include "server/dispatch.h"

/* Makes *policy a copy that names the given secrets too, and has the plan take their values. */
int corral_call_secrets(struct corral_call *call, Corral__SecretValue **given, size_t count,
                        const Corral__Policy **policy, struct corral_ambient *ambient)
    CORRAL_MUST_CHECK;

/* A request that names no session is passed on to vault.c. */
int corral_handle_put_secret(struct corral_call *call);
int corral_handle_remove_secret(struct corral_call *call);
int corral_handle_list_secrets(struct corral_call *call);

/* Tells a fixed veil of the values that a refused request offered, as such or in variables. None of
 * it need be valid, and the last two may be NULL. */
void corral_call_veil_offered(struct corral_call *call, struct corral_veil *veil,
                              Corral__SecretValue **given, size_t count,
                              const Corral__Policy *policy, const Corral__Context *context);
