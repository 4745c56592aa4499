/*
 * What a connection has asked to hear of, beyond its own work: the audit log, all that happens in
 * the server's sandboxes, and their usage. A host that does not read holds nothing up.
 */
#pragma once

#include "server/dispatch.h"

/* CORRAL_OBSERVED(STARTED, started, &beginning) is an Observed of that kind, about nobody yet. */
#define CORRAL_OBSERVED(CASE, member, value)                                    \
    ((Corral__Observed){PROTOBUF_C_MESSAGE_INIT(&corral__observed__descriptor), \
                        .what_case = CORRAL__OBSERVED__WHAT_##CASE, .member = (value)})

int corral_handle_subscribe(struct corral_call *call);

/* Tells every subscriber. The session and the execution may each be NULL. */
void corral_observe(struct corral_server *server, const char *session,
                    const struct corral_execution *execution, Corral__Observed event);

/* The connection has room for records again. */
void corral_subscription_resume(struct corral_connection *connection);

void corral_subscription_end(struct corral_connection *connection);
