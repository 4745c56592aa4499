/*
 * What the kernel says about a process in /proc/PID/status.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/macro.h"

/* A line that the kernel did not print reads as the unsafe value. */
struct corral_status {
    long parent;
    long inner_pid;        /* In its own pid namespace. */
    uint64_t capabilities; /* All five sets together. */
    long no_new_privs;
    long seccomp_filters;
};

int corral_status_read(int dir_fd, const char *path, struct corral_status *ret_status)
    CORRAL_MUST_CHECK;

/* The same from the open file, which says how things are now. */
int corral_status_read_from(int fd, struct corral_status *ret_status) CORRAL_MUST_CHECK;
