/*
 * What a target that may commit can do to each name in a git folder. Pure.
 *
 * It is a list of what is known to be data, so a name that a later git gives a meaning is refused.
 * Some of that data can name a program, or a place to write. Such a file is never written where it
 * stands: its content is checked, and a copy takes the name. (tests/integration/test_git_commit.py)
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* What a git folder is for. An ordinary repository's is both of the first two. */
enum corral_git_role {
    CORRAL_GIT_SHARED = 1 << 0, /* Objects and branches. */
    CORRAL_GIT_OWN = 1 << 1,    /* The state of one checkout. */
    CORRAL_GIT_LINKED = 1 << 2, /* That checkout is a linked worktree. */
    CORRAL_GIT_OPEN = 1 << 3,   /* It is shared, and the policy allows committing. */
};

struct corral_git_folder {
    unsigned roles;
    size_t hash_size;
    const char *checkout;
    bool is_module; /* A submodule whose configuration no target can have written. */
};

enum corral_git_act {
    CORRAL_GIT_WRITE = 1 << 0,   /* In place, or through a second name. */
    CORRAL_GIT_DRAFT = 1 << 1,   /* Opening to write, while the name is missing. */
    CORRAL_GIT_REPLACE = 1 << 2, /* Renaming onto it. */
    CORRAL_GIT_REMOVE = 1 << 3,
    CORRAL_GIT_MKDIR = 1 << 4,
    CORRAL_GIT_TOUCH = 1 << 5, /* Its mode, owner and times. */
    CORRAL_GIT_MOVE = 1 << 6,  /* Renaming it away. */

    /* It will be renamed to a name that matters, so it is only for whoever has made it. */
    CORRAL_GIT_LOCK = 1 << 7,
    /* Renaming it onto a file with the same content only removes it. */
    CORRAL_GIT_IDLE = 1 << 8,
};

enum corral_git_format {
    CORRAL_GIT_UNCHECKED,
    CORRAL_GIT_HEAD,
    CORRAL_GIT_REF,
    CORRAL_GIT_REF_LIST,
    CORRAL_GIT_INDEX,
    CORRAL_GIT_TODO,
    CORRAL_GIT_STRATEGY,
    CORRAL_GIT_PICK_OPTIONS,
    CORRAL_GIT_APPLY_OPTIONS,
};

struct corral_git_name {
    const char *pattern;
    unsigned roles, acts;
    enum corral_git_format format;
};

/* Begins the names of the broker's own files, which a target can only remove. */
#define CORRAL_GIT_SCRATCH ".corral-"

/* Takes a path relative to the folder. NULL if nothing may be done to it. */
const struct corral_git_name *corral_git_name_find(const struct corral_git_folder *folder,
                                                   const char *path);
