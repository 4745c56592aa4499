/*
 * The ferry's foothold in the sandbox's network namespace: a thread that stays there and makes
 * sockets for the main thread, which stays in the host's. It reads no network data.
 */
#pragma once

#include <semaphore.h>

#include "base/error.h"
#include "network/endpoint.h"

enum corral_sharing {
    CORRAL_SHARE_NOTHING,
    CORRAL_SHARE_ADDRESS, /* SO_REUSEADDR */
    CORRAL_SHARE_PORT,    /* And SO_REUSEPORT. */
};

/* Must not move once it has started. */
struct corral_inside {
    bool has_ipv6;
    int icmp_fds[2]; /* For IPv4 and IPv6. They only send, and may be missing. */

    sem_t asked, done;
    int namespace_fd, type, result;
    const struct corral_endpoint *at;
    enum corral_sharing sharing;
    bool binds;
};

/*
 * Makes every address local there. The process must have joined the sandbox's user namespace. The
 * thread then keeps one capability, which lets it bind a low port in the sandbox and nowhere else.
 */
int corral_inside_start(struct corral_inside *inside, int namespace_fd, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* Both return a socket that does not block. The first is for connecting to the address. */
int corral_inside_socket(struct corral_inside *inside, int type,
                         const struct corral_address *address) CORRAL_MUST_CHECK;
int corral_inside_bind(struct corral_inside *inside, int type, const struct corral_endpoint *at,
                       enum corral_sharing sharing) CORRAL_MUST_CHECK;

/* 0 if such a socket could be bound, -EADDRINUSE if another is in the way, or some other error. */
int corral_inside_probe(struct corral_inside *inside, int type, const struct corral_endpoint *at,
                        enum corral_sharing sharing);

/* Tells a datagram socket that nothing listens where it sent to. */
void corral_inside_bounce(const struct corral_inside *inside, const struct corral_endpoint *from,
                          const struct corral_endpoint *to);
