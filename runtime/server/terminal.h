/*
 * A terminal as a host sees it: a task whose streams are a pseudo-terminal, and an aide that keeps
 * its screen. It outlasts the task, so that the last screen can be read, until it is ended.
 *
 * terminal.c is its life, and terminal_calls.c the host's requests.
 */
#pragma once

#include "server/hosted.h"
#include "terminal/screen_link.h"

enum { CORRAL_TERMINALS = 8, CORRAL_TERMINALS_MAX = 256 }; /* For one connection. */

struct corral_terminal {
    struct corral_connection *owner;
    struct corral_link link;
    struct corral_arena arena;
    Corral__TerminalSpec *spec;
    Corral__TerminalInfo info;

    struct corral_task *task; /* NULL once its result has been announced. */
    Corral__Result *result;   /* From then on. */
    int feed_fd;              /* Until the aide has it. */

    struct corral_veil *veil;  /* NULL unless it is redacted. */
    uint64_t keyring_revision; /* As the aide last had it. */

    struct corral_screen_link aide;
    struct corral_error lost;        /* Why there is no aide any more. */
    uint32_t last_read, feed_closed; /* The orders that follow the target's end. */
    uint32_t overflow;               /* The order that is answered if it prints too much, or 0. */
    bool ending, closed;             /* Once it is closed it only waits to be freed. */
    struct corral_timer line, grace;
};

/* Refuses a connection that did not ask for terminals. */
int corral_terminal_check_asked(struct corral_call *call) CORRAL_MUST_CHECK;

/* Checks the spec and the connection's quota, before anything is allocated. */
int corral_terminal_admit(struct corral_call *call, const Corral__TerminalSpec *spec)
    CORRAL_MUST_CHECK;

/* Gives a task, whose execution has been started, its terminal. Borrows `feed_fd`, or -1. The veil
 * may be NULL. */
int corral_terminal_new(struct corral_task *task, const Corral__TerminalSpec *spec,
                        struct corral_veil *veil, int feed_fd, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* For the task, in this order. After the second, `flushed` tells when the feed is complete. */
int corral_terminal_on_held(struct corral_terminal *terminal, struct corral_error *err)
    CORRAL_MUST_CHECK;
bool corral_terminal_on_exit(struct corral_terminal *terminal);
void corral_terminal_on_result(struct corral_terminal *terminal);

/* As corral_screen_link_order(), and tells the aide of any secret that is new to it. */
uint32_t corral_terminal_order(struct corral_terminal *terminal, Corral__AideOrder order);

/* It closes when its processes are gone, and that keeps the promises of kind END. */
void corral_terminal_end(struct corral_terminal *terminal, uint64_t grace_us);
void corral_terminal_end_all(struct corral_connection *connection);

/* NULL if there is none, or if it is not this connection's to use. */
struct corral_terminal *corral_terminal_find(const struct corral_connection *connection,
                                             const char *id);
void corral_terminal_list(struct corral_call *call, Corral__Status *status);

/* Frees those that have closed. */
void corral_terminal_tidy(struct corral_server *server);

int corral_handle_send_to_terminal(struct corral_call *call);
int corral_handle_capture_terminal(struct corral_call *call);
int corral_handle_resize_terminal(struct corral_call *call);
int corral_handle_wait_for_terminal(struct corral_call *call);
int corral_handle_end_terminal(struct corral_call *call);

/* For a promise of kind SCREEN that has been broken. */
void corral_terminal_cancel(struct corral_terminal *terminal, uint32_t order);
/* Passes the aide's reply on to whoever is waiting for it. */
void corral_terminal_relay(struct corral_terminal *terminal, Corral__Reply *reply);
