/*
 * Runs either as pid 1 before any target exists, or as an ordinary target.
 */
#include "trampoline/probe.h"

#include <linux/sched.h>
#include <netinet/in.h>
#include <signal.h>

#include "trampoline/system.h"

int32_t corral_probe_nesting(void)
{
    struct clone_args args = {.flags = CLONE_NEWUSER, .exit_signal = SIGCHLD};
    long pid = SYS(clone3, &args, sizeof(args));

    if (pid == 0)
        corral_exit(0);
    if (pid > 0)
        SYS(wait4, pid, NULL, 0, NULL);
    return pid < 0 ? (int32_t)-pid : 0;
}

/* The filters do not look at the argument that is wrong, so no launch pays for making a socket. */
void corral_probe_sockets(struct corral_wire_ready *ready)
{
    ready->socket_errnos[0] = (int32_t)-SYS(socket, AF_INET, -1, 0);
    ready->socket_errnos[1] = (int32_t)-SYS(socket, AF_INET6, -1, 0);
    ready->bind_errno = (int32_t)-SYS(bind, -1, NULL, sizeof(struct sockaddr_in));
    ready->listen_errno = (int32_t)-SYS(listen, -1, 0);
}

enum corral_probe_status corral_probe_run(void)
{
    int detached[2] = {-1, -1};
    char byte;

    if (SYS(pipe2, detached, 0) < 0)
        return CORRAL_PROBE_NO_CHILD;

    if (SYS(clone, SIGCHLD, 0) == 0) {
        corral_block_signals(true);
        SYS(setsid, 0);
        SYS(write, detached[1], "", 1);
        for (;;)
            corral_poll(NULL, 0, 0);
    }
    SYS(close, detached[1]);
    if (SYS(read, detached[0], &byte, 1) != 1)
        return CORRAL_PROBE_NO_CHILD;

    bool nested = corral_probe_nesting() == 0 || SYS(unshare, CLONE_NEWUSER) == 0;
    return nested ? CORRAL_PROBE_NESTING_ALLOWED : CORRAL_PROBE_NESTING_REFUSED;
}
