/*
 * One request, from when it is sent until the caller frees it.
 *
 * Events are bits, not a queue. Each happens once, or like OUTPUT says only that there is more, so
 * a request that nobody looks at costs no more than the output window. The exception is
 * the events that have records (notices.h), which share the bit of ASKED.
 */
#pragma once

#include "client/client.h"
#include "corral/protocol.pb-c.h"

#define CORRAL_EVENT(name) CORRAL_BIT(CORRAL_EVENT_##name)

/* A request to send: CORRAL_MESSAGE(SIGNAL, signal, &body). */
#define CORRAL_MESSAGE(name, member, body)                                             \
    (&(Corral__Request){.base = PROTOBUF_C_MESSAGE_INIT(&corral__request__descriptor), \
                        .body_case = CORRAL__REQUEST__BODY_##name,                     \
                        .member = (body)})

/* What a spec says about a request besides its message. */
struct corral_extras {
    struct corral_fds fds; /* Borrowed. */
    bool takes_questions;
};

struct corral_inflow {
    struct corral_buffer arrived;
    struct corral_buffer taken; /* This and the count are the caller's, and need no lock. */
    size_t unacknowledged;
};

struct corral_request {
    struct corral_client *client;
    uint32_t id;
    Corral__Request__BodyCase type;
    bool lasts; /* Its answer is not its end. */
    bool takes_input, takes_questions, takes_decisions, opens_file, opens_terminal, owns_client;
    struct corral_record event; /* The caller's, and needs no lock. */
    uint64_t skipped;           /* The same: how many were dropped just before it. */

    /* The channel's lock guards the rest. */
    struct corral_link link, news;
    void *context;
    unsigned happened, pending; /* Sets of events. */
    struct corral_record answer, result, progress;
    struct corral_error error; /* Why it ended, if it failed. */
    struct corral_inflow streams[2];
    struct corral_buffer notices; /* Frames, each with a Reply. */
    uint64_t skipped_decisions;
    uint64_t dropped; /* Of a subscription's, since the last that was taken. */
    bool is_ending;
    int file_fd;

    uint32_t write_id; /* Of the one write that is unanswered, or 0. */
    bool wants_room, input_closed;
};

#define CORRAL_AUTO_REQUEST __attribute__((cleanup(corral_request_drop)))

/* Without the lock. Each gives the message its id. `extras` may be NULL. */
int corral_request_send(struct corral_client *client, Corral__Request *message,
                        const struct corral_extras *extras, struct corral_request **ret_request,
                        struct corral_error *err) CORRAL_MUST_CHECK;
/* The same with no extras, at the library's edge. */
int corral_request_make(struct corral_client *client, Corral__Request *message,
                        struct corral_request **ret_request, struct corral_failure *failure);
/* Waits for the reply. `ret_answer` may be NULL. */
int corral_request_call(struct corral_client *client, Corral__Request *message,
                        struct corral_record *ret_answer, struct corral_error *err)
    CORRAL_MUST_CHECK;
/* For when the reply does not matter. */
int corral_request_post(struct corral_client *client, Corral__Request *message,
                        struct corral_error *err);

bool corral_request_is_live(struct corral_request *request);

/* Frees it, and tells the supervisor nothing. What else comes for it is ignored. */
void corral_request_drop(struct corral_request **request);

/* Appends, and keeps a NUL after the end. */
int corral_inflow_append(struct corral_buffer *buffer, const void *data, size_t size)
    CORRAL_MUST_CHECK;

/* With the lock. */
uint32_t corral_request_new_id(struct corral_client *client);
struct corral_request *corral_request_find(const struct corral_client *client, uint32_t id);
void corral_request_raise(struct corral_request *request, unsigned events);

static inline bool corral_request_is_over(const struct corral_request *request)
{
    return request->happened & CORRAL_EVENT(FINISHED);
}
