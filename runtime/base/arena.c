/*
 * A chain of blocks, filled from the front. Under AddressSanitizer every piece gets a block of its
 * own, so that an overrun is seen.
 */
#include "base/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef CORRAL_SANITIZE
enum { BLOCK_SIZE = 0 };
#else
enum { BLOCK_SIZE = 4000 };
#endif

enum { FIRST_CAPACITY = 4 };

struct corral_arena_block {
    struct corral_arena_block *previous;
    size_t size, used;
    alignas(max_align_t) char data[];
};

void corral_arena_free(struct corral_arena *arena)
{
    while (arena->block) {
        struct corral_arena_block *block = arena->block;

        arena->block = block->previous;
        if (arena->wipes)
            explicit_bzero(block->data, CORRAL_MIN(block->used, block->size));
        free(block);
    }
    *arena = (struct corral_arena){0};
}

int corral_arena_check(const struct corral_arena *arena, struct corral_error *err)
{
    if (!arena->failed)
        return 0;
    return CORRAL_FAIL(err, LIMIT, ENOMEM, "make the request smaller, or free some memory",
                       "out of memory (one request may use %d MiB)", CORRAL_ARENA_MAX >> 20);
}

static bool add_block(struct corral_arena *arena, size_t size)
{
    struct corral_arena_block *block;

    if (size > CORRAL_ARENA_MAX - arena->total || !(block = malloc(sizeof(*block) + size)))
        return false;
    *block = (struct corral_arena_block){.previous = arena->block, .size = size};
    arena->block = block;
    arena->total += size;
    return true;
}

void *corral_arena_alloc(struct corral_arena *arena, size_t count, size_t size)
{
    size_t bytes;

    if (__builtin_mul_overflow(count, size, &bytes))
        bytes = SIZE_MAX;

    bool fits = arena->block && arena->block->used <= arena->block->size &&
                bytes <= arena->block->size - arena->block->used;
    if (!fits && !add_block(arena, bytes > BLOCK_SIZE ? bytes : BLOCK_SIZE)) {
        arena->failed = true;
        return NULL;
    }

    char *piece = arena->block->data + arena->block->used;
    arena->block->used += (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    return memset(piece, 0, bytes);
}

char *corral_arena_strndup(struct corral_arena *arena, const char *text, size_t length)
{
    char *copy = corral_arena_alloc(arena, length + 1, 1);

    return copy ? memcpy(copy, text, length) : "";
}

char *corral_arena_strdup(struct corral_arena *arena, const char *text)
{
    return corral_arena_strndup(arena, text, strlen(text));
}

char *corral_arena_vprintf(struct corral_arena *arena, const char *format, va_list args)
{
    char guess[256];
    va_list first;

    va_copy(first, args);
    int length = vsnprintf(guess, sizeof(guess), format, first);
    va_end(first);

    if (length >= 0 && (size_t)length < sizeof(guess))
        return corral_arena_strndup(arena, guess, (size_t)length);

    char *text = corral_arena_alloc(arena, length < 0 ? SIZE_MAX : (size_t)length + 1, 1);
    if (!text)
        return "";
    vsnprintf(text, (size_t)length + 1, format, args);
    return text;
}

char *corral_arena_printf(struct corral_arena *arena, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *text = corral_arena_vprintf(arena, format, args);
    va_end(args);
    return text;
}

void *corral_arena_grow(struct corral_arena *arena, void *items, size_t count, size_t size)
{
    if (count == 0)
        return corral_arena_alloc(arena, FIRST_CAPACITY, size);
    if (count < FIRST_CAPACITY || (count & (count - 1)) != 0)
        return items;

    void *larger = corral_arena_alloc(arena, count * 2, size);
    return larger ? memcpy(larger, items, count * size) : NULL;
}
