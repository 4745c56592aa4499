/*
 * Writing a backup commit: for each name, what it held when the commit first heard of it.
 *
 *   backup_file.h   one file, by its path     backup_commit.h   reading a commit back
 *   backup_log.h    a commit on disk          backups.h         listing and restoring them
 *
 * The tree is hostile, and no link in it is followed. The store is open only during a save, so a
 * commit can stay open for days without keeping prune out.
 */
#pragma once

#include <pthread.h>

#include "base/digest.h"
#include "base/owner.h"
#include "base/progress.h"
#include "workspace/backup_log.h"

#define CORRAL_BACKUP_FILE_BYTES_DEFAULT (1ULL << 30)
#define CORRAL_BACKUP_COMMIT_BYTES_DEFAULT (8ULL << 30)

/* What the commits of one sandbox share. All of it is borrowed, and the paths are canonical. */
struct corral_backup_terms {
    const struct corral_self *self;
    const char *state, *workspace, *session;
    uint64_t max_file_bytes, max_commit_bytes;
    char **excluded;
    size_t n_excluded;
};

/* Nothing is on disk until something has been saved. It must not move. */
struct corral_backup {
    const struct corral_backup_terms *terms;
    struct corral_id id;
    Corral__BackupCommit head; /* Its counts are kept up to date. */
    struct corral_backup_log log;
    uint64_t n_saves;

    pthread_mutex_t lock;
    void *saved; /* A search tree of paths, under the lock. */
};

/* What to save. */
struct corral_backup_order {
    const char *const *paths;
    size_t n_paths;
    bool whole; /* Also all that is below them. */
    /* Where the one path is about to be moved. Each name that it will take there is saved too. */
    const char *destination;
};

void corral_backup_init(struct corral_backup *backup, const struct corral_backup_terms *terms,
                        struct corral_id id, Corral__BackupMaker maker);

/* Whether there is nothing to do for that name. Any thread may ask, even during a save. */
bool corral_backup_covers(struct corral_backup *backup, const char *path);

/* It is on the disk when this returns. After a failure a part may have been saved. */
int corral_backup_save(struct corral_backup *backup, const struct corral_backup_order *order,
                       struct corral_progress *progress, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* Lets go of the commit even if it fails, when only the label is lost. Returns a negative errno. */
int corral_backup_close(struct corral_backup *backup, const char *label);
