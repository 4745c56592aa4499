/*
 * A listening socket in the event loop.
 */
#pragma once

#include "base/loop.h"

/* Must not move once it is open. */
struct corral_door {
    struct corral_watch watch;
    struct corral_timer pause;
    /* Takes the descriptor, which does not block. */
    void (*entered)(struct corral_door *door, int fd);
};

/* Takes the socket, which listens already. */
int corral_door_open(struct corral_door *door, struct corral_loop *loop, int fd,
                     void (*entered)(struct corral_door *, int)) CORRAL_MUST_CHECK;
