/*
 * One allocation that doubles. Bytes move to the front only when that frees at least as much as it
 * copies, so adding and taking cost constant time on average.
 */
#include "base/buffer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { CAPACITY_FIRST = 4096, CAPACITY_KEPT = 2 << 20 };

static void wipe(struct corral_buffer *buffer, size_t start, size_t size)
{
    if (buffer->wipes && size > 0)
        explicit_bzero(buffer->data + start, size);
}

static uint8_t *enlarge(struct corral_buffer *buffer, size_t capacity)
{
    if (!buffer->wipes || !buffer->data)
        return realloc(buffer->data, capacity);

    uint8_t *data = malloc(capacity);
    if (data) {
        memcpy(data + buffer->start, corral_buffer_front(buffer), corral_buffer_size(buffer));
        wipe(buffer, buffer->start, corral_buffer_size(buffer));
        free(buffer->data);
    }
    return data;
}

uint8_t *corral_buffer_reserve(struct corral_buffer *buffer, size_t size)
{
    size_t used = corral_buffer_size(buffer), capacity = buffer->capacity ?: CAPACITY_FIRST;

    if (size > buffer->capacity - buffer->end && buffer->start > 0 && buffer->start >= used) {
        memmove(buffer->data, corral_buffer_front(buffer), used);
        wipe(buffer, buffer->start, used);
        buffer->start = 0;
        buffer->end = used;
    }
    if (size > SIZE_MAX / 4)
        return NULL;
    while (capacity - buffer->end < size)
        capacity *= 2;

    if (capacity != buffer->capacity) {
        uint8_t *data = enlarge(buffer, capacity);
        if (!data)
            return NULL;
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return buffer->data + buffer->end;
}

int corral_buffer_append(struct corral_buffer *buffer, const void *data, size_t size)
{
    uint8_t *room = corral_buffer_reserve(buffer, size);

    if (!room)
        return -ENOMEM;
    if (size > 0)
        memcpy(room, data, size);
    buffer->end += size;
    return 0;
}

void corral_buffer_consume(struct corral_buffer *buffer, size_t size)
{
    wipe(buffer, buffer->start, size);
    buffer->start += size;
    if (buffer->start < buffer->end)
        return;

    /* One large frame must not cost a quiet connection its memory for ever. */
    buffer->start = buffer->end = 0;
    if (buffer->capacity > CAPACITY_KEPT)
        corral_buffer_free(buffer);
}

void corral_buffer_free(struct corral_buffer *buffer)
{
    wipe(buffer, buffer->start, corral_buffer_size(buffer));
    free(buffer->data);
    *buffer = (struct corral_buffer){.wipes = buffer->wipes};
}
