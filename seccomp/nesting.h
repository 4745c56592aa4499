/*
 * What takes the place of the default filter's ban on namespaces and mounts, under `allow_userns`.
 *
 * A protected name stays in place only for a process in whose own mount namespace it is a mount
 * point. The kernel locks the mounts that a nested namespace inherits, so what is left to block is
 * every way to a namespace that lacks them: pivot_root, and flags that this file does not know.
 * A cgroup namespace is blocked too, as its owner could mount the cgroup that holds the sandbox.
 *
 * Tested by test_a_nested_namespace_cannot_shed_the_sandboxs_mounts and tests/unit/filter_test.c.
 */
#pragma once

#include <seccomp.h>

/* Adds the rules for every ABI in the context. Returns 0 or a negative errno. */
int corral_filter_bound_nesting(scmp_filter_ctx filter);
