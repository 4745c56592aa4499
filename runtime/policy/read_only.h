/*
 * Whether a command only reads, so that a host need not ask about it. In doubt, it does not.
 */
#pragma once

#include "policy/shell.h"

/* NULL if it only reads, and otherwise why not, as a clause. git counts only if it is `confined`.
 */
const char *corral_read_only_objection(struct corral_arena *arena,
                                       const struct corral_script *script, bool confined);
