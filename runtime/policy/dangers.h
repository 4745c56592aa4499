/*
 * What a command line does that is hard to take back. It is flagged, and never refused for that.
 */
#pragma once

#include "policy/shell_paths.h"

/* Adds each kind of danger to the decision once. */
void corral_dangers_note(struct corral_arena *arena, const struct corral_shell_paths *paths,
                         const struct corral_script *script, Corral__Decision *decision);
