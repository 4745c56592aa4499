/*
 * Level-triggered epoll, one event at a time. The kernel moves a reported descriptor to the back
 * of its queue, so a busy one cannot starve the others.
 */
#include "base/loop.h"

#include <limits.h>

#include "base/fd.h"

int corral_loop_init(struct corral_loop *ret_loop, struct corral_error *err)
{
    int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0)
        return CORRAL_FAIL_SYSTEM(err, errno, "cannot create an event loop");

    *ret_loop = (struct corral_loop){.epoll_fd = fd};
    return 0;
}

void corral_loop_close(struct corral_loop *loop)
{
    corral_fd_close(&loop->epoll_fd);
}

static struct corral_timer *timer_of(struct corral_link *link)
{
    return CORRAL_OWNER(link, struct corral_timer, link);
}

int corral_loop_turn(struct corral_loop *loop, struct corral_error *err)
{
    struct epoll_event event;
    int timeout_ms = -1;

    if (!corral_list_empty(&loop->timers)) {
        struct corral_timer *timer = timer_of(loop->timers.next);
        uint64_t now = corral_now_us();

        if (timer->deadline_us <= now) {
            corral_timer_stop(timer);
            timer->expired(timer);
            return 0;
        }
        timeout_ms = (int)CORRAL_MIN((timer->deadline_us - now + 999) / 1000, INT_MAX);
    }

    int n = epoll_wait(loop->epoll_fd, &event, 1, timeout_ms);
    if (n < 0 && errno != EINTR)
        return CORRAL_FAIL_SYSTEM(err, errno, "cannot wait for events");
    if (n > 0) {
        struct corral_watch *watch = event.data.ptr;

        watch->ready(watch, event.events);
    }
    return 0;
}

int corral_watch_for(struct corral_watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    int operation = watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

    if (events == watch->events)
        return 0;
    if (epoll_ctl(watch->loop->epoll_fd, events ? operation : EPOLL_CTL_DEL, watch->fd, &event) < 0)
        return -errno;
    watch->events = events;
    return 0;
}

void corral_watch_close(struct corral_watch *watch)
{
    /* epoll follows the open file, which a copy elsewhere keeps alive after we close ours. */
    corral_watch_for(watch, 0);
    corral_fd_close(&watch->fd);
}

void corral_timer_start(struct corral_loop *loop, struct corral_timer *timer, uint64_t delay_us,
                        void (*expired)(struct corral_timer *))
{
    struct corral_link *place = &loop->timers;

    corral_timer_stop(timer);
    /* Half the range is as good as never, and cannot wrap round into the past. */
    timer->deadline_us = corral_now_us() + CORRAL_MIN(delay_us, UINT64_MAX / 2);
    timer->expired = expired;

    /* Short delays are the common ones, so look from the front. */
    CORRAL_LIST_EACH (link, &loop->timers) {
        if (timer_of(link)->deadline_us > timer->deadline_us) {
            place = link;
            break;
        }
    }
    corral_list_insert_before(place, &timer->link);
}

void corral_timer_stop(struct corral_timer *timer)
{
    corral_list_remove(&timer->link);
}
