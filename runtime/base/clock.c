/*
 * Neither clock can fail to be read.
 */
#include "base/clock.h"

#include <time.h>

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

uint64_t corral_now_us(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t corral_wall_us(void)
{
    return read_clock(CLOCK_REALTIME);
}
