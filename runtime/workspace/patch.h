/*
 * One change as part of a patch that `git apply` accepts.
 */
#pragma once

#include "workspace/changes.h"

/* What a patch cannot express, such as a folder or a pipe, adds nothing. */
int corral_patch_append(const struct corral_change *change, struct corral_buffer *patch,
                        struct corral_error *err) CORRAL_MUST_CHECK;
