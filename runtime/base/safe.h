/*
 * Memory for a secret's value or a key. It is left out of core dumps, reads as zeros in a child of
 * fork() or clone3(), is kept out of swap as far as RLIMIT_MEMLOCK allows, and is wiped when freed.
 * Each takes whole pages. A safe starts zeroed.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct corral_safe {
    uint8_t *data; /* A NUL follows its `size` bytes. */
    size_t size;   /* It may be lowered. */
    size_t mapped;
};

#define CORRAL_AUTO_SAFE __attribute__((cleanup(corral_safe_free)))

/* Holds a copy of `data`, or zeros if that is NULL. */
int corral_safe_new(const void *data, size_t size, struct corral_safe *ret_safe,
                    struct corral_error *err) CORRAL_MUST_CHECK;
void corral_safe_free(struct corral_safe *safe);
