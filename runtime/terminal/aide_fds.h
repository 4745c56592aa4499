/*
 * The descriptors that an aide starts with. Its filter is built from this too.
 */
#pragma once

enum {
    CORRAL_AIDE_ORDERS_FD = 3, /* A stream socket. At its end of file, the aide exits. */
    CORRAL_AIDE_MASTER_FD,     /* Non-blocking, and the only copy. It has its size already. */
    CORRAL_AIDE_FEED_FD, /* With a feed: a pipe that may be blocking, and may be the host's. */
};
