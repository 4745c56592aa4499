/*
 * The few language extensions that every room uses. Needs no library, so the trampoline can too.
 */
#pragma once

#define CORRAL_MUST_CHECK __attribute__((warn_unused_result))
/* Keeps the paths that call it out of the pages that a launch touches. */
#define CORRAL_RARE __attribute__((cold))
#define CORRAL_PRINTF(string, first) __attribute__((format(printf, string, first)))

#define CORRAL_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CORRAL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define CORRAL_MAX(a, b) ((a) > (b) ? (a) : (b))
#define CORRAL_BIT(n) (1U << (n))

/* Points `item` at each of `count` elements in turn. */
#define CORRAL_EACH_IN(item, first, count) \
    for (__typeof__(*(first)) *item = (first); (count) && item < (first) + (count); item++)

/* The same, over an array of known size. */
#define CORRAL_EACH(item, array) CORRAL_EACH_IN (item, array, CORRAL_COUNT(array))

/* From a pointer to a member, to the struct that holds it. */
#define CORRAL_OWNER(pointer, type, member) \
    ((type *)(void *)((char *)(pointer) - __builtin_offsetof(type, member)))

#define CORRAL_AUTO_FREE __attribute__((cleanup(corral_free_pointee)))

static inline void corral_free_pointee(void *pointer)
{
    __builtin_free(*(void **)pointer);
}
