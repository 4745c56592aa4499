/*
 * Work that would hold up the event loop, done on a thread of its own. Between the start and `done`
 * the loop's thread must leave alone whatever `run` uses.
 */
#pragma once

#include <pthread.h>

#include "base/loop.h"
#include "base/progress.h"

struct corral_worker;

struct corral_work {
    void (*run)(struct corral_worker *worker);
    /* From the event loop. The worker may be started again, or freed, in `done`. */
    void (*done)(struct corral_worker *worker);
    void (*progressed)(struct corral_worker *worker); /* A few times a second. May be NULL. */
};

/* Starts zeroed, and must not move while it is busy. */
struct corral_worker {
    const struct corral_work *work; /* NULL while it is idle. */
    struct corral_progress progress;
    pthread_t thread;
    struct corral_watch ended;
    struct corral_timer tick;
};

int corral_worker_start(struct corral_worker *worker, struct corral_loop *loop,
                        const struct corral_work *work, struct corral_error *err) CORRAL_MUST_CHECK;

/* Cancels the work and waits for it. `done` does not follow. */
void corral_worker_stop(struct corral_worker *worker);
