/*
 * The ferry: the program `corral-ferry`, which carries one sandbox's traffic across the edge of its
 * network namespace. It parses all network data, so it is confined, and it decides nothing: for
 * each name, flow and request it inquires of the supervisor (ferry.proto).
 *
 * The sandbox has only loopback, on which the ferry makes every address local. A target's own
 * socket is connected to one of the ferry's that has the destination's address, so the target never
 * holds a socket of the host's, and a call that is not trapped reaches nothing.
 */
#pragma once

#define CORRAL_FERRY_PROGRAM "corral-ferry"

/* It starts with no arguments and no environment, and with every signal blocked. */
enum {
    CORRAL_FERRY_ORDERS_FD = 3, /* SOCK_SEQPACKET. At its end of file, the ferry exits. */
    CORRAL_FERRY_SANDBOX_FD,    /* A pidfd of the sandbox's first process, once it is built. */
    CORRAL_FERRY_PUBLISHED_FD,  /* The first of the listening sockets, which do not block. */
};

enum {
    CORRAL_FERRY_PACKET_MAX = 64 << 10,
    CORRAL_FERRY_FLOWS_MAX = 4096, /* TCP connections. There may be as many UDP flows besides. */
    CORRAL_FERRY_ADDRESSES_MAX = 32,
};
