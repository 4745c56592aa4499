/*
 * Memory that is taken piece by piece and given back all at once: a policy, a plan, a message.
 *
 * Failure is sticky. A function that makes a string returns "" when memory runs out, so that code
 * can build many and ask corral_arena_check() once, before it acts on any of them. The others
 * return NULL. An arena starts zeroed, and never holds more than CORRAL_ARENA_MAX bytes.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum { CORRAL_ARENA_MAX = 64 << 20 };

struct corral_arena {
    struct corral_arena_block *block;
    size_t total;
    bool failed;
    bool wipes; /* It may hold a secret, and is wiped when it is freed. */
};

#define CORRAL_AUTO_ARENA __attribute__((cleanup(corral_arena_free)))

void corral_arena_free(struct corral_arena *arena);
int corral_arena_check(const struct corral_arena *arena, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* Zeroed room for `count` elements. */
void *corral_arena_alloc(struct corral_arena *arena, size_t count, size_t size);

char *corral_arena_strndup(struct corral_arena *arena, const char *text, size_t length);
char *corral_arena_strdup(struct corral_arena *arena, const char *text);
char *corral_arena_printf(struct corral_arena *arena, const char *format, ...) CORRAL_PRINTF(2, 3);
char *corral_arena_vprintf(struct corral_arena *arena, const char *format, va_list args)
    CORRAL_PRINTF(2, 0);

/* Returns the array, moved if need be, with room for one more element. */
void *corral_arena_grow(struct corral_arena *arena, void *items, size_t count, size_t size);

/*
 * Appends a value to an array that is empty or was built by this macro. The capacity follows from
 * the count, so it also works on a repeated field. Out of memory, it appends nothing.
 */
#define CORRAL_APPEND(arena, items, count, ...)                                   \
    do {                                                                          \
        void *corral_grown_ =                                                     \
            corral_arena_grow(arena, items, count, sizeof(__typeof__(*(items)))); \
        if (corral_grown_) {                                                      \
            (items) = corral_grown_;                                              \
            (items)[count] = __VA_ARGS__;                                         \
            (count)++;                                                            \
        }                                                                         \
    } while (0)
