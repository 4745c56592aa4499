/*
 * The filter that every target runs under.
 *
 * Namespaces and mounts are the boundary; the filter only takes away parts of the kernel that
 * builds and tests do not need and that exploits do. So it lists what to block, with EPERM, and
 * leaves ptrace and its relatives alone: debuggers and sanitizers work on the target's own
 * processes, which are all that it can see.
 */
#pragma once

#include <seccomp.h>

/* Adds the rules for every ABI in the context. Returns 0 or a negative errno. */
int corral_filter_add_default(scmp_filter_ctx filter);
/* The same, for a policy with `allow_userns`: see nesting.h. */
int corral_filter_add_nesting(scmp_filter_ctx filter);
