/*
 * The filters for a policy that forbids more than the default filter does. Each is loaded on top of
 * that one, and only then.
 */
#pragma once

#include <seccomp.h>

/* Each adds the rules for every ABI in the context, and returns 0 or a negative errno. */
int corral_filter_forbid_sockets(scmp_filter_ctx filter);
int corral_filter_forbid_binding(scmp_filter_ctx filter);
/* Without a /proc to set it in, there is no quota of user namespaces, and this takes its place. */
int corral_filter_forbid_clone3(scmp_filter_ctx filter);
/* It follows the trap for native execs, and so meets only those that the broker cannot read. */
int corral_filter_forbid_execs(scmp_filter_ctx filter);
