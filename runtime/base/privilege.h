/*
 * How one of Corral's own processes or threads gives up power. Each function returns a negative
 * errno on failure, and is safe between clone and exec.
 */
#pragma once

#include <linux/filter.h>
#include <stdint.h>

#include "base/macro.h"

struct corral_capabilities {
    uint64_t effective, permitted;
};

/* The calling thread's. Not through libcap-ng, whose state holds a thread id that a child would
 * inherit. */
int corral_privilege_held(struct corral_capabilities *ret_held) CORRAL_MUST_CHECK;

/* Leaves the calling thread just these capabilities, and none to pass on. */
int corral_privilege_keep(uint32_t capabilities) CORRAL_MUST_CHECK;

/* Loads `size` bytes of seccomp program, with those SECCOMP_FILTER_FLAG_ flags. */
int corral_privilege_filter(const struct sock_filter *code, uint32_t size, unsigned flags)
    CORRAL_MUST_CHECK;
