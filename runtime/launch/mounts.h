/*
 * Making and placing mounts by descriptor. Each function returns a negative errno on failure, and
 * is safe between clone and exec.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/mount.h>

#include "base/macro.h"
#include "launch/blueprint.h"

/* The MOUNT_ATTR_ flags that an entry's mount must have. */
uint64_t corral_mount_attributes(const struct corral_tree_entry *entry);

/*
 * Detached mounts of new file systems. `options` is NULL, or pairs of key and value, then NULL. A
 * flag has the value "".
 */
int corral_mount_new(const char *type, const char *const *options, uint64_t attributes)
    CORRAL_MUST_CHECK;
int corral_mount_tmpfs(mode_t mode, const char *const *options) CORRAL_MUST_CHECK;
int corral_mount_proc(void) CORRAL_MUST_CHECK;
int corral_mount_devpts(void) CORRAL_MUST_CHECK;

/* A detached copy of the tree at `path`, with the attributes added throughout. */
int corral_mount_copy(int dir_fd, const char *path, uint64_t attributes) CORRAL_MUST_CHECK;

/* A detached mask for something of that type, from the scaffold of the sandbox at `root_fd`. */
int corral_mount_mask(int root_fd, mode_t mode) CORRAL_MUST_CHECK;

int corral_mount_restrict(int mount_fd, uint64_t attributes, bool recursive) CORRAL_MUST_CHECK;

/* Mounts on `name` in `dir_fd`, or on `dir_fd` itself if the name is "". Follows no link. */
int corral_mount_attach(int mount_fd, int dir_fd, const char *name) CORRAL_MUST_CHECK;

/* Opens an absolute path below `root_fd` as O_PATH. A link is opened only as the last part. */
int corral_mount_point(int root_fd, const char *path) CORRAL_MUST_CHECK;

/* Makes that mount the root, and lets go of the old one. */
int corral_mount_pivot(int root_fd) CORRAL_MUST_CHECK;
