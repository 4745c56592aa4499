/*
 * The server's end of an aide (terminal/aide.h): starts it, gives it orders and hears its replies.
 *
 * An aide has read hostile bytes, so nothing here waits for it or believes it. One that dies, falls
 * silent, or sends anything but the right kind of reply to an open order is killed and reported
 * lost (test_a_lost_aide_ends_only_its_own_terminal).
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/loop.h"
#include "corral/aide.pb-c.h"
#include "terminal/bounds.h"

struct corral_screen_link;

/* Both come from the event loop. */
struct corral_screen_events {
    /* The reply has been checked, may be changed, and lasts for the call. */
    void (*answered)(struct corral_screen_link *link, Corral__Reply *reply);
    void (*lost)(struct corral_screen_link *link, const struct corral_error *why);
};

/* Starts zeroed, and must not move once it is open. */
struct corral_screen_link {
    const struct corral_screen_events *events;
    pid_t pid; /* 0 unless it is open. */
    struct corral_watch socket;
    struct corral_buffer in, out;
    struct corral_timer patience;

    uint32_t last_id;
    /* Each of a host's requests may be followed by its cancellation, and a few orders are ours. */
    struct corral_open_order {
        uint32_t id;
        Corral__Reply__BodyCase answer;
        uint64_t due_us; /* UINT64_MAX if it depends on the host or the target. */
    } orders[2 * CORRAL_TERMINAL_REQUESTS_MAX + 8];
    size_t n_orders;
};

/* Borrows the descriptors. `feed_fd` is -1 if there is no feed. The first order is to start. */
int corral_screen_link_open(struct corral_screen_link *link, struct corral_loop *loop,
                            const struct corral_screen_events *events, int master_fd, int feed_fd,
                            struct corral_error *err) CORRAL_MUST_CHECK;

/* Fails if too much is waiting already for a host to add to it. */
int corral_screen_link_check_room(const struct corral_screen_link *link, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* CORRAL_ORDER(WAIT, wait, &body) is an order with that body, and no id yet. */
#define CORRAL_ORDER(CASE, member, value)                                          \
    ((Corral__AideOrder){PROTOBUF_C_MESSAGE_INIT(&corral__aide_order__descriptor), \
                         .body_case = CORRAL__AIDE_ORDER__BODY_##CASE, .member = (value)})

/* Returns the id that its reply will have. If it cannot be sent, `lost` follows instead. */
uint32_t corral_screen_link_order(struct corral_screen_link *link, Corral__AideOrder order);

/* Kills the aide, and with it closes the master. No event follows. */
void corral_screen_link_close(struct corral_screen_link *link);
