/*
 * The description of a failure, for programs (kind, errno, step) and people (message, remedy).
 *
 * The struct has a fixed size and holds no pointers, so reporting a failure cannot itself run out
 * of memory and there is nothing to free. Format strings are trusted; their arguments are not, so
 * whoever displays a message escapes it. Uses stdio: not for use between clone and exec.
 */
#pragma once

#include <errno.h>

#include "base/macro.h"
#include "base/step.h"
#include "corral/records.pb-c.h"

/* Short names for the schema's ErrorKind, which says what each one means. */
enum corral_error_kind {
    CORRAL_ERROR_NONE = CORRAL__ERROR_KIND__ERROR_KIND_UNSPECIFIED,
    CORRAL_ERROR_USAGE = CORRAL__ERROR_KIND__ERROR_KIND_USAGE,
    CORRAL_ERROR_POLICY = CORRAL__ERROR_KIND__ERROR_KIND_POLICY,
    CORRAL_ERROR_UNSUPPORTED = CORRAL__ERROR_KIND__ERROR_KIND_UNSUPPORTED,
    CORRAL_ERROR_SYSTEM = CORRAL__ERROR_KIND__ERROR_KIND_SYSTEM,
    CORRAL_ERROR_UNPROVEN = CORRAL__ERROR_KIND__ERROR_KIND_UNPROVEN,
    CORRAL_ERROR_TIMEOUT = CORRAL__ERROR_KIND__ERROR_KIND_TIMEOUT,
    CORRAL_ERROR_LIMIT = CORRAL__ERROR_KIND__ERROR_KIND_LIMIT,
    CORRAL_ERROR_EXEC = CORRAL__ERROR_KIND__ERROR_KIND_EXEC,
    CORRAL_ERROR_CANCELLED = CORRAL__ERROR_KIND__ERROR_KIND_CANCELLED,
    CORRAL_ERROR_PROTOCOL = CORRAL__ERROR_KIND__ERROR_KIND_PROTOCOL,
    CORRAL_ERROR_STATE = CORRAL__ERROR_KIND__ERROR_KIND_STATE,
    CORRAL_ERROR_NOT_FOUND = CORRAL__ERROR_KIND__ERROR_KIND_NOT_FOUND,
    CORRAL_ERROR_MISMATCH = CORRAL__ERROR_KIND__ERROR_KIND_MISMATCH,
    CORRAL_ERROR_NOT_LIVE = CORRAL__ERROR_KIND__ERROR_KIND_NOT_LIVE,
    CORRAL_ERROR_UNENFORCEABLE = CORRAL__ERROR_KIND__ERROR_KIND_UNENFORCEABLE,
    CORRAL_ERROR_CONFLICT = CORRAL__ERROR_KIND__ERROR_KIND_CONFLICT,
    CORRAL_ERROR_BUSY = CORRAL__ERROR_KIND__ERROR_KIND_BUSY,
    CORRAL_ERROR_DAMAGED = CORRAL__ERROR_KIND__ERROR_KIND_DAMAGED,
    CORRAL_ERROR_DENIED = CORRAL__ERROR_KIND__ERROR_KIND_DENIED,
};

struct corral_error {
    enum corral_error_kind kind;
    int errnum; /* Positive; the failing function returns its negation. */
    enum corral_step step;
    char message[768];
    char remedy[512]; /* Empty when there is no useful advice. */
};

CORRAL_RARE void corral_error_fill(struct corral_error *err, enum corral_error_kind kind,
                                   int errnum, const char *remedy, const char *format, ...)
    CORRAL_PRINTF(5, 6);
CORRAL_RARE void corral_error_fill_system(struct corral_error *err, int errnum, const char *format,
                                          ...) CORRAL_PRINTF(3, 4);

/* A lost errno must not turn a failed isolation step into a success, so this is always < 0. */
static inline int corral_error_code(const struct corral_error *err)
{
    int code = -err->errnum;

    return code < 0 ? code : -EIO;
}

/*
 * Fills *err and yields -errnum, so a failure is one return statement. The remedy may be NULL,
 * long text is cut short, and no argument may point into *err.
 */
#define CORRAL_FAIL(err, kind, errnum, remedy, ...)                            \
    (corral_error_fill(err, CORRAL_ERROR_##kind, errnum, remedy, __VA_ARGS__), \
     corral_error_code(err))

/* The same for a failed system call: adds the errno's text and the usual remedy for it. */
#define CORRAL_FAIL_SYSTEM(err, errnum, ...) \
    (corral_error_fill_system(err, errnum, __VA_ARGS__), corral_error_code(err))

#define CORRAL_FAIL_MEMORY(err) CORRAL_FAIL_SYSTEM(err, ENOMEM, "out of memory")

/* Replaces the remedy with one that needs formatting. */
void corral_error_advise(struct corral_error *err, const char *format, ...) CORRAL_PRINTF(2, 3);
/* Adds to the remedy, after a semicolon if there is one already. */
void corral_error_advise_more(struct corral_error *err, const char *format, ...)
    CORRAL_PRINTF(2, 3);

/* Puts "PLACE: " before the message. */
void corral_error_locate(struct corral_error *err, const char *format, ...) CORRAL_PRINTF(2, 3);

/* Fills *err from a peer's record, and returns its code. */
int corral_error_adopt(struct corral_error *err, const Corral__Error *record);

/* The error as a record, whose strings point into *err. */
Corral__Error corral_error_record(const struct corral_error *err);
