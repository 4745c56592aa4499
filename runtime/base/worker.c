/*
 * The thread says that it has ended through an eventfd, and joining it publishes what it wrote.
 */
#include "base/worker.h"

#include <signal.h>
#include <sys/eventfd.h>

#include "base/fd.h"

enum { FIRST_TICK_US = 500000, TICK_US = 200000, STACK_SIZE = 16 << 20 };

static void *run(void *argument)
{
    struct corral_worker *worker = argument;

    worker->work->run(worker);
    eventfd_write(worker->ended.fd, 1);
    return NULL;
}

static void join(struct corral_worker *worker)
{
    pthread_join(worker->thread, NULL);
    corral_watch_close(&worker->ended);
    corral_timer_stop(&worker->tick);
    worker->work = NULL;
}

static void on_ended(struct corral_watch *watch, uint32_t events)
{
    struct corral_worker *worker = CORRAL_OWNER(watch, struct corral_worker, ended);
    const struct corral_work *work = worker->work;

    (void)events;
    join(worker);
    work->done(worker);
}

static void on_tick(struct corral_timer *timer)
{
    struct corral_worker *worker = CORRAL_OWNER(timer, struct corral_worker, tick);

    corral_timer_start(worker->ended.loop, timer, TICK_US, on_tick);
    if (worker->progress.phase)
        worker->work->progressed(worker);
}

/* The stack is for walks, which go as deep as the tree does. */
static int create_thread(struct corral_worker *worker)
{
    pthread_attr_t attributes;
    sigset_t all;

    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);

    int r = -pthread_attr_setsigmask_np(&attributes, &all);
    if (r == 0)
        r = -pthread_create(&worker->thread, &attributes, run, worker);
    pthread_attr_destroy(&attributes);
    return r;
}

int corral_worker_start(struct corral_worker *worker, struct corral_loop *loop,
                        const struct corral_work *work, struct corral_error *err)
{
    int r = corral_check(eventfd(0, EFD_CLOEXEC));

    *worker = (struct corral_worker){work, .ended = corral_watch_make(loop, r, on_ended)};
    if (r < 0 || (r = corral_watch_for(&worker->ended, EPOLLIN)) < 0 ||
        (r = create_thread(worker)) < 0) {
        corral_watch_close(&worker->ended);
        worker->work = NULL;
        return CORRAL_FAIL_SYSTEM(err, -r, "cannot start a thread");
    }
    if (work->progressed)
        corral_timer_start(loop, &worker->tick, FIRST_TICK_US, on_tick);
    return 0;
}

void corral_worker_stop(struct corral_worker *worker)
{
    if (worker->work) {
        worker->progress.cancelled = true;
        join(worker);
    }
}
