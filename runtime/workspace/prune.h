/*
 * Which records to keep. One that is unfinished is always kept, with all that it needs.
 */
#pragma once

#include "workspace/undo.h"

/*
 * Prunes to the store's own limits, if it is over them and nobody is using it. The caller must not
 * have it open. Whatever goes wrong is left for a request to prune to report.
 */
void corral_prune_if_due(const struct corral_undo *undo, const char *state);
