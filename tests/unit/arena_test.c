/*
 * Tests the arena's pieces, its growing arrays, and its limit.
 */
#include "base/arena.h"

#include <stdalign.h>

#include "support.h"

Test(arena, pieces_are_zeroed_and_aligned)
{
    static const char zeros[9000];
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};

    for (size_t size = 0; size < sizeof(zeros); size += 1 + size / 4) {
        char *piece = corral_arena_alloc(&arena, size, 1);

        cr_assert(piece && (uintptr_t)piece % alignof(max_align_t) == 0);
        cr_assert_eq(memcmp(piece, zeros, size), 0);
        memset(piece, 0xff, size);
    }
}

Test(arena, formats_text_of_any_length)
{
    static const int widths[] = {1, 255, 256, 257, 10000};
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};

    CORRAL_EACH (width, widths)
        cr_expect_str_eq(corral_arena_printf(&arena, "%*s", *width, "x") + *width - 1, "x");
}

Test(arena, appending_keeps_earlier_items)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    size_t *items = NULL, count = 0;

    for (size_t i = 0; i < 1000; i++)
        CORRAL_APPEND(&arena, items, count, i);
    cr_assert_eq(count, 1000);
    for (size_t i = 0; i < count; i++)
        cr_assert_eq(items[i], i);
}

Test(arena, failure_at_the_limit_is_sticky)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    struct corral_error err;

    cr_assert_not_null(corral_arena_alloc(&arena, CORRAL_ARENA_MAX, 1));
    ASSERT_OK(corral_arena_check(&arena, &err));
    cr_expect_str_empty(corral_arena_strdup(&arena, "more"));
    expect_refusal(corral_arena_check(&arena, &err), &err, ENOMEM,
                   "out of memory (one request may use 64 MiB)");

    corral_arena_free(&arena);
    ASSERT_OK(corral_arena_check(&arena, &err));
    cr_expect_null(corral_arena_alloc(&arena, SIZE_MAX / 2 + 2, 2), "the product wraps to 2");
    cr_expect_str_eq(corral_arena_strdup(&arena, "more"), "more");
    cr_expect_eq(corral_arena_check(&arena, &err), -ENOMEM);
}
