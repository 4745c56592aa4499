/*
 * A threat list: names that are denied, with everything below them, whatever a rule says.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum {
    CORRAL_THREATS_MAX = 4000000,
    CORRAL_THREATS_SIZE_MAX = 256 << 20, /* Of all the lists in one set. */
    CORRAL_THREATS_LINE_MAX = 64 << 10,
};

struct corral_threats;

/* NULL if memory has run out. */
struct corral_threats *corral_threats_new(void);
void corral_threats_free(struct corral_threats **threats);

/* Takes a list, in hosts-file or plain form, in pieces that may end anywhere. 0 bytes ends it. */
int corral_threats_add(struct corral_threats *threats, const char *text, size_t size,
                       struct corral_error *err) CORRAL_MUST_CHECK;
/* The same, for all that can be read from a descriptor. It refuses a list of only skipped lines. */
int corral_threats_read(struct corral_threats *threats, int fd, struct corral_error *err)
    CORRAL_MUST_CHECK;

size_t corral_threats_count(const struct corral_threats *threats);
/* Lines that were neither a name nor a comment. */
size_t corral_threats_skipped(const struct corral_threats *threats);

/* The part of a canonical name that is listed, or NULL. `threats` may be NULL. */
const char *corral_threats_find(const struct corral_threats *threats, const char *name);
