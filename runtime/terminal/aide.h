/*
 * The process that keeps one terminal's screen. It reads whatever a hostile target prints, so it is
 * a program of its own: a fresh image of Corral with no environment, three descriptors, a filter
 * that leaves it little but reading and writing them, and a cap on its memory.
 *
 * It obeys the orders of aide.proto, which the server has checked against the stated limits. The
 * server in turn trusts none of its replies (terminal/screen_link.h).
 */
#pragma once

/* Corral is an aide when it is run with this as its only argument. */
#define CORRAL_AIDE_VERB "--keep-screen"

enum {
    CORRAL_AIDE_ORDERS_FD = 3, /* A stream socket. At its end of file, the aide exits. */
    CORRAL_AIDE_MASTER_FD,     /* Non-blocking, and the only copy. It has its size already. */
    CORRAL_AIDE_FEED_FD, /* With a feed: a pipe that may be blocking, and may be the host's. */
};

/* Confines this process and serves. It exits without serving if it cannot be confined. */
_Noreturn void corral_aide_main(void);
