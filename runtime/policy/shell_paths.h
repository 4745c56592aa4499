/*
 * Which path a word names, going by the text alone: links are not followed.
 */
#pragma once

#include <limits.h>

#include "policy/commands.h"
#include "policy/shell.h"

struct corral_shell_paths {
    const struct corral_command_terms *terms;
    const char **folders; /* Where each of the script's moves leads, or NULL if it is not known. */
};

/* Fails only for lack of memory. */
int corral_shell_paths_make(struct corral_arena *arena, const struct corral_command_terms *terms,
                            const struct corral_script *script,
                            struct corral_shell_paths *ret_paths) CORRAL_MUST_CHECK;

/* What follows a variable at the start of `text`, in any of its usual spellings, or NULL. */
const char *corral_shell_after_variable(const char *text, const char *name);

/* The canonical path, with any glob left in it. Returns false if it is not known. */
bool corral_shell_path(const struct corral_shell_paths *paths,
                       const struct corral_shell_move *moved, const struct corral_shell_word *word,
                       char ret_path[static PATH_MAX]);
