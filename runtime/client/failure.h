/*
 * The library's edge, where the runtime's own error, which may change, becomes the public one.
 */
#pragma once

#include <corral.h>

#include "base/error.h"

/* Returns `result`. If that is negative, first copies *err to *failure, which may be NULL. */
int corral_failure_report(int result, const struct corral_error *err,
                          struct corral_failure *failure);

/* A flag from a later version must not be dropped in silence. */
int corral_failure_check_flags(unsigned flags, unsigned known, struct corral_error *err)
    CORRAL_MUST_CHECK;
