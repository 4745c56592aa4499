/*
 * Settings, and the request that they add up to.
 *
 * The supervisor judges the values. What is checked here is only what it could not see: a setting
 * that has no place in the request is refused, so that a restriction is never dropped in silence.
 */
#pragma once

#include <corral.h>
#include <limits.h>

#include "base/fd.h"
#include "client/failure.h"
#include "corral/protocol.pb-c.h"

/* A request and its parts. It points into itself and into the spec. */
struct corral_order {
    Corral__Request request;
    Corral__Prepare prepare;
    Corral__OpenSession open_session;
    Corral__Command command;
    Corral__Context context;
    struct corral_fds fds; /* Borrowed. */
    char cwd[PATH_MAX];
};

int corral_spec_order_execution(const struct corral_spec *spec, struct corral_order *order,
                                struct corral_error *err) CORRAL_MUST_CHECK;
int corral_spec_order_session(const struct corral_spec *spec, struct corral_order *order,
                              struct corral_error *err) CORRAL_MUST_CHECK;
