/*
 * Nothing here makes a descriptor, so each number can only ever mean what it did at the start.
 */
#include "seccomp/aide.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "seccomp/allowance.h"
#include "terminal/aide_fds.h"

static const struct corral_allowance allowances[] = {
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
    /* For the safes that hold what is to be masked. */
    {"madvise", 1, {IS(2, MADV_DONTDUMP)}},
    {"madvise", 1, {IS(2, MADV_WIPEONFORK)}},
    {"mlock"},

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
    return corral_filter_allow(filter, allowances, CORRAL_COUNT(allowances));
}
