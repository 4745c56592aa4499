/*
 * From a frame to its handler. One table says which request is valid in which state, and a handler
 * runs only after the message, the id, the states and the quota have all been checked.
 */
#pragma once

#include "server/reply.h"

enum { CORRAL_CONTEXT_ENV_MAX = 4096, CORRAL_CHOSEN_ID_MAX = 64 };

/* A request that is being handled. */
struct corral_call {
    struct corral_connection *connection;
    struct corral_server *server;
    const Corral__Request *request;
    const struct corral_fds *fds; /* Borrowed. */
    struct corral_task *task;     /* The execution that it names, if it is unfinished. */

    struct corral_arena arena; /* Lasts as long as the call. */
    struct corral_error err;
    struct corral_promise *promise; /* Ready for corral_call_defer(). */
};

void corral_dispatch(struct corral_connection *connection, const uint8_t *body, size_t size,
                     const struct corral_fds *fds);

/* The id under which to refuse a request, which may be damaged or cut short. It can be 0. */
uint32_t corral_dispatch_error_id(const struct corral_connection *connection, const uint8_t *body,
                                  size_t size);

/* A handler does one of these and returns 0, or returns a negative errno with `err` filled in. */
int corral_call_reply(struct corral_call *call, Corral__Reply reply);
struct corral_promise *corral_call_defer(struct corral_call *call, enum corral_promise_kind kind,
                                         void *subject);

/* Checks a policy and its context, either of which may be NULL, and fills in the defaults. */
int corral_call_policy(struct corral_call *call, const Corral__Policy **policy,
                       const Corral__Context *context, struct corral_ambient *ret_ambient)
    CORRAL_MUST_CHECK;

/* Refuses a number of milliseconds that is over a year. */
int corral_call_duration(struct corral_call *call, const char *name, uint64_t milliseconds,
                         uint64_t *ret_us) CORRAL_MUST_CHECK;

/* Checks an id that the host has chosen, which may be empty. */
int corral_call_check_id(struct corral_call *call, const char *noun, const char *id, bool taken)
    CORRAL_MUST_CHECK;

/* The handlers that concern the server as a whole, in general.c. */
int corral_handle_hello(struct corral_call *call);
int corral_handle_cancel(struct corral_call *call);
int corral_handle_shutdown(struct corral_call *call);
int corral_handle_get_probe(struct corral_call *call);
int corral_handle_get_status(struct corral_call *call);
