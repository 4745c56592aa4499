/*
 * Tests the event loop's order, and that what was stopped stays silent. Each callback adds its
 * source's letter to a log.
 */
#include "base/loop.h"

#include <sys/eventfd.h>

#include "support.h"

struct source {
    char letter;
    struct corral_watch watch;
    struct corral_timer timer;
};

static struct corral_loop loop;
static struct corral_error err;
static struct source a = {'a'}, b = {'b'}, c = {'c'};
static char *log_end;

static void open_loop(void)
{
    ASSERT_OK(corral_loop_init(&loop, &err));
}

TestSuite(loop, .init = open_loop, .timeout = TIMEOUT_S);

static void on_timer(struct corral_timer *timer)
{
    *log_end++ = CORRAL_OWNER(timer, struct source, timer)->letter;
}

static void on_ready(struct corral_watch *watch, uint32_t events)
{
    cr_expect_eq(events, EPOLLIN);
    *log_end++ = CORRAL_OWNER(watch, struct source, watch)->letter;
}

static void watch_ready_fd(struct source *source)
{
    source->watch = corral_watch_make(&loop, eventfd(1, EFD_CLOEXEC), on_ready);
    cr_assert_eq(corral_watch_for(&source->watch, EPOLLIN), 0);
}

static void expect_log(const char *expected)
{
    static char log[8];

    for (log_end = log; log_end < log + strlen(expected);)
        ASSERT_OK(corral_loop_turn(&loop, &err));
    *log_end = '\0';
    cr_expect_str_eq(log, expected, "got %s, expected %s", log, expected);
}

Test(loop, timers_fire_by_deadline_and_never_early)
{
    uint64_t start = corral_now_us();

    corral_timer_start(&loop, &a.timer, 0, on_timer);
    corral_timer_start(&loop, &b.timer, 0, on_timer);
    corral_timer_start(&loop, &c.timer, 0, on_timer);
    corral_timer_start(&loop, &a.timer, 2000, on_timer);
    expect_log("bca");
    cr_expect_geq(corral_now_us() - start, 2000);
}

Test(loop, stopped_or_distant_timer_is_silent)
{
    corral_timer_start(&loop, &a.timer, 0, on_timer);
    corral_timer_start(&loop, &b.timer, UINT64_MAX, on_timer);
    corral_timer_start(&loop, &c.timer, 0, on_timer);
    corral_timer_stop(&a.timer);
    corral_timer_stop(&a.timer);
    expect_log("c");
}

Test(loop, busy_descriptor_starves_nothing)
{
    watch_ready_fd(&a);
    watch_ready_fd(&b);
    expect_log("abab");
    corral_timer_start(&loop, &c.timer, 0, on_timer);
    expect_log("c");
}

Test(loop, closed_watch_is_silent_though_a_copy_is_open)
{
    watch_ready_fd(&a);
    watch_ready_fd(&b);
    CORRAL_AUTO_CLOSE int copy = corral_fd_copy(a.watch.fd);

    cr_assert_geq(copy, 0);
    expect_log("ab");
    corral_watch_close(&a.watch);
    expect_log("bb");
}
