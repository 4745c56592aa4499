/*
 * With no descriptor to spare, a connection stays in the queue, and watching it would spin.
 */
#include "network/door.h"

#include <sys/socket.h>

enum { PAUSE_US = 100000 };

static void resume(struct corral_timer *timer)
{
    struct corral_door *door = CORRAL_OWNER(timer, struct corral_door, pause);

    if (corral_watch_for(&door->watch, EPOLLIN) < 0)
        corral_timer_start(door->watch.loop, timer, PAUSE_US, resume);
}

static void on_knock(struct corral_watch *watch, uint32_t events)
{
    struct corral_door *door = CORRAL_OWNER(watch, struct corral_door, watch);
    int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    (void)events;
    if (fd >= 0) {
        door->entered(door, fd);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        corral_watch_for(watch, 0);
        corral_timer_start(watch->loop, &door->pause, PAUSE_US, resume);
    }
}

int corral_door_open(struct corral_door *door, struct corral_loop *loop, int fd,
                     void (*entered)(struct corral_door *, int))
{
    *door =
        (struct corral_door){.watch = corral_watch_make(loop, fd, on_knock), .entered = entered};
    return corral_watch_for(&door->watch, EPOLLIN);
}
