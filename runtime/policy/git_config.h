/*
 * Reads git's configuration syntax, which .gitmodules has too. Pure, and follows no include.
 */
#pragma once

#include "base/arena.h"

/* Start with only `rest` set, to the text. The section and the key are in lower case. */
struct corral_git_config {
    const char *rest;
    const char *section, *subsection, *key, *value;
};

/* Moves to the next setting. False at the end, and where git would stop with an error. */
bool corral_git_config_next(struct corral_git_config *config, struct corral_arena *arena);

/* Whether the setting is that key of that section, whatever its subsection. */
bool corral_git_config_is(const struct corral_git_config *config, const char *section,
                          const char *key);

/* The value as it has to be written. */
const char *corral_git_config_quote(struct corral_arena *arena, const char *value);
