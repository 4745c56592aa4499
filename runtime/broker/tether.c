/*
 * A task is ours to restore only if it is in the sandbox and its affinity is still the one CPU, so
 * a pid that has been reused, or a choice that someone else has made since, is left alone.
 */
#include "broker/tether.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/loop.h"

enum {
    RUN_MIN = 8,
    GAP_US = 1000,
    /* Longer than a tick, so that waiting programs no timer. */
    IDLE_US = 10000,
    /* Then the scheduler gets its say again, in case this CPU has become the crowded one. */
    TIED_US = 100000,
    FORK_US = 500000,
    FORK_POLL_US = 1000,
};

static pid_t read_pid(const char *path)
{
    char text[16];

    return corral_fd_read_text(AT_FDCWD, path, text, sizeof(text)) > 0
               ? (pid_t)strtol(text, NULL, 10)
               : 0;
}

static pid_t last_pid(void)
{
    return read_pid("/proc/sys/kernel/ns_last_pid");
}

static ino_t pid_namespace_of(pid_t pid)
{
    char path[48];
    struct stat status;

    snprintf(path, sizeof(path), "/proc/%d/ns/pid", pid);
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

/* A task that sleeps, is stopped or is gone is not half way through one. */
static bool may_be_in_fork(pid_t pid)
{
    char path[48], text[128];

    snprintf(path, sizeof(path), "/proc/%d/stat", pid);

    CORRAL_AUTO_CLOSE int fd = corral_fd_open(AT_FDCWD, path, O_RDONLY, 0);
    ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof(text));
    const char *name_end = length > 2 ? memrchr(text, ')', (size_t)length - 2) : NULL;
    return name_end && (name_end[2] == 'R' || name_end[2] == 'D');
}

/* As a batch thread we do not preempt the caller only to go back to sleep. */
static void change_policy(pid_t thread, int from, int to)
{
    if (sched_getscheduler(thread) == from)
        sched_setscheduler(thread, to, &(struct sched_param){0});
}

static void tie(struct corral_tether *tether)
{
    int cpu = sched_getcpu();

    if (cpu < 0 || sched_getaffinity(tether->pid, sizeof(cpu_set_t), &tether->theirs) < 0 ||
        sched_getaffinity(0, sizeof(cpu_set_t), &tether->ours) < 0 ||
        !CPU_ISSET(cpu, &tether->theirs) || CPU_COUNT(&tether->theirs) == 1 ||
        !(tether->pid_namespace = pid_namespace_of(tether->pid)) ||
        !(tether->last_pid_before = last_pid()))
        return;

    CPU_ZERO(&tether->one);
    CPU_SET(cpu, &tether->one);
    if (sched_setaffinity(tether->pid, sizeof(cpu_set_t), &tether->one) < 0)
        return;
    sched_setaffinity(0, sizeof(cpu_set_t), &tether->one);
    change_policy(0, SCHED_OTHER, SCHED_BATCH);
    tether->server = gettid();
    tether->state = CORRAL_TETHER_TIED;
    tether->tied_at_us = tether->last_us;
}

static void restore(struct corral_tether *tether, pid_t pid, pid_t waiting)
{
    cpu_set_t present;

    if (sched_getaffinity(pid, sizeof(present), &present) == 0 &&
        CPU_EQUAL(&present, &tether->one) && pid_namespace_of(pid) == tether->pid_namespace &&
        sched_setaffinity(pid, sizeof(cpu_set_t), &tether->theirs) == 0 && pid != waiting)
        tether->forker = tether->forker ? -1 : pid;
}

static void restore_heirs(struct corral_tether *tether, pid_t waiting)
{
    pid_t pid = tether->last_pid_before, last = last_pid();

    if (last > 0 && last < pid) {
        for (pid_t limit = read_pid("/proc/sys/kernel/pid_max"); ++pid < limit;)
            restore(tether, pid, waiting);
        pid = 0;
    }
    while (pid++ < last)
        restore(tether, pid, waiting);
}

static bool is_in_use(const struct corral_tether *tether)
{
    return tether->state == CORRAL_TETHER_TIED || tether->state == CORRAL_TETHER_LOOSE;
}

static void release(struct corral_tether *tether, pid_t waiting)
{
    uint64_t now = corral_now_us();
    bool tied = tether->state == CORRAL_TETHER_TIED;

    if (!is_in_use(tether))
        return;
    if (tied || now >= tether->due_us || tether->forker == waiting)
        tether->forker = 0;
    if (tied) {
        sched_setaffinity(tether->server, sizeof(cpu_set_t), &tether->ours);
        change_policy(tether->server, SCHED_BATCH, SCHED_OTHER);
        restore(tether, tether->pid, waiting);
    }
    restore_heirs(tether, waiting);

    if (tied || now >= tether->due_us)
        tether->due_us = now + FORK_US;
    tether->state = tether->forker ? CORRAL_TETHER_LOOSE : CORRAL_TETHER_FREE;
    tether->run = 0;
}

void corral_tether_release(struct corral_tether *tether, pid_t waiting)
{
    pthread_mutex_lock(&tether->lock);
    release(tether, waiting);
    pthread_mutex_unlock(&tether->lock);
}

void corral_tether_cut(struct corral_tether *tether, pid_t waiting)
{
    pthread_mutex_lock(&tether->lock);
    release(tether, waiting);

    /* Once the target has chosen CPUs itself, a late heir could not be told from its choice. */
    for (uint64_t until_us = tether->due_us;
         is_in_use(tether) && corral_now_us() < until_us &&
         (tether->forker < 0 || may_be_in_fork(tether->forker));)
        usleep(FORK_POLL_US);
    release(tether, waiting);
    tether->state = CORRAL_TETHER_CUT;
    pthread_mutex_unlock(&tether->lock);
}

void corral_tether_notice(struct corral_tether *tether, pid_t pid)
{
    pthread_mutex_lock(&tether->lock);
    if (is_in_use(tether)) {
        uint64_t now = corral_now_us();
        bool over = tether->state == CORRAL_TETHER_TIED
                        ? pid != tether->pid || now > tether->tied_at_us + TIED_US
                        : pid == tether->forker;

        if (over || now >= tether->due_us)
            release(tether, pid);
    }
    pthread_mutex_unlock(&tether->lock);
}

bool corral_tether_pull(struct corral_tether *tether, pid_t pid)
{
    uint64_t now = corral_now_us();

    pthread_mutex_lock(&tether->lock);
    if (tether->state == CORRAL_TETHER_FREE) {
        tether->run = pid == tether->pid && now < tether->last_us + GAP_US ? tether->run + 1 : 0;
        tether->pid = pid;
        tether->last_us = now;
        if (tether->run == RUN_MIN)
            tie(tether);
    }

    bool tied = tether->state == CORRAL_TETHER_TIED && pid == tether->pid;
    if (tied)
        tether->due_us = now + IDLE_US;
    pthread_mutex_unlock(&tether->lock);
    return tied;
}

int corral_tether_patience_ms(struct corral_tether *tether)
{
    int patience = -1;

    pthread_mutex_lock(&tether->lock);
    if (is_in_use(tether)) {
        uint64_t now = corral_now_us();

        patience = now < tether->due_us ? (int)((tether->due_us - now) / 1000) + 1 : 0;
    }
    pthread_mutex_unlock(&tether->lock);
    return patience;
}
