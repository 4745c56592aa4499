/*
 * Each attempt runs in a child on the real kernel: once locked down, and once not, as its control.
 */
#include "network/lockdown.h"

#include <linux/landlock.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "support.h"

TestSuite(lockdown, .timeout = TIMEOUT_S);

enum { ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS, PAGE = 4096 };

struct call {
    const char *name;
    long number, args[6];
};

/* It has a user namespace to join, and ends with its parent. */
static int start_sandbox(void)
{
    long pid = syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWNET | SIGCHLD, 0, 0, 0, 0);

    if (pid == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0)
        pause();
    if (pid == 0)
        _exit(EXIT_FAILURE);
    cr_assert_gt(pid, 0);
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

static int errno_of(const struct call *call, bool locked)
{
    CORRAL_AUTO_CLOSE int pidfd = start_sandbox();
    const long *args = call->args;
    struct corral_error err;
    int status;
    pid_t pid = fork();

    if (pid == 0) {
        if (locked && (corral_lockdown_begin(pidfd, getuid(), getgid(), &err) < 0 ||
                       corral_lockdown_finish(&err) < 0))
            abort();

        long r = syscall(call->number, args[0], args[1], args[2], args[3], args[4], args[5]);
        _exit(r < 0 ? errno : 0);
    }
    cr_assert_eq(waitpid(pid, &status, 0), pid);
    syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
    cr_assert(wait(NULL) > 0 && WIFEXITED(status), "%s", call->name);
    return WEXITSTATUS(status);
}

Test(lockdown, a_call_that_is_not_listed_fails)
{
    const struct call calls[] = {
        {"write a file", SYS_openat, {AT_FDCWD, (long)"/dev/null", O_WRONLY}},
        {"a Unix socket", SYS_socket, {AF_UNIX, SOCK_STREAM}},
        {"a netlink socket", SYS_socket, {AF_NETLINK, SOCK_RAW}},
        {"exec", SYS_execve, {(long)"/"}},
        {"clone", SYS_clone3},
        {"kill", SYS_kill, {getpid(), 0}},
        {"name a signal's receiver", SYS_fcntl, {-1, F_SETOWN}},
        {"ioctl", SYS_ioctl, {-1, FIONREAD}},
        {"enter a namespace", SYS_setns, {-1}},
        {"raise a limit", SYS_prlimit64},
        {"become dumpable", SYS_prctl, {PR_SET_DUMPABLE, 1}},
        {"map code", SYS_mmap, {0, PAGE, PROT_READ | PROT_EXEC, ANONYMOUS, -1}},
        {"make code", SYS_mprotect, {0, PAGE, PROT_READ | PROT_EXEC}},
    };

    CORRAL_EACH (call, calls) {
        cr_expect_eq(errno_of(call, true), EPERM, "%s", call->name);
        cr_expect_neq(errno_of(call, false), EPERM, "%s", call->name);
    }
    cr_expect_eq(errno_of(&(struct call){"TCP", SYS_socket, {AF_INET, SOCK_STREAM}}, true), 0);
}

Test(lockdown, only_the_resolvers_files_can_be_read)
{
    const struct call other = {"other", SYS_openat, {AT_FDCWD, (long)"/etc/passwd"}};
    const struct call hosts = {"hosts", SYS_openat, {AT_FDCWD, (long)"/etc/hosts"}};

    if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < 1)
        cr_skip_test("this kernel has no Landlock");
    cr_expect_eq(errno_of(&other, true), EACCES);
    cr_expect_eq(errno_of(&other, false), 0);
    cr_expect_eq(errno_of(&hosts, true), errno_of(&hosts, false));
}

Test(lockdown, address_space_is_limited)
{
    const struct call call = {
        "map", SYS_mmap, {0, CORRAL_FERRY_MEMORY_MAX, PROT_NONE, ANONYMOUS, -1}};

#ifdef CORRAL_SANITIZE
    cr_skip_test("the sanitizers need more address space than that");
#endif
    cr_expect_eq(errno_of(&call, true), ENOMEM);
    cr_expect_eq(errno_of(&call, false), 0);
}
