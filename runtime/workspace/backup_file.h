/*
 * One file of a hostile tree, found by its canonical path. No link is followed.
 */
#pragma once

#include "workspace/capture.h"
#include "workspace/pry.h"

/* Opens a name with O_PATH. Gives -ENOENT for one that could be reached only through a link. */
int corral_backup_find(const char *path, struct stat *ret_status) CORRAL_MUST_CHECK;

/* Makes a listing of the one file that corral_backup_find() found. The error does not name it. */
int corral_backup_capture(struct corral_capture *capture, int path_fd, const struct stat *status,
                          struct corral_buffer *listing, struct corral_error *err)
    CORRAL_MUST_CHECK;

#define CORRAL_AUTO_PRIED __attribute__((cleanup(corral_pried_close)))

/*
 * The names in a folder, or none for anything else. They can be reached until *pried is closed.
 * Returns a negative errno.
 */
int corral_backup_enter(const char *path, struct corral_pried *pried, struct corral_arena *arena,
                        struct corral_names *ret_names) CORRAL_MUST_CHECK;
