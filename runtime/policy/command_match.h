/*
 * Whether a step is the command that a prefix describes.
 */
#pragma once

#include "policy/shell.h"

enum corral_match {
    CORRAL_MATCH_NO,
    CORRAL_MATCH_MAYBE, /* It depends on what a word expands to. */
    CORRAL_MATCH_YES,
};

/* Both take the prefix's arguments, for a step that is known to run the prefix's program. */

/* Word for word. */
bool corral_match_strictly(const struct corral_shell_step *step, char *const *arguments,
                           size_t count);

/* The options anywhere and however they are spelled, and the operands first among operands. */
enum corral_match corral_match_loosely(const struct corral_shell_step *step, char *const *arguments,
                                       size_t count);

/* Whether it is known to have an option such as "-r" or "--force", in any spelling. */
bool corral_match_option(const struct corral_shell_step *step, const char *option);
