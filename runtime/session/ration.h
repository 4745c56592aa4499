/*
 * What one execution may still print, on standard output and standard error together. Its streams
 * pass exactly that much, and the first byte more ends it (test_output_stops_at_the_limit).
 */
#pragma once

#include "base/censor.h"
#include "session/veil.h"

struct corral_execution;

/* Zeroed, it is no limit. It must outlast the censors that are made from it. */
struct corral_ration {
    uint64_t bytes, used;
    bool overdrawn;
    struct corral_execution *execution;
};

/* Whether output must go through Corral at all. Either may be NULL. */
static inline bool corral_ration_needs_censor(const struct corral_ration *ration,
                                              const struct corral_veil *veil)
{
    return veil || (ration && ration->bytes);
}

/* For one stream: the veil masks it, and then the ration cuts it. Leaves NULL if neither does. */
int corral_ration_censor(struct corral_ration *ration, struct corral_veil *veil,
                         struct corral_censor **ret_censor) CORRAL_MUST_CHECK;

/* Before any output flows. */
void corral_ration_attach(struct corral_ration *ration, struct corral_execution *execution);

/* For output that somebody else has counted. */
void corral_ration_overdraw(struct corral_ration *ration);

/*
 * After the last output, which can come later than the result: amends that if need be, and only
 * then logs it. Returns whether it may have changed.
 */
bool corral_ration_settle(struct corral_ration *ration);
