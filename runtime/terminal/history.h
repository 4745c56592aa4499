/*
 * The text of the rows that have scrolled off, within the limits of bounds.h. It starts zeroed.
 */
#pragma once

#include "base/buffer.h"
#include "terminal/grid.h"

struct corral_history {
    struct corral_buffer text; /* A string for each line, oldest first. */
    size_t count;
};

/* The oldest lines make way. Out of memory, this one is lost instead. */
void corral_history_add(struct corral_history *history, const struct corral_row *row);

/* Points `lines` at the newest `count`, which must be there, until the history next changes. */
void corral_history_list(const struct corral_history *history, char **lines, size_t count);

void corral_history_clear(struct corral_history *history);
