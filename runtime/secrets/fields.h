/*
 * The credentials that a file's format points out, whatever they look like: in .env, .npmrc, .netrc
 * and .git-credentials, and in URLs. Pure, and the text is hostile.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct corral_span {
    const char *start, *end;
};

struct corral_field {
    struct corral_span value;
    struct corral_span host; /* HOST or HOST:PORT. Empty if the entry names none. */
    enum {
        CORRAL_FIELD_PLAIN,
        CORRAL_FIELD_PERCENT,     /* Encoded as in a URL. */
        CORRAL_FIELD_BASE64,      /* Of a password. */
        CORRAL_FIELD_BASE64_PAIR, /* Of "user:password". */
    } encoding;
};

static inline size_t corral_span_size(struct corral_span span)
{
    return (size_t)(span.end - span.start);
}

/* Whether a file of that name has one of the four formats. */
bool corral_fields_expected(const char *name);

/* Those in URLs come first, and a later field may hold an earlier one. */
void corral_fields_each(const char *name, struct corral_span text,
                        void (*take)(void *context, const struct corral_field *), void *context);
