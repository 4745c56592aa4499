/*
 * Keeps a thread that opens file after file on the same CPU as the thread that serves it.
 *
 * The kernel hands a trapped call to us, and a plain answer back, without leaving the CPU. But
 * ADDFD wakes the caller on an idle one, and then us in turn, and a virtual CPU takes ten times as
 * long to wake as a file takes to open. Only an affinity of one CPU prevents that.
 *
 * The target should not be the worse for it. So the calls that read or set an affinity are trapped
 * and end the tether, as an exec does, and whatever was forked meanwhile gets the full set back.
 * Trapping fork instead would let a signal fail it with EINTR. No boundary depends on any of this.
 * Tested in test_broker_affinity.py.
 */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/*
 * One for a whole sandbox, since an heir cannot be told from a task that another execution has put
 * on the same CPU. Starts zeroed, but for the lock.
 */
struct corral_tether {
    pthread_mutex_t lock;
    enum {
        CORRAL_TETHER_FREE,
        CORRAL_TETHER_TIED,
        CORRAL_TETHER_LOOSE, /* Untied, but a fork that was under way may yet bring an heir. */
        CORRAL_TETHER_CUT,   /* The target places its threads itself. */
    } state;

    pid_t pid; /* Who has had the last `run` descriptors. */
    unsigned run;
    uint64_t last_us, tied_at_us, due_us;

    pid_t server; /* Our thread that is tied. */
    cpu_set_t one, theirs, ours;
    ino_t pid_namespace;
    pid_t last_pid_before; /* Every heir has a later one. */
    pid_t forker;          /* While loose: the one task that may be in a fork, or -1 for several. */
};

/* For each call, before it is served. */
void corral_tether_notice(struct corral_tether *tether, pid_t pid);
/* Just before a descriptor is delivered. Returns whether the caller is tied to this thread. */
bool corral_tether_pull(struct corral_tether *tether, pid_t pid);
/* Gives every affinity back. `waiting` is a task known to be in a trapped call, or 0. */
void corral_tether_release(struct corral_tether *tether, pid_t waiting);
/* The same, for good. It waits for a fork that may be under way. */
void corral_tether_cut(struct corral_tether *tether, pid_t waiting);

/* How long to wait for a call before corral_tether_release() is due. -1 is for ever. */
int corral_tether_patience_ms(struct corral_tether *tether);
