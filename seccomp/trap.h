/*
 * The filters that hand calls to the broker. One is loaded on top of the default filter, and
 * only for an execution that needs it.
 */
#pragma once

#include <seccomp.h>

enum corral_traps {
    CORRAL_TRAP_TO_EXPLAIN = 1, /* The file calls that --explain needs. */
    CORRAL_TRAP_TO_SERVE = 2,   /* The rest of them. */
    CORRAL_TRAP_SOCKETS = 4,
};

/* Returns 0 or a negative errno. */
int corral_filter_add_traps(scmp_filter_ctx filter, unsigned traps);
