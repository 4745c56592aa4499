/*
 * Nothing here makes a descriptor, so each number can only ever mean what it did at the start.
 */
#include "seccomp/aide.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macro.h"
#include "terminal/aide.h"

#define IS(argument, value)          \
    {                                \
        argument, SCMP_CMP_EQ, value \
    }
#define MASKED(argument, mask, value)             \
    {                                             \
        argument, SCMP_CMP_MASKED_EQ, mask, value \
    }

static const struct allowance {
    const char *name;
    unsigned count;
    struct scmp_arg_cmp conditions[2];
} allowances[] = {
    {"ppoll"},
    {"recvfrom", 1, {IS(0, CORRAL_AIDE_ORDERS_FD)}},
    {"sendto", 2, {IS(0, CORRAL_AIDE_ORDERS_FD), IS(4, 0)}},
    {"read", 1, {IS(0, CORRAL_AIDE_MASTER_FD)}},
    {"write", 1, {IS(0, CORRAL_AIDE_MASTER_FD)}},
    {"ioctl", 2, {IS(0, CORRAL_AIDE_MASTER_FD), IS(1, TIOCSWINSZ)}},
    {"write", 1, {IS(0, CORRAL_AIDE_FEED_FD)}},
    {"pwritev2", 1, {IS(0, CORRAL_AIDE_FEED_FD)}},
    {"close"},

    {"brk"},
    {"mmap", 2, {MASKED(2, PROT_EXEC, 0), MASKED(3, MAP_ANONYMOUS, MAP_ANONYMOUS)}},
    {"mremap"},
    {"munmap"},
    /* For malloc() where huge pages are the default. */
    {"madvise", 1, {IS(2, MADV_HUGEPAGE)}},

    {"clock_gettime"},
    {"restart_syscall"},
    {"exit_group"},

#ifdef CORRAL_SANITIZE
    /* The sanitizers' allocator, and the first lines of a report. */
    {"mprotect", 1, {MASKED(2, PROT_EXEC, 0)}},
    {"madvise"},
    {"sigaltstack"},
    {"getpid"},
    {"gettid"},
    {"write", 1, {IS(0, STDERR_FILENO)}},
#endif
};

int corral_filter_add_aide(scmp_filter_ctx filter)
{
    int r = 0;

    CORRAL_EACH (call, allowances)
        r = r < 0 ? r
                  : seccomp_rule_add_array(filter, SCMP_ACT_ALLOW,
                                           seccomp_syscall_resolve_name(call->name), call->count,
                                           call->conditions);
    return r;
}
