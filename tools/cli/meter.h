/*
 * The line that shows how far long work has got. It appears only on a terminal.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts zeroed. */
struct corral_meter {
    bool shown;
};

void corral_meter_show(struct corral_meter *meter, const char *phase, uint64_t files,
                       uint64_t bytes);

/* Call before anything else is written to the terminal. */
void corral_meter_clear(struct corral_meter *meter);
