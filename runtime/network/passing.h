/*
 * Moving bytes along a lane, for the parts of the inspector.
 */
#pragma once

#include "network/inspector.h"

static inline bool corral_lane_is_full(const struct corral_lane *lane)
{
    return corral_buffer_size(&lane->out) >= CORRAL_LANE_MAX;
}

/* Nothing more will ever be in `in`. */
static inline bool corral_lane_is_spent(const struct corral_lane *lane)
{
    return lane->in_ended && corral_buffer_size(&lane->in) == 0;
}

static inline void corral_lane_discard(struct corral_lane *lane)
{
    corral_buffer_consume(&lane->in, corral_buffer_size(&lane->in));
}

/* Moves `size` bytes, which have arrived, from `in` to `out`. */
int corral_lane_pass(struct corral_lane *lane, size_t size) CORRAL_MUST_CHECK;

/* Moves what has arrived, and after it the end of file, unless `out` is full. */
int corral_lane_pass_all(struct corral_lane *lane) CORRAL_MUST_CHECK;

/* The same, and leaves the lane to its owner for good. */
int corral_lane_release(struct corral_lane *lane) CORRAL_MUST_CHECK;
