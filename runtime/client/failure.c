/*
 * The public header cannot include the schema, so it repeats the kinds, and they are compared here.
 */
#include "client/failure.h"

#include <stdio.h>

#define SAME(kind) ((int)CORRAL_FAILURE_##kind == (int)CORRAL_ERROR_##kind)

_Static_assert(SAME(USAGE) && SAME(POLICY) && SAME(UNSUPPORTED) && SAME(SYSTEM) && SAME(UNPROVEN) &&
                   SAME(TIMEOUT) && SAME(LIMIT) && SAME(EXEC) && SAME(CANCELLED) &&
                   SAME(PROTOCOL) && SAME(STATE) && SAME(NOT_FOUND) && SAME(MISMATCH) &&
                   SAME(NOT_LIVE) && SAME(UNENFORCEABLE) && SAME(CONFLICT) && SAME(BUSY) &&
                   SAME(DAMAGED) && SAME(DENIED),
               "the public kinds are the schema's");
_Static_assert(sizeof(struct corral_failure) == 1320, "callers allocate it, so it cannot change");

int corral_failure_report(int result, const struct corral_error *err,
                          struct corral_failure *failure)
{
    if (result >= 0 || !failure)
        return result;

    Corral__Error record = corral_error_record(err);
    *failure = (struct corral_failure){.kind = (int)record.kind, .errnum = record.errnum};
    snprintf(failure->step, sizeof(failure->step), "%s", record.step);
    snprintf(failure->message, sizeof(failure->message), "%s", record.message);
    snprintf(failure->remedy, sizeof(failure->remedy), "%s", record.remedy);
    return result;
}

int corral_failure_check_flags(unsigned flags, unsigned known, struct corral_error *err)
{
    if (flags & ~known)
        return CORRAL_FAIL(err, UNSUPPORTED, ENOTSUP, "upgrade libcorral, or do without them",
                           "this version of libcorral does not know the flags %#x", flags & ~known);
    return 0;
}
