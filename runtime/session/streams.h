/*
 * Standard streams that are safe for a target to hold.
 *
 * A descriptor carries more than its mode. Through /proc/self/fd a file that was opened for reading
 * can be reopened for writing, fchmod() works on any, and a pipe that feeds a shell its script can
 * be written into. So the target gets only pipes. The host's own passes through for output; all
 * else is relayed, and /dev/null is replaced by the sandbox's.
 */
#pragma once

#include "base/relay.h"
#include "launch/blueprint.h"
#include "session/ration.h"

struct corral_streams;

struct corral_stream {
    struct corral_relay relay;
    struct corral_streams *all;
};

/* Starts zeroed, and must not move once it is open. */
struct corral_streams {
    struct corral_stream items[3];
    int target_fds[3]; /* -1 is /dev/null. */
    bool open, draining;
    void (*drained)(struct corral_streams *streams);
};

/* A pipe that the sandbox's user owns, as it must to open it again as /dev/stdout. */
int corral_streams_pipe(const struct corral_identity *identity, int ret_ends[2]) CORRAL_MUST_CHECK;

/* Borrows the host's descriptors for the call. Those that are -1 are left alone. With a veil or a
 * ration, all output is relayed, and masked or cut. Either may be NULL. */
int corral_streams_open(struct corral_streams *streams, struct corral_loop *loop,
                        const int host_fds[3], const struct corral_identity *identity,
                        struct corral_veil *veil, struct corral_ration *ration,
                        struct corral_error *err) CORRAL_MUST_CHECK;

/* At commit: closes our copies of the target's ends, and starts to relay. */
void corral_streams_start(struct corral_streams *streams);

/* After the target: stops its input and delivers its output. `drained` may come during the call. */
void corral_streams_drain(struct corral_streams *streams, void (*drained)(struct corral_streams *));

/* Fails if data was lost that the target took to be delivered. */
int corral_streams_check(const struct corral_streams *streams, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* After the drain: takes the read end of a relayed stream's pipe. -1 if there is none. */
int corral_streams_take_pipe(struct corral_streams *streams, int number);

void corral_streams_close(struct corral_streams *streams);
