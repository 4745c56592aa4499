/*
 * A backup commit, read from its log. Nothing in the log is trusted.
 */
#pragma once

#include "workspace/backup_log.h"
#include "workspace/listing.h"

struct corral_saved {
    const char *path;                 /* Canonical. */
    const struct corral_entry *entry; /* NULL if the name did not exist. */
    size_t place;                     /* In the log. */
};

struct corral_commit {
    Corral__BackupCommit *head; /* Complete, but for its files. */
    struct corral_saved *names; /* In the order of corral_path_compare(). */
    size_t count;
};

/* Any text will do as the id, and the folder may be negative. An unknown id gives NOT_FOUND. */
int corral_commit_read(int backups_fd, const char *id, struct corral_arena *arena,
                       struct corral_commit *ret_commit, struct corral_error *err)
    CORRAL_MUST_CHECK;

/*
 * The run of names at and below a path, which is absolute or starts from the commit's workspace. It
 * is taken as it is spelled, and no link is followed.
 */
struct corral_commit corral_commit_within(const struct corral_commit *commit, const char *path);

/* From the commit's workspace, if it is in there. */
const char *corral_commit_spell(const struct corral_commit *commit, const char *path);
