/*
 * Paths as text. Nothing here touches a file system. Unless it says otherwise, a function takes
 * canonical paths: absolute, with no ".", "..", doubled slash or trailing slash.
 */
#pragma once

#include <stdbool.h>

#include "base/arena.h"

/* Whether any absolute path is spelled canonically, and is not the root. */
bool corral_path_is_tidy(const char *path);

/* Whether `path` is `folder` itself or lies below it. */
bool corral_path_within(const char *path, const char *folder);
/* Whether `path` lies below `folder`. */
bool corral_path_below(const char *path, const char *folder);

/* Orders paths so that everything below a folder comes straight after it. */
int corral_path_compare(const char *a, const char *b);
/* The same, with only the first `length` bytes of `a`. */
int corral_path_compare_prefix(const char *a, size_t length, const char *b);

/* The length of the parent of the path that is the first `length` bytes: 1 for "/", then 0. */
size_t corral_path_parent_length(const char *path, size_t length);

/* The last component. Safe between clone and exec. */
const char *corral_path_base(const char *path);
char *corral_path_parent(struct corral_arena *arena, const char *path);
/* Into a buffer that could hold the path. The root's parent is empty. */
void corral_path_copy_parent(const char *path, char *ret_parent);

/* `name` as seen from `folder`. It may be any path, and an absolute one stands alone. */
char *corral_path_join(struct corral_arena *arena, const char *folder, const char *name);
