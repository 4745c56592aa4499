/*
 * Starts one of Corral's own programs with nothing of ours: no environment, no terminal, every
 * signal blocked, and only the descriptors that it is given.
 */
#pragma once

#include <sys/types.h>

#include "base/macro.h"

enum { CORRAL_CHILD_FIRST_FD = 3, CORRAL_CHILD_FDS_MAX = 160 };

/* The child has the descriptors from the first number on. Returns its pid, or a negative errno. */
int corral_child_start(const char *path, char *const argv[], const int *fds, size_t n_fds)
    CORRAL_MUST_CHECK;

/* Kills and reaps it, and leaves 0 behind. Until it is reaped its pid cannot be another's. */
void corral_child_stop(pid_t *pid);

/* For the child itself: caps its address space for good. Returns 0 or a negative errno. */
int corral_child_limit_memory(size_t size) CORRAL_MUST_CHECK;
