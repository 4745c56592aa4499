/*
 * The head of an HTTP/1 request or response, as parsed fields. What is passed on is written from
 * these, so the other end cannot read the original bytes differently.
 *
 * A function here that gives -EBADMSG says why in *ret_flaw, as a clause about the message.
 */
#pragma once

#include "base/arena.h"
#include "network/inspector.h"

enum { CORRAL_HTTP_HEAD_MAX = CORRAL_LANE_MAX, CORRAL_HTTP_FIELDS_MAX = 1024 };

struct corral_http_field {
    const char *name, *value;
    const char *as_sent; /* The value, once http_keys.c may have changed it. */
};

/* It starts zeroed, but for `is_response`. */
struct corral_http_head {
    bool is_response;
    size_t scanned; /* How far the search for its end has come. */
    struct corral_arena arena;

    const char *method, *target;
    unsigned status;
    const char *phrase;
    unsigned minor_version;
    struct corral_http_field *fields;
    size_t n_fields;
};

/*
 * Takes a head from the buffer and returns 1, or returns 0 if more must come. A response may have
 * bare line feeds and folded lines, as old servers send, and a request may not.
 */
int corral_http_head_read(struct corral_http_head *head, struct corral_buffer *in,
                          const char **ret_flaw) CORRAL_MUST_CHECK;
int corral_http_head_write(const struct corral_http_head *head, struct corral_buffer *out)
    CORRAL_MUST_CHECK;

/* Wipes and frees it, and makes it ready for the next. */
void corral_http_head_clear(struct corral_http_head *head);

size_t corral_http_head_count(const struct corral_http_head *head, const char *name);
/* The value of the last field of that name, or NULL. */
const char *corral_http_head_get(const struct corral_http_head *head, const char *name);
/* Whether a field of that name has the item in its comma-separated list. */
bool corral_http_head_lists(const struct corral_http_head *head, const char *name,
                            const char *item);
void corral_http_head_remove(struct corral_http_head *head, const char *name);
/* The strings are not copied. */
void corral_http_head_set(struct corral_http_head *head, const char *name, const char *value);

bool corral_http_is_token(uint8_t byte);
/* Whether a line, without its end, is NAME:VALUE with no control character. */
bool corral_http_is_field(const char *line, size_t length);

static inline int corral_http_flaw(const char **ret_flaw, const char *flaw)
{
    *ret_flaw = flaw;
    return -EBADMSG;
}
