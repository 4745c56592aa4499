/*
 * Masks what a terminal's program prints before the screen, the raw bytes or the feed get it, so
 * that no capture or wait can tell what it was. It starts zeroed, which is up.
 */
#pragma once

#include "corral/aide.pb-c.h"
#include "secrets/redactor.h"

struct corral_blind {
    bool down;
    struct corral_detector *detector; /* Without one, all is masked. */
    struct corral_redactor redactor;
    uint64_t pause_us; /* When the program will have paused, or 0. */
};

/* Replaces what it knew, and wipes the values in `terms`. */
void corral_blind_lower(struct corral_blind *blind, const Corral__Masking *terms);

/* Adds to `cleared`. What there is no memory for is lost. */
void corral_blind_pass(struct corral_blind *blind, const void *data, size_t size,
                       enum corral_sequel sequel, struct corral_buffer *cleared);
