/*
 * Masks the secrets in a stream, however it is cut into writes. Each byte of one becomes "*", but
 * for line ends and escape sequences, so offsets and a screen's layout stay as they were. Text that
 * the detector cannot clear is masked whole (tests/unit/redactor_test.c).
 *
 * It guards against accidents. A writer that wants a secret out can encode it.
 */
#pragma once

#include "base/censor.h"
#include "secrets/detector.h"

_Static_assert(CORRAL_CENSOR_HELD_MAX >= 4 * CORRAL_MATCH_SIZE_MAX,
               "the longest match must fit, with escape sequences inside it");

/* Starts zeroed. */
struct corral_redactor {
    struct corral_buffer window; /* The stream, from where it is unsettled. */
    struct corral_buffer masked; /* The same, with the masks so far. */
    size_t released;             /* How much of that a pause has let go already. */
};

/* As `pass` in struct corral_censor. With no detector, all is masked. */
int corral_redactor_pass(struct corral_redactor *redactor, struct corral_detector *detector,
                         const void *data, size_t size, enum corral_sequel sequel,
                         struct corral_buffer *cleared) CORRAL_MUST_CHECK;
void corral_redactor_free(struct corral_redactor *redactor);
