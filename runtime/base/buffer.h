/*
 * A queue of bytes: added at the back, taken from the front. It starts zeroed, and has no limit of
 * its own, so whoever fills it from a peer states one.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macro.h"

struct corral_buffer {
    uint8_t *data;
    size_t start, end, capacity;
    bool wipes; /* It may hold a secret, and leaves no copy of a byte that it takes or moves. */
};

#define CORRAL_AUTO_BUFFER __attribute__((cleanup(corral_buffer_free)))

static inline size_t corral_buffer_size(const struct corral_buffer *buffer)
{
    return buffer->end - buffer->start;
}

/* Only for a buffer that is not empty. */
static inline uint8_t *corral_buffer_front(const struct corral_buffer *buffer)
{
    return buffer->data + buffer->start;
}

/* Room for `size` more bytes at the back, or NULL. Adding to `end` then claims what was used. */
uint8_t *corral_buffer_reserve(struct corral_buffer *buffer, size_t size) CORRAL_MUST_CHECK;

int corral_buffer_append(struct corral_buffer *buffer, const void *data, size_t size)
    CORRAL_MUST_CHECK;
void corral_buffer_consume(struct corral_buffer *buffer, size_t size);
void corral_buffer_free(struct corral_buffer *buffer);
