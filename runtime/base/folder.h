/*
 * Making folders on the host.
 */
#pragma once

#include "base/arena.h"

/* mkdir -p for an absolute path, with mode 0700. Returns a negative errno on failure. */
int corral_make_folders(struct corral_arena *arena, const char *path) CORRAL_MUST_CHECK;
