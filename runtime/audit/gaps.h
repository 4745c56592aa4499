/*
 * Which starts have no end. It keeps a bit for each of a few million records, and reads the log
 * again for each such stretch, so its memory is bounded however many there are.
 */
#pragma once

#include "audit/line.h"

/* Start with only `folder` set, which is the state folder. */
struct corral_gaps {
    const char *folder;
    uint64_t first;
    uint8_t *ended;
};

/* Returns 1 if the start with that sequence number has an end. It is fastest in rising order. */
int corral_gaps_has_end(struct corral_gaps *gaps, uint64_t start, struct corral_error *err)
    CORRAL_MUST_CHECK;
void corral_gaps_free(struct corral_gaps *gaps);
