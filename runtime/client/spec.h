/*
 * Settings, and the request that they add up to.
 *
 * The supervisor judges the values. What is checked here is only what it could not see: a setting
 * that has no place in the request is refused, so that a restriction is never dropped in silence.
 */
#pragma once

#include <corral.h>
#include <limits.h>

#include "client/failure.h"
#include "client/request.h"

/* A request and its parts. It points into itself and into the spec. */
struct corral_order {
    Corral__Request request;
    Corral__Prepare prepare;
    Corral__OpenSession open_session;
    Corral__BeginTransaction begin_transaction;
    Corral__Prune prune;
    Corral__Command command;
    Corral__Coverage coverage;
    Corral__Context context;
    struct corral_extras extras;
    char cwd[PATH_MAX];
};

/* Reads a policy, or a part of one. What is wrong with it is a failure of that kind. */
int corral_spec_read_json(struct corral_arena *arena, const ProtobufCMessageDescriptor *type,
                          const char *json, ProtobufCMessage **ret_message,
                          struct corral_error *err);

/* An empty one would choose every workspace, so it is refused. The path may be NULL. */
int corral_spec_read_workspace(const char *path, char **ret_workspace, struct corral_error *err)
    CORRAL_MUST_CHECK;

int corral_spec_order_execution(const struct corral_spec *spec, struct corral_order *order,
                                struct corral_error *err) CORRAL_MUST_CHECK;
int corral_spec_order_session(const struct corral_spec *spec, struct corral_order *order,
                              struct corral_error *err) CORRAL_MUST_CHECK;
int corral_spec_order_transaction(const struct corral_spec *spec, struct corral_order *order,
                                  struct corral_error *err) CORRAL_MUST_CHECK;
int corral_spec_order_prune(const struct corral_spec *spec, struct corral_order *order,
                            struct corral_error *err) CORRAL_MUST_CHECK;
