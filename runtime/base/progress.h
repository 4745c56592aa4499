/*
 * How far some long work has got. The threads that do it count, and any other may look, or cancel.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct corral_progress {
    const char *_Atomic phase; /* A literal, or NULL before the first. */
    _Atomic uint64_t files, bytes;
    _Atomic bool cancelled;
};

static inline void corral_progress_enter(struct corral_progress *progress, const char *phase)
{
    progress->files = progress->bytes = 0;
    progress->phase = phase;
}
