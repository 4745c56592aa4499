/*
 * The programs that hand calls to the broker. Those that an execution needs are joined into one
 * filter (launch/traps.h), which is loaded on top of the default one.
 */
#pragma once

#include <seccomp.h>

enum corral_traps {
    CORRAL_TRAP_TO_EXPLAIN = 1, /* The file calls that --explain needs. */
    CORRAL_TRAP_TO_SERVE = 2,   /* The rest of them. */
    CORRAL_TRAP_SOCKETS = 4,
    CORRAL_TRAP_EXECS = 8,
};

/* Returns 0 or a negative errno. */
int corral_filter_add_traps(scmp_filter_ctx filter, unsigned traps);
