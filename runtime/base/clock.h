/*
 * The two clocks, in microseconds.
 */
#pragma once

#include <stdint.h>

/* Never goes back, so it is the one for deadlines and durations. */
uint64_t corral_now_us(void);

/* Since 1970, for records. */
uint64_t corral_wall_us(void);
