/*
 * A row in a filter that lists what is allowed.
 */
#pragma once

#include <seccomp.h>

#include "base/macro.h"

#define IS(argument, value)          \
    {                                \
        argument, SCMP_CMP_EQ, value \
    }
#define MASKED(argument, mask, value)             \
    {                                             \
        argument, SCMP_CMP_MASKED_EQ, mask, value \
    }

struct corral_allowance {
    const char *name;
    unsigned count;
    struct scmp_arg_cmp conditions[3];
};

/* Returns 0 or a negative errno. */
static inline int corral_filter_allow(scmp_filter_ctx filter,
                                      const struct corral_allowance *allowances, size_t count)
{
    int r = 0;

    CORRAL_EACH_IN (call, allowances, count)
        r = r < 0 ? r
                  : seccomp_rule_add_array(filter, SCMP_ACT_ALLOW,
                                           seccomp_syscall_resolve_name(call->name), call->count,
                                           call->conditions);
    return r;
}
