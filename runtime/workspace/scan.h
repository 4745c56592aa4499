/*
 * The walk behind a checkpoint. Private to checkpoint.c.
 */
#pragma once

#include "workspace/checkpoint.h"
#include "workspace/listing.h"
#include "workspace/pry.h"
#include "workspace/stamp.h"

struct corral_scan {
    struct corral_store *store;
    const struct corral_survey *survey;
    struct corral_stamper stamper;
    struct corral_crowbar crowbar;
    struct corral_buffer earlier; /* The last checkpoint's own listing, or nothing. */

    struct corral_hash hash;
    _Atomic uint64_t bytes;
};

/* Fills in `hash` and `bytes`. */
int corral_scan_run(struct corral_scan *scan, struct corral_error *err) CORRAL_MUST_CHECK;
