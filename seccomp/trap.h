/*
 * The filters that hand file calls to the broker. One is loaded on top of the default filter, and
 * only for an execution that needs it.
 */
#pragma once

#include <seccomp.h>
#include <stdbool.h>

/* With `serving` false, only what --explain needs. Returns 0 or a negative errno. */
int corral_filter_add_traps(scmp_filter_ctx filter, bool serving);
