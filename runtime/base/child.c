/*
 * posix_spawn() shares our memory until the exec, so it is cheap however large we are.
 */
#include "base/child.h"

#include <malloc.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/fd.h"

/* Returns a positive errno, as these calls do. */
static int spawn(const char *path, char *const argv[], const int *fds, size_t n_fds, pid_t *ret_pid)
{
    int next = CORRAL_CHILD_FIRST_FD, last_null = STDERR_FILENO, r = 0;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;

#ifdef CORRAL_SANITIZE
    last_null = STDOUT_FILENO;
#endif
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);

    for (int fd = STDIN_FILENO; fd <= last_null; fd++)
        r = r ?: posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    CORRAL_EACH_IN (fd, fds, n_fds)
        r = r ?: posix_spawn_file_actions_adddup2(&actions, *fd, next++);
    r = r ?: posix_spawn_file_actions_addclosefrom_np(&actions, next);
    r = r ?: posix_spawn(ret_pid, path, &actions, &attributes, argv, (char *[]){NULL});

    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return r;
}

/* The descriptors are copied first, so that none is where another is to go. */
int corral_child_start(const char *path, char *const argv[], const int *fds, size_t n_fds)
{
    int copies[CORRAL_CHILD_FDS_MAX], r = n_fds <= CORRAL_COUNT(copies) ? 0 : -E2BIG;
    size_t count = 0;
    pid_t pid = 0;

    for (; r >= 0 && count < n_fds; count++)
        r = copies[count] =
            corral_check(fcntl(fds[count], F_DUPFD_CLOEXEC, CORRAL_CHILD_FIRST_FD + (int)n_fds));
    if (r >= 0)
        r = -spawn(path, argv, copies, count, &pid);
    CORRAL_EACH_IN (copy, copies, count)
        corral_fd_close(copy);
    return r < 0 ? r : pid;
}

void corral_child_stop(pid_t *pid)
{
    if (*pid <= 0)
        return;
    kill(*pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(*pid, NULL, 0));
    *pid = 0;
}

int corral_child_limit_memory(size_t size)
{
#ifdef CORRAL_SANITIZE
    /* The sanitizers reserve terabytes. */
    (void)size;
    return 0;
#else
    struct rlimit limit;

    /* Out of memory, malloc() would try a second arena, whose upkeep opens a file. */
    mallopt(M_ARENA_MAX, 1);
    if (getrlimit(RLIMIT_AS, &limit) < 0)
        return -errno;
    limit.rlim_cur = limit.rlim_max = CORRAL_MIN(limit.rlim_cur, size);
    return corral_check(setrlimit(RLIMIT_AS, &limit));
#endif
}
