/*
 * A limit that was hit, in words and in a result.
 */
#pragma once

#include "session/result.h"

#define CORRAL_LIMIT(name) CORRAL__LIMIT__LIMIT_##name

struct corral_excess {
    Corral__Limit limit;
    bool fatal;      /* The execution has failed, whatever the target's own status. */
    uint32_t folder; /* Which private folder is full, from 1. */
};

void corral_excess_explain(const struct corral_plan *plan, Corral__Limit limit, uint32_t folder,
                           struct corral_error *ret_why);

/* A result that has an error already keeps that, and only names the limit. */
void corral_excess_record(const struct corral_plan *plan, struct corral_excess excess,
                          struct corral_result *result);
