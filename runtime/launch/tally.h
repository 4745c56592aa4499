/*
 * What a sandbox's processes use, from its own /proc, which lists them and no others.
 *
 * A process chooses its name, and can make a reader wait, so this is not for the event loop.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macro.h"

/* Pid 1 and the reapers count only for their time, which includes that of all they have reaped. */
struct corral_tally {
    uint32_t processes;
    uint64_t age_us, cpu_us, memory_bytes;
    size_t examined;
    bool partial; /* Some were counted, but not examined. */
};

/* `proc_fd` is that of a sandbox which has been ready. Fails once it has ended. */
int corral_tally_take(int proc_fd, size_t most_examined, struct corral_tally *ret_tally)
    CORRAL_MUST_CHECK;
