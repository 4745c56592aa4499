/*
 * The commands that no rule allows. Only what is known counts, so that ordinary work always passes
 * (floor/refuses_catastrophes and floor/lets_ordinary_work_pass in tests/unit/commands_test.c).
 */
#pragma once

#include "policy/shell_paths.h"

struct corral_catastrophe {
    const struct corral_shell_step *step; /* NULL if there is none. */
    const char *deed;                     /* Follows "it would". */
    const char *remedy;
};

struct corral_catastrophe corral_floor_check(const struct corral_shell_paths *paths,
                                             const struct corral_script *script);
