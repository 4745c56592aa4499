/*
 * One stream of a target's output, on its way to the host in Output messages.
 *
 * The pipe is read only while the host has acknowledged enough and its connection has room. So a
 * slow reader blocks its own target, as a pipe would, and nothing else.
 */
#pragma once

#include "base/censor.h"
#include "server/connection.h"

struct corral_output {
    struct corral_connection *connection;
    uint32_t execution;
    Corral__Stream stream;
    void (*finished)(struct corral_output *output);
    void *owner;

    struct corral_watch watch;
    size_t window;
    uint64_t allowance; /* What the cap still lets through. */
    size_t drain_left;
    bool started, draining, enlarged, truncated;
    bool done; /* Also if it was never connected. */

    struct corral_censor *censor; /* If set, all goes through it. The output frees it. */
    struct corral_timer silence;
};

void corral_output_init(struct corral_output *output, struct corral_connection *connection,
                        uint32_t execution, Corral__Stream stream,
                        void (*finished)(struct corral_output *), void *owner);

/* Takes the read end of the target's pipe. A cap of 0 is none. */
void corral_output_connect(struct corral_output *output, int pipe_fd, uint64_t cap);

void corral_output_start(struct corral_output *output);
void corral_output_acknowledge(struct corral_output *output, size_t bytes);
/* The connection has room again. */
void corral_output_resume(struct corral_output *output);

/* How much the pipe holds now. */
size_t corral_output_waiting(const struct corral_output *output);

/* Sends what the pipe holds now, whatever the window. `finished` may come during the call. */
void corral_output_drain(struct corral_output *output);

/* Reads no more, and returns whether any output was dropped. */
bool corral_output_stop(struct corral_output *output);

/* Frees what it holds. If it never started, what is in the pipe is not the target's, and no loss.
 */
void corral_output_abandon(struct corral_output *output);
