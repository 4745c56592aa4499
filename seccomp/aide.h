/*
 * The filter of the process that keeps a terminal's screen (runtime/terminal/aide.h). It lists what
 * is allowed: memory that cannot be executed, the clock, and the three descriptors. Any other call
 * kills the process.
 */
#pragma once

#include <seccomp.h>

/* Returns 0 or a negative errno. */
int corral_filter_add_aide(scmp_filter_ctx filter);
