/*
 * The supervisor's end of a ferry (network/ferry.h): starts it, gives it orders and hears its news.
 *
 * A ferry has read hostile bytes, so nothing here waits for it, and all that it says is checked
 * against the schema. One that dies or talks nonsense is killed and reported lost.
 */
#pragma once

#include <sys/types.h>

#include "base/loop.h"
#include "corral/ferry.pb-c.h"

struct corral_ferry_link;

/* Both come from the event loop. */
struct corral_ferry_events {
    /* The news lasts for the call. Returns false if it makes no sense. */
    bool (*heard)(struct corral_ferry_link *link, const Corral__FerryNews *news);
    void (*lost)(struct corral_ferry_link *link, const struct corral_error *why);
};

/* Starts zeroed, and must not move once it is open. */
struct corral_ferry_link {
    const struct corral_ferry_events *events;
    pid_t pid;     /* 0 unless it is open. */
    int status_fd; /* Its status in /proc. */
    struct corral_watch socket;
    struct corral_link packets; /* That the socket had no room for. */
    size_t n_packets;
};

/* Borrows the descriptors: the sandbox's pidfd, and then the published sockets. */
int corral_ferry_link_open(struct corral_ferry_link *link, struct corral_loop *loop,
                           const struct corral_ferry_events *events, const int *fds, size_t n_fds,
                           struct corral_error *err) CORRAL_MUST_CHECK;

/* CORRAL_FERRY_ORDER(CALL, call, &body) is an order with that body. */
#define CORRAL_FERRY_ORDER(CASE, member, value)                                      \
    ((Corral__FerryOrder){PROTOBUF_C_MESSAGE_INIT(&corral__ferry_order__descriptor), \
                          .body_case = CORRAL__FERRY_ORDER__BODY_##CASE, .member = (value)})

/* Takes the descriptor, which may be -1. If the order cannot be sent, `lost` follows. */
void corral_ferry_link_order(struct corral_ferry_link *link, Corral__FerryOrder order, int fd);

/* Hears all that it has said so far. */
void corral_ferry_link_flush(struct corral_ferry_link *link);

/* Kills the ferry and reports it lost. `cause` follows "the helper", as in "is gone". */
void corral_ferry_link_lose(struct corral_ferry_link *link, int errnum, const char *cause);

/* Kills the ferry, which resets its connections. No event follows. */
void corral_ferry_link_close(struct corral_ferry_link *link);
