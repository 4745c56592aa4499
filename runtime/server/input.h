/*
 * A target's standard input, from WriteInput messages. Each is answered once its data is in the
 * pipe, so a host that waits for the answer has backpressure.
 */
#pragma once

#include "server/dispatch.h"

struct corral_input {
    struct corral_connection *connection;
    void *subject; /* Of its promises. */
    struct corral_watch watch;
    struct corral_buffer queue;
    uint64_t written;
    bool connected, ending;
};

void corral_input_init(struct corral_input *input, struct corral_connection *connection,
                       void *subject);

/* Takes the write end of the target's pipe. */
void corral_input_connect(struct corral_input *input, int pipe_fd);

int corral_input_write(struct corral_input *input, struct corral_call *call) CORRAL_MUST_CHECK;

/* What has not been written by now gets EPIPE. */
void corral_input_close(struct corral_input *input);
