/*
 * srt's patterns as Corral's globs, which have no sets in brackets and no `**` inside a name.
 */
#pragma once

#include "base/arena.h"

enum { CORRAL_SRT_GLOBS_MAX = 256 };

struct corral_srt_globs {
    char **items;
    size_t count;
};

/* Adds globs that together match what the pattern does. False if no 256 can; some may be added. */
bool corral_srt_spell_out(struct corral_arena *arena, const char *pattern,
                          struct corral_srt_globs *globs);
