/*
 * A task is ours to restore only if it is in the sandbox and its affinity is still the one CPU, so
 * a pid that has been reused, or a choice that someone else has made since, is left alone.
 */
#include "broker/tether.h"

#include <stdio.h>
#include <stdlib.h>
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

/* As a batch thread we do not preempt the caller only to go back to sleep. */
static void change_policy(int from, int to)
{
    if (sched_getscheduler(0) == from)
        sched_setscheduler(0, to, &(struct sched_param){0});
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
    change_policy(SCHED_OTHER, SCHED_BATCH);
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

    if (last < pid) {
        for (pid_t limit = read_pid("/proc/sys/kernel/pid_max"); ++pid < limit;)
            restore(tether, pid, waiting);
        pid = 0;
    }
    while (pid++ < last)
        restore(tether, pid, waiting);
}

void corral_tether_release(struct corral_tether *tether, pid_t waiting)
{
    uint64_t now = corral_now_us();
    bool tied = tether->state == CORRAL_TETHER_TIED;

    if (!tied && tether->state != CORRAL_TETHER_LOOSE)
        return;
    if (tied || now >= tether->due_us || tether->forker == waiting)
        tether->forker = 0;
    if (tied) {
        sched_setaffinity(0, sizeof(cpu_set_t), &tether->ours);
        change_policy(SCHED_BATCH, SCHED_OTHER);
        restore(tether, tether->pid, waiting);
    }
    restore_heirs(tether, waiting);

    if (tied || now >= tether->due_us)
        tether->due_us = now + FORK_US;
    tether->state = tether->forker ? CORRAL_TETHER_LOOSE : CORRAL_TETHER_FREE;
    tether->run = 0;
}

void corral_tether_cut(struct corral_tether *tether)
{
    corral_tether_release(tether, 0);
    tether->state = CORRAL_TETHER_CUT;
}

void corral_tether_notice(struct corral_tether *tether, pid_t pid)
{
    if (tether->state != CORRAL_TETHER_TIED && tether->state != CORRAL_TETHER_LOOSE)
        return;

    uint64_t now = corral_now_us();
    bool over = tether->state == CORRAL_TETHER_TIED
                    ? pid != tether->pid || now > tether->tied_at_us + TIED_US
                    : pid == tether->forker;
    if (over || now >= tether->due_us)
        corral_tether_release(tether, pid);
}

void corral_tether_pull(struct corral_tether *tether, pid_t pid)
{
    uint64_t now = corral_now_us();

    if (tether->state == CORRAL_TETHER_FREE) {
        tether->run = pid == tether->pid && now < tether->last_us + GAP_US ? tether->run + 1 : 0;
        tether->pid = pid;
        tether->last_us = now;
        if (tether->run == RUN_MIN)
            tie(tether);
    }
    if (tether->state == CORRAL_TETHER_TIED)
        tether->due_us = now + IDLE_US;
}

int corral_tether_patience_ms(const struct corral_tether *tether)
{
    if (tether->state != CORRAL_TETHER_TIED && tether->state != CORRAL_TETHER_LOOSE)
        return -1;

    uint64_t now = corral_now_us();
    return now < tether->due_us ? (int)((tether->due_us - now) / 1000) + 1 : 0;
}
