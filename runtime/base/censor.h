/*
 * What a stream goes through to have its secrets masked, for rooms that know nothing of secrets.
 * Every byte comes out, in order, as itself or as a mask, but some come late.
 */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

/* A writer that is silent for this long may be waiting for an answer. */
enum { CORRAL_CENSOR_PAUSE_US = 30 * 1000 };

/* The most that is held back. */
enum { CORRAL_CENSOR_HELD_MAX = 128 << 10 };

/* What follows the bytes that are given. After an end, another stream may begin. */
enum corral_sequel { CORRAL_SEQUEL_MORE, CORRAL_SEQUEL_PAUSE, CORRAL_SEQUEL_END };

struct corral_censor {
    /* Adds to `cleared`. It fails only for want of memory. */
    int (*pass)(struct corral_censor *censor, const void *data, size_t size,
                enum corral_sequel sequel);
    void (*free)(struct corral_censor *censor);
    struct corral_buffer cleared; /* For the user to take from. */
};

static inline void corral_censor_free(struct corral_censor **censor)
{
    if (*censor)
        (*censor)->free(*censor);
    *censor = NULL;
}
