/*
 * Sends a connection each new record of the audit log, whichever process wrote it.
 *
 * The log is the only queue. While the host is not reading, neither is the follower.
 */
#pragma once

#include "audit/trail.h"
#include "server/reply.h"

/* Starts zeroed, and must not move while it follows. */
struct corral_follower {
    struct corral_connection *connection;
    struct corral_trail *trail; /* NULL unless it follows. */
    struct corral_watch appended;
    struct corral_timer pause;
    struct corral_arena arena;
    const Corral__AuditFilter *filter; /* In the arena, or NULL. */
};

/* From the end of the log. One that follows already keeps its place, and only takes the filter. */
int corral_follower_start(struct corral_follower *follower, struct corral_connection *connection,
                          const Corral__AuditFilter *filter, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* The connection has room again. */
void corral_follower_resume(struct corral_follower *follower);

void corral_follower_stop(struct corral_follower *follower);
