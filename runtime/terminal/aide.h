/*
 * The process that keeps one terminal's screen. It reads whatever a hostile target prints, so it is
 * a program of its own: a fresh image of Corral with no environment, three descriptors, a filter
 * that leaves it little but reading and writing them, and a cap on its memory.
 *
 * It obeys the orders of aide.proto, which the server has checked against the stated limits. The
 * server in turn trusts none of its replies (terminal/screen_link.h).
 */
#pragma once

#include "base/censor.h"
#include "corral/aide.pb-c.h"
#include "terminal/aide_fds.h"

/* Corral is an aide when it is run with this as its only argument. */
#define CORRAL_AIDE_VERB "--keep-screen"

/* Makes the censor if it is NULL, and replaces what it masks. It fails only for want of memory. */
typedef int corral_censor_briefer(struct corral_censor **censor, const Corral__Masking *terms);

/* Confines this process and serves. It exits without serving if it cannot be confined. */
_Noreturn void corral_aide_main(corral_censor_briefer *brief);
