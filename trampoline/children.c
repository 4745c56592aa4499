/*
 * A child's pid cannot be reused until we reap it, so the list in /proc is safe to act on.
 */
#include "trampoline/children.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "trampoline/system.h"

long corral_children_open(void)
{
    uint64_t mask = 1ULL << (SIGCHLD - 1);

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

long corral_children_kill(bool (*spare)(const void *context, int pid), const void *context)
{
    long fd = SYS(openat, AT_FDCWD, "/proc/thread-self/children", O_RDONLY | O_CLOEXEC);
    long killed = 0, n;
    char text[1024] = "";
    int pid = 0;

    if (fd < 0)
        return fd;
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
