/*
 * One file of a hostile tree, found by its canonical path. No link is followed.
 */
#pragma once

#include "workspace/capture.h"

/* Opens a name with O_PATH. Gives -ENOENT for one that could be reached only through a link. */
int corral_backup_find(const char *path, struct stat *ret_status) CORRAL_MUST_CHECK;

/* Makes a listing of the one file that corral_backup_find() found. The error does not name it. */
int corral_backup_capture(struct corral_capture *capture, int path_fd, const struct stat *status,
                          struct corral_buffer *listing, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* A file that has been made readable for a moment. Zeroed, it is nothing. */
struct corral_ajar {
    mode_t mode; /* To put back. */
    int fd;
};

#define CORRAL_AUTO_AJAR __attribute__((cleanup(corral_ajar_shut), unused))

void corral_ajar_shut(struct corral_ajar *ajar);

/*
 * The names in a folder, or none for anything else. They can be reached until *ajar is shut.
 * Returns a negative errno.
 */
int corral_backup_enter(const char *path, struct corral_ajar *ajar, struct corral_arena *arena,
                        struct corral_names *ret_names) CORRAL_MUST_CHECK;
