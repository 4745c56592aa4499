/*
 * Opens a TCP connection to the first of some addresses that answers. It starts on the next when
 * one fails or is slow, and takes the families in turn (RFC 8305).
 */
#pragma once

#include "base/loop.h"
#include "network/inside.h"

/* Starts zeroed, inside its owner. */
struct corral_dial {
    struct corral_loop *loop;
    struct corral_inside *inside; /* Set to dial in the sandbox, and not outside. */
    struct corral_address_set addresses;
    uint16_t port;
    /* Takes the socket, or is given a negative errno. It may come before the start has returned. */
    void (*ended)(struct corral_dial *dial, int fd, const struct corral_address *address);

    struct corral_dial_attempt {
        struct corral_watch watch;
        struct corral_dial *dial; /* NULL if it is not in use. */
        struct corral_address address;
    } attempts[4];
    struct corral_timer stagger;
    size_t n_tried;
    int error;
};

void corral_dial_start(struct corral_dial *dial);
void corral_dial_stop(struct corral_dial *dial);
