/*
 * Waits at the gate, starts the target, passes signals on and reports. Trusts the supervisor's
 * messages, and from the target only what wait() says.
 */
#include "trampoline/reaper.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/compat.h"
#include "base/macro.h"
#include "trampoline/children.h"
#include "trampoline/system.h"

struct reaper {
    const struct corral_spawn *spawn;
    struct corral_command command;
    int terminal_fd;
    int target; /* 0 once it is reaped. */
    bool reported, hung_up;
    struct corral_wire_ended ended;

    /* Written by the vfork child. */
    enum corral_step exec_step;
    long exec_result;
    bool exec_found;
};

static _Noreturn void refuse(const struct reaper *reaper, enum corral_step step, long code)
{
    corral_tell_failure(reaper->spawn->channel_fd, step, code, reaper->exec_found);

    /* The supervisor may still be taking evidence from pid 1. It hangs up once it has heard us. */
    if (reaper->spawn->sole)
        corral_poll(&(struct pollfd){.fd = reaper->spawn->channel_fd}, 1, 0);
    corral_exit(0);
}

static void must(const struct reaper *reaper, enum corral_step step, long result)
{
    if (result < 0)
        refuse(reaper, step, result);
}

static void prepare(struct reaper *reaper, struct corral_command_room *room)
{
    const struct corral_spawn *spawn = reaper->spawn;

    must(reaper, CORRAL_STEP_SPAWN, corral_command_load(spawn->command_fd, room, &reaper->command));
    SYS(close, spawn->command_fd);
    must(reaper, CORRAL_STEP_CWD, SYS(chdir, reaper->command.cwd));

    if (!spawn->sole) {
        must(reaper, CORRAL_STEP_SPAWN, SYS(prctl, PR_SET_CHILD_SUBREAPER, 1));
        must(reaper, CORRAL_STEP_SPAWN, SYS(setsid, 0));
    }

    /* Leading the terminal's session from here keeps the target's group from being an orphan. */
    if (reaper->command.header->terminal >= 0) {
        reaper->terminal_fd = spawn->stream_fds[reaper->command.header->terminal];
        must(reaper, CORRAL_STEP_SPAWN, SYS(ioctl, reaper->terminal_fd, TIOCSCTTY, 0));
    }
}

/* Returns only after a commit. */
static void wait_at_gate(const struct reaper *reaper)
{
    struct pollfd gate = {.fd = reaper->spawn->gate_fd, .events = POLLIN};
    uint64_t deadline = corral_clock_us() + reaper->command.header->gate_timeout_us;
    char verdict = 0;

    /* If the verdict is there already, nobody is waiting to hear that we are. */
    long ready = SYS(ppoll, &gate, 1, &(struct timespec){0});
    if (ready == 0) {
        must(reaper, CORRAL_STEP_GATE,
             corral_tell(reaper->spawn->channel_fd,
                         &(struct corral_wire){.type = CORRAL_WIRE_HELD}));
        ready = corral_poll(&gate, 1, deadline);
    }
    must(reaper, CORRAL_STEP_GATE, ready == 0 ? -ETIMEDOUT : ready);
    do
        ready = SYS(read, gate.fd, &verdict, 1);
    while (ready == 1 && verdict == CORRAL_GATE_HOLD);
    if (ready != 1 || verdict != CORRAL_GATE_COMMIT)
        refuse(reaper, CORRAL_STEP_GATE, -ECANCELED);
    SYS(close, gate.fd);
}

/* From here on our file calls wait for the broker, starting with the exec. Without it they fail. */
static long hand_calls_to_broker(const struct reaper *reaper)
{
    const struct corral_wire_command *header = reaper->command.header;
    struct sock_fprog program = {(unsigned short)(header->filter_size / sizeof(struct sock_filter)),
                                 (void *)(header + 1)};

    /* Otherwise a signal could restart a call that the broker has already carried out. */
    long fd = SYS(seccomp, SECCOMP_SET_MODE_FILTER,
                  SECCOMP_FILTER_FLAG_NEW_LISTENER | CORRAL_SECCOMP_WAIT_KILLABLE_RECV, &program);
    if (fd == -EINVAL)
        fd = SYS(seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
    if (fd < 0)
        return fd;

    struct corral_wire message = {.type = CORRAL_WIRE_LISTENER};
    struct iovec iov = {&message, sizeof(message)};
    struct {
        size_t length;
        int level, type, fd;
    } rights = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS, (int)fd};
    struct msghdr envelope = {
        .msg_iov = &iov, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof(rights)};

    long r = SYS(sendmsg, reaper->spawn->channel_fd, &envelope, MSG_NOSIGNAL, CORRAL_UNTRAPPED);
    SYS(close, fd);
    return r;
}

/* Runs on the reaper's memory, while the reaper waits. Every other descriptor is close-on-exec. */
static __attribute__((noinline)) _Noreturn void become_target(struct reaper *reaper)
{
    long r = SYS(setpgid, 0, 0);

    reaper->exec_step = CORRAL_STEP_SPAWN;
    if (r >= 0 && reaper->terminal_fd >= 0 && reaper->command.header->foreground)
        r = SYS(ioctl, reaper->terminal_fd, TIOCSPGRP, &(int){(int)SYS(getpid, 0)});
    for (int i = 0; i < 3 && r >= 0; i++)
        if (reaper->spawn->stream_fds[i] >= 0)
            r = SYS(dup3, reaper->spawn->stream_fds[i], i, 0);
    if (r >= 0 && reaper->command.header->filter_size) {
        reaper->exec_step = CORRAL_STEP_SECCOMP;
        r = hand_calls_to_broker(reaper);
    }
    if (r >= 0) {
        reaper->exec_step = CORRAL_STEP_EXEC;
        corral_block_signals(false);
        r = corral_command_exec(&reaper->command, &reaper->exec_found);
    }
    reaper->exec_result = r;
    corral_exit(127);
}

static void start_target(struct reaper *reaper)
{
    long pid = SYS(clone, CLONE_VM | CLONE_VFORK | SIGCHLD, 0);

    if (pid == 0)
        become_target(reaper);
    must(reaper, CORRAL_STEP_SPAWN, pid);
    if (reaper->exec_result < 0) {
        SYS(wait4, pid, NULL, 0, NULL);
        refuse(reaper, reaper->exec_step, reaper->exec_result);
    }

    reaper->target = (int)pid;
    for (int i = 0; i < 3; i++)
        if (reaper->spawn->stream_fds[i] != reaper->terminal_fd)
            SYS(close, reaper->spawn->stream_fds[i]);
    corral_tell(reaper->spawn->channel_fd, &(struct corral_wire){.type = CORRAL_WIRE_STARTED});
}

/* Takes one child's news. Returns its pid, 0 if there is none yet, or -ECHILD. */
static long reap_one(struct reaper *reaper, int flags)
{
    int status = 0;
    long pid = SYS(wait4, -1, &status, flags | __WALL, NULL);

    if (pid <= 0 || pid != reaper->target)
        return pid;
    if (!WIFSTOPPED(status)) {
        reaper->ended.status = status;
        reaper->target = 0;
    } else if (reaper->terminal_fd >= 0) {
        corral_tell(reaper->spawn->channel_fd,
                    &(struct corral_wire){CORRAL_WIRE_STOPPED, .signal.number = WSTOPSIG(status)});
    }
    return pid;
}

static void kill_everything(struct reaper *reaper)
{
    long r = 0;

    while (r >= 0) {
        /* If the children cannot be listed, pid 1 will take them over when we exit. */
        if (reaper->spawn->sole)
            SYS(kill, -1, SIGKILL);
        else if (corral_children_kill(NULL, NULL) < 0)
            corral_exit(1);

        for (r = reap_one(reaper, 0); r > 0; r = reap_one(reaper, WNOHANG))
            reaper->ended.killed++;
    }
}

static void report(struct reaper *reaper)
{
    struct corral_wire message = {CORRAL_WIRE_ENDED, .ended = reaper->ended};
    struct rusage usage = {0};

    SYS(getrusage, RUSAGE_CHILDREN, &usage);
    message.ended.cpu_us = (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 +
                           (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
    message.ended.peak_memory_bytes = (uint64_t)usage.ru_maxrss * 1024;
    if (reaper->ended.status)
        message.ended.full_folder = corral_command_find_full(&reaper->command);
    corral_tell(reaper->spawn->channel_fd, &message);
    reaper->reported = true;
}

static void deliver(const struct reaper *reaper, int number, bool group)
{
    /* The target may have moved to another group, such as one that a shell made. */
    long whom = group ? -SYS(getpgid, reaper->target) : reaper->target;

    SYS(kill, whom < -1 ? whom : reaper->target, number);
}

/* The kernel would tell only the session's leader, which is this process. */
static void hang_up(struct reaper *reaper)
{
    static const int signals[] = {SIGHUP, SIGCONT};
    int front = 0;

    SYS(ioctl, reaper->terminal_fd, TIOCGPGRP, &front);
    CORRAL_EACH (number, signals) {
        if (front > 1 && front != SYS(getpgid, reaper->target))
            SYS(kill, -front, *number);
        deliver(reaper, *number, true);
    }
    reaper->hung_up = true;
}

/* Returns false if the execution is to end. */
static bool obey(struct reaper *reaper, struct pollfd *channel)
{
    struct corral_wire message = {0};

    /* Once it has its result the supervisor may hang up, and what was left running runs on. */
    if (SYS(read, channel->fd, &message, sizeof(message)) != sizeof(message)) {
        channel->fd = -1;
        return reaper->reported;
    }
    if (message.type == CORRAL_WIRE_SIGNAL && reaper->target)
        deliver(reaper, message.signal.number, message.signal.group);
    if (message.type == CORRAL_WIRE_FOREGROUND && reaper->target)
        SYS(ioctl, reaper->terminal_fd, TIOCSPGRP, &reaper->target);
    if (message.type == CORRAL_WIRE_HANG_UP && reaper->target)
        hang_up(reaper);
    return message.type != CORRAL_WIRE_END;
}

/* Returns when no process is left, or when those that are left must die. */
static void watch(struct reaper *reaper, int children_fd)
{
    enum { CHILDREN, CHANNEL };
    struct pollfd fds[] = {{children_fd, POLLIN, 0}, {reaper->spawn->channel_fd, POLLIN, 0}};
    uint64_t timeout = reaper->command.header->timeout_us;
    uint64_t deadline = timeout ? corral_clock_us() + timeout : 0;
    bool leaves_nothing = reaper->spawn->sole || reaper->command.header->leaves_nothing;

    for (;;) {
        long r = corral_poll(fds, 2, reaper->target ? deadline : 0);

        reaper->ended.timed_out = r == 0;
        if (r <= 0 || (fds[CHANNEL].revents && !obey(reaper, &fds[CHANNEL])))
            return;

        corral_children_acknowledge(children_fd);
        do
            r = reap_one(reaper, WNOHANG | WUNTRACED);
        while (r > 0 && (!deadline || !reaper->target || corral_clock_us() < deadline));

        if (r < 0 || (!reaper->target && leaves_nothing && !reaper->hung_up))
            return;
        if (!reaper->target && !leaves_nothing && !reaper->reported) {
            reaper->ended.left_running = true;
            report(reaper);
        }
    }
}

void corral_reaper_run(const struct corral_spawn *spawn, struct corral_command_room *room,
                       int children_fd)
{
    struct reaper reaper = {.spawn = spawn, .terminal_fd = -1};

    prepare(&reaper, room);
    wait_at_gate(&reaper);
    start_target(&reaper);
    watch(&reaper, children_fd);
    if (spawn->sole || reap_one(&reaper, WNOHANG) != -ECHILD)
        kill_everything(&reaper);
    if (reaper.reported)
        corral_tell(spawn->channel_fd, &(struct corral_wire){.type = CORRAL_WIRE_GONE});
    else
        report(&reaper);
    corral_exit(0);
}
