/*
 * One change as part of a patch that `git apply` accepts.
 */
#pragma once

#include "workspace/changes.h"

/* For one file: its size, and that of its part of the patch, which with a page must fit a frame. */
enum { CORRAL_PATCH_FILE_MAX = 16 << 20, CORRAL_PATCH_PART_MAX = 4 << 20 };

/*
 * What a patch cannot express adds nothing: a folder, a pipe, or whatever is in or is named ".git".
 * A file over a limit gets the line "Binary files ... differ", which `git apply` refuses by name.
 * A censor, which may be NULL, gets each file whole, so that a hunk cannot cut a secret in two.
 */
int corral_patch_append(const struct corral_change *change, struct corral_censor *censor,
                        struct corral_buffer *patch, struct corral_error *err) CORRAL_MUST_CHECK;
