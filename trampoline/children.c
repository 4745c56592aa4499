/*
 * A child's pid cannot be reused until we reap it, so the list in /proc is safe to act on.
 */
#include "trampoline/children.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "trampoline/system.h"

long corral_children_open(void)
{
    uint64_t mask = 1ULL << (SIGCHLD - 1) | 1ULL << (CORRAL_SHARER_SIGNAL - 1);

    return SYS(signalfd4, -1, &mask, sizeof(mask), SFD_CLOEXEC | SFD_NONBLOCK);
}

void corral_children_acknowledge(int fd)
{
    struct signalfd_siginfo info;

    SYS(read, fd, &info, sizeof(info));
}

static void kill_child(int pid)
{
    long group = SYS(getpgid, pid);

    /*
     * A group dies as one, so a process that forks and exits in a loop cannot outrun us. Groups
     * stay within a session, and each execution has sessions of its own.
     */
    if (group > 1 && group != SYS(getpgid, 0))
        SYS(kill, -group, SIGKILL);
    SYS(kill, pid, SIGKILL);
}

/*
 * With no /proc, each pid is asked about in turn. A sandbox's pids are low and close together, so
 * the search ends soon after the last child that it finds, and the caller comes back for the rest.
 */
static long kill_unlisted(bool (*spare)(const void *context, int pid), const void *context)
{
    enum { PID_LIMIT = 1 << 22, GAP = 1 << 12, PEEK = WEXITED | WNOHANG | WNOWAIT };
    long killed = 0;

    /* Only reapers are spared, and this overlooks them. It saves a search that finds nothing. */
    if (spare && SYS(waitid, P_ALL, 0, NULL, PEEK, NULL) == -ECHILD)
        return 0;
    for (int pid = 2, end = PID_LIMIT; pid < end; pid++) {
        if (SYS(waitid, P_PID, pid, NULL, PEEK | __WALL, NULL) < 0 ||
            (spare && spare(context, pid)))
            continue;
        kill_child(pid);
        killed++;
        end = pid + GAP;
    }
    return killed;
}

long corral_children_kill(bool (*spare)(const void *context, int pid), const void *context)
{
    long fd = SYS(openat, AT_FDCWD, "/proc/thread-self/children", O_RDONLY | O_CLOEXEC);
    long killed = 0, n;
    char text[1024] = "";
    int pid = 0;

    if (fd < 0)
        return fd == -ENOENT ? kill_unlisted(spare, context) : fd;
    while ((n = SYS(read, fd, text, sizeof(text))) > 0) {
        for (long i = 0; i < n; i++) {
            if (text[i] != ' ') {
                pid = pid * 10 + text[i] - '0';
                continue;
            }
            if (!spare || !spare(context, pid)) {
                kill_child(pid);
                killed++;
            }
            pid = 0;
        }
    }
    SYS(close, fd);
    return n < 0 ? n : killed;
}
