/*
 * Whether a file that a target wants in a git folder is safe for the user's git to read. Pure, and
 * trusts nothing in the content. Each function returns what is wrong with it, or NULL.
 */
#pragma once

#include "base/arena.h"
#include "policy/git_names.h"

enum { CORRAL_GIT_LINKS_MAX = 4096 };

/* For every format but the index. A NUL must follow the text. */
const char *corral_git_text_fault(enum corral_git_format format, size_t hash_size, const char *text,
                                  size_t size);

/* The paths at which an index has submodules. `git status` runs git in each of them. */
struct corral_git_links {
    const char **items;
    size_t count;
};

const char *corral_git_index_fault(size_t hash_size, const void *data, size_t size,
                                   struct corral_arena *arena, struct corral_git_links *ret_links);
