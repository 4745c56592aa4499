/*
 * A restore touches only names that the commit has, and so never removes a folder that holds
 * anything else.
 *
 *   choose, examine   find the names that differ, and check their content in the store
 *   save              what they hold now goes into a new commit
 *   remove            those that did not exist, the deepest first
 *   put back          each is built beside its place, synced, and renamed into it
 *   finish folders    their modes and times come last, since their children would spoil them
 *
 * After a crash the new commit is whole, and restoring again finishes the work.
 */
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/message.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/backup.h"
#include "workspace/backup_commit.h"
#include "workspace/backup_file.h"
#include "workspace/backups.h"
#include "workspace/changes.h"
#include "workspace/rebuild.h"

#define STATUS(name) CORRAL__RESTORE_STATUS__RESTORE_STATUS_##name

/* How one name of the commit is getting on. */
struct chore {
    bool chosen, due;
    Corral__RestoreStatus status;
    mode_t shut_mode; /* Of a folder that we have opened up, or else 0. */
    uint64_t mark;    /* Of what was there when it was examined. */
};

struct restoring {
    struct corral_undo *undo;
    struct corral_store store;
    struct corral_capture capture;
    struct corral_arena arena, chores_arena;
    struct corral_commit commit;
    struct chore *chores; /* One for each of its names. */

    struct corral_backup replaced;
    Corral__BackupRestore answer;
    size_t answer_size;
};

static void report(struct restoring *restoring, const char *path, Corral__RestoreStatus status,
                   const struct corral_error *why)
{
    struct corral_arena *arena = restoring->undo->arena;
    Corral__BackupRestore *answer = &restoring->answer;
    Corral__RestoredFile *file = NULL;

    answer->failures += status == STATUS(FAILED) || status == STATUS(NOT_IN_COMMIT);
    if (answer->n_files == CORRAL_CHANGES_MAX ||
        restoring->answer_size >= CORRAL_CHANGES_SIZE_MAX ||
        !(file = corral_schema_new(arena, &corral__restored_file__descriptor))) {
        answer->omitted++;
        return;
    }

    corral_path_record(arena, path, &file->path, &file->path_base64);
    file->status = status;
    if (why) {
        Corral__Error record = corral_error_record(why);

        file->error = corral_message_copy(arena, &record.base);
    }
    restoring->answer_size += corral__restored_file__get_packed_size(file);
    CORRAL_APPEND(arena, answer->files, answer->n_files, file);
}

static void give_up(struct restoring *restoring, size_t i, const struct corral_error *why)
{
    restoring->chores[i].due = false;
    restoring->chores[i].status = STATUS(FAILED);
    report(restoring, corral_commit_spell(&restoring->commit, restoring->commit.names[i].path),
           STATUS(FAILED), why);
}

static bool is_folder_now(const char *path)
{
    struct stat status;
    CORRAL_AUTO_CLOSE int fd = corral_backup_find(path, &status);

    return fd >= 0 && S_ISDIR(status.st_mode);
}

/* A file from a folder that has gone brings the folder back with it. */
static void choose_folders_above(struct restoring *restoring, const char *path)
{
    char parent[PATH_MAX];

    for (corral_path_copy_parent(path, parent); *parent && !is_folder_now(parent);
         parent[corral_path_parent_length(parent, strlen(parent))] = '\0') {
        const struct corral_saved *saved = corral_commit_within(&restoring->commit, parent).names;

        if (saved && corral_text_is(saved->path, parent) && corral_entry_is_folder(saved->entry))
            restoring->chores[saved - restoring->commit.names].chosen = true;
    }
}

static int choose(struct restoring *restoring, const Corral__RestoreBackup *request)
{
    const struct corral_commit *commit = &restoring->commit;

    for (size_t i = 0; i < commit->count; i++)
        restoring->chores[i].chosen = request->n_paths == 0;

    CORRAL_EACH_IN (given, request->paths, request->n_paths) {
        char path[PATH_MAX] = "";

        if (given->len == 0 || given->len >= PATH_MAX || memchr(given->data, 0, given->len))
            return CORRAL_FAIL(restoring->undo->err, USAGE, EINVAL,
                               "name a file or folder, or give no path to restore them all",
                               "a path is empty, too long, or holds a NUL");
        memcpy(path, given->data, given->len);

        struct corral_commit part = corral_commit_within(commit, path);
        if (part.count == 0)
            report(restoring, path, STATUS(NOT_IN_COMMIT), NULL);
        else if (part.names->entry)
            choose_folders_above(restoring, part.names->path);
        CORRAL_EACH_IN (saved, part.names, part.count)
            restoring->chores[saved - commit->names].chosen = true;
    }
    return 0;
}

/* Not the time of the last status change, which we move ourselves by removing another link. */
static uint64_t mark_of(const struct stat *status)
{
    uint64_t parts[] = {status->st_ino, (uint64_t)status->st_size, (uint64_t)status->st_mtim.tv_sec,
                        (uint64_t)status->st_mtim.tv_nsec};

    return corral_hash_short(parts, S_ISDIR(status->st_mode) ? sizeof(*parts) : sizeof(parts));
}

static bool is_as_saved(struct restoring *restoring, int fd, const struct stat *status,
                        const struct corral_entry *saved)
{
    CORRAL_AUTO_BUFFER struct corral_buffer listing = {0};
    struct corral_error ignored;

    if (!saved || saved->mode != status->st_mode ||
        (!S_ISDIR(saved->mode) &&
         (saved->mtime != status->st_mtim.tv_sec || saved->mtime_ns != status->st_mtim.tv_nsec)))
        return false;
    return corral_backup_capture(&restoring->capture, fd, status, &listing, &ignored) == 0 &&
           corral_entry_alike(saved, corral_listing_next(&listing, NULL));
}

/* Nothing in it could be looked at or put back. It is saved first, with the mode that it has. */
static int open_up(struct restoring *restoring, size_t i, int fd, const struct stat *status)
{
    struct corral_backup_order order = {&restoring->commit.names[i].path, 1};
    struct corral_undo *undo = restoring->undo;

    if (corral_backup_save(&restoring->replaced, &order, undo->progress, undo->err) < 0)
        return corral_error_code(undo->err);
    if (corral_fd_chmod(fd, status->st_mode | S_IRWXU) == 0)
        restoring->chores[i].shut_mode = status->st_mode;
    return 0;
}

static int examine(struct restoring *restoring, size_t i)
{
    const struct corral_saved *saved = &restoring->commit.names[i];
    struct chore *chore = &restoring->chores[i];
    struct corral_error *err = restoring->undo->err;
    struct stat status;
    CORRAL_AUTO_CLOSE int fd = corral_backup_find(saved->path, &status);

    if (restoring->undo->progress->cancelled)
        return CORRAL_FAIL(err, CANCELLED, ECANCELED, NULL, "the restore was cancelled");
    restoring->undo->progress->files++;
    if (fd < 0 && fd != -ENOENT) {
        struct corral_error why;

        corral_error_fill_system(&why, -fd, "cannot look at it");
        give_up(restoring, i, &why);
        return 0;
    }

    chore->mark = fd < 0 ? 0 : mark_of(&status);
    chore->due = fd < 0 ? saved->entry != NULL : !is_as_saved(restoring, fd, &status, saved->entry);
    chore->status = !chore->due    ? STATUS(UNCHANGED)
                    : saved->entry ? STATUS(RESTORED)
                                   : STATUS(REMOVED);

    if (chore->due && corral_entry_has_content(saved->entry) &&
        corral_object_read(&restoring->capture.codec, &saved->entry->content, NULL, NULL, err) <
            0) {
        corral_error_locate(err, "cannot restore %.400s", saved->path);
        return corral_error_code(err);
    }
    return chore->due && fd >= 0 && S_ISDIR(status.st_mode) && ~status.st_mode & S_IRWXU
               ? open_up(restoring, i, fd, &status)
               : 0;
}

static int examine_and_save(struct restoring *restoring)
{
    struct corral_undo *undo = restoring->undo;
    const char **paths = NULL;
    size_t count = 0;

    corral_progress_enter(undo->progress, "verify");
    for (size_t i = 0; i < restoring->commit.count; i++) {
        if (restoring->chores[i].chosen && examine(restoring, i) < 0)
            return corral_error_code(undo->err);
        if (restoring->chores[i].due)
            CORRAL_APPEND(&restoring->chores_arena, paths, count, restoring->commit.names[i].path);
    }

    corral_progress_enter(undo->progress, "checkpoint");
    return corral_arena_check(&restoring->chores_arena, undo->err)
               ?: corral_backup_save(&restoring->replaced,
                                     &(struct corral_backup_order){paths, count}, undo->progress,
                                     undo->err);
}

/* The folder that holds the path. With an owner to give them, those that are missing are made. */
static int open_parent(const char *path, const struct corral_entry *owner)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    const char *parent = corral_path_parent(&arena, path);
    int fd = arena.failed
                 ? -ENOMEM
                 : corral_fd_open(AT_FDCWD, parent, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);

    if (fd != -ENOENT || !owner)
        return fd;

    CORRAL_AUTO_CLOSE int above_fd = open_parent(parent, owner);
    const char *name = corral_path_base(parent);
    if (above_fd < 0 || mkdirat(above_fd, name, 0777) < 0 || fsync(above_fd) < 0)
        return above_fd < 0 ? above_fd : corral_check(-1);
    (void)!fchownat(above_fd, name, owner->uid, owner->gid, AT_SYMLINK_NOFOLLOW);
    return corral_fd_open(above_fd, name, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
}

static int cannot(const char *verb, int code, struct corral_error *err)
{
    if (code == -ENOTEMPTY)
        return CORRAL_FAIL(err, CONFLICT, ENOTEMPTY, "move them away, and restore again",
                           "the folder holds names that this restore does not cover");
    if (code == -ELOOP || code == -ENOTDIR)
        return CORRAL_FAIL(err, CONFLICT, -code, "move that away, and restore again",
                           "a folder on the way to it is now a link or a file");
    return CORRAL_FAIL_SYSTEM(err, -code, "cannot %s it", verb);
}

/* Returns the type of what is there, or 0. Only what has been saved may be replaced. */
static int check_unchanged(int dir_fd, const char *name, const struct chore *chore,
                           struct corral_error *err)
{
    struct stat status;

    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : cannot("look at", -errno, err);
    if (mark_of(&status) != chore->mark)
        return CORRAL_FAIL(err, CONFLICT, ESTALE, "restore again when nothing is writing there",
                           "it changed during the restore");
    return (int)(status.st_mode & S_IFMT);
}

/* Takes away what is at the name, and with `staged` puts that in its place. */
static int swap(int dir_fd, const char *name, const char *staged, bool stages_folder,
                const struct chore *chore, struct corral_error *err)
{
    int type = check_unchanged(dir_fd, name, chore, err), r = 0;

    if (type < 0)
        return type;
    /* A rename cannot put a folder over a file, nor a file over a folder. */
    if (type && (!staged || stages_folder || type == S_IFDIR))
        r = corral_check(unlinkat(dir_fd, name, type == S_IFDIR ? AT_REMOVEDIR : 0));
    if (r == 0 && staged)
        r = corral_check(renameat(dir_fd, staged, dir_fd, name));
    if (r == 0)
        r = corral_check(fsync(dir_fd));
    return r < 0 ? cannot(staged ? "replace" : "remove", r, err) : 0;
}

static int remove_name(const char *path, const struct chore *chore, struct corral_error *err)
{
    CORRAL_AUTO_CLOSE int dir_fd = open_parent(path, NULL);

    return dir_fd < 0 ? cannot("reach", dir_fd, err)
                      : swap(dir_fd, corral_path_base(path), NULL, false, chore, err);
}

static int stage(struct restoring *restoring, const struct corral_entry *entry, int dir_fd,
                 const char *staged, struct corral_error *err)
{
    CORRAL_AUTO_CLOSE int fd =
        corral_rebuild(&restoring->capture.codec, entry, dir_fd, staged, err);

    if (fd < 0 || S_ISDIR(entry->mode))
        return CORRAL_MIN(fd, 0);
    if (corral_rebuild_metadata(fd, entry, err) < 0)
        return corral_error_code(err);
    return S_ISREG(entry->mode) && fsync(fd) < 0 ? cannot("write", -errno, err) : 0;
}

static int put_back(struct restoring *restoring, size_t i, struct corral_error *err)
{
    const struct corral_saved *saved = &restoring->commit.names[i];
    bool folder = corral_entry_is_folder(saved->entry);
    char staged[NAME_MAX];

    if (folder && is_folder_now(saved->path))
        return 0;

    CORRAL_AUTO_CLOSE int dir_fd = open_parent(saved->path, saved->entry);
    if (dir_fd < 0)
        return cannot("reach", dir_fd, err);

    snprintf(staged, sizeof(staged), ".corral-restore-%s", restoring->replaced.id.text);
    int r = stage(restoring, saved->entry, dir_fd, staged, err);
    if (r == 0)
        r = swap(dir_fd, corral_path_base(saved->path), staged, folder, &restoring->chores[i], err);
    if (r < 0)
        unlinkat(dir_fd, staged, folder ? AT_REMOVEDIR : 0);
    return r;
}

static void change_names(struct restoring *restoring)
{
    const struct corral_saved *names = restoring->commit.names;
    struct chore *chores = restoring->chores;
    struct corral_error why;

    corral_progress_enter(restoring->undo->progress, "restore");
    for (size_t i = restoring->commit.count; i-- > 0;)
        if (chores[i].due && !names[i].entry && remove_name(names[i].path, &chores[i], &why) < 0)
            give_up(restoring, i, &why);
    for (size_t i = 0; i < restoring->commit.count; i++) {
        if (chores[i].due && names[i].entry && put_back(restoring, i, &why) < 0)
            give_up(restoring, i, &why);
        restoring->undo->progress->files += chores[i].due;
    }
}

/* A folder that was opened up and has not been restored is shut again. */
static void finish_folders(struct restoring *restoring, bool restored)
{
    for (size_t i = restoring->commit.count; i-- > 0;) {
        const struct corral_saved *saved = &restoring->commit.names[i];
        const struct chore *chore = &restoring->chores[i];
        bool is_due = restored && chore->due && corral_entry_is_folder(saved->entry);
        struct corral_error why;
        struct stat status;
        CORRAL_AUTO_CLOSE int fd =
            is_due || chore->shut_mode ? corral_backup_find(saved->path, &status) : -1;

        if (!is_due && fd >= 0 && S_ISDIR(status.st_mode))
            corral_fd_chmod(fd, chore->shut_mode);
        if (is_due && (fd < 0 ? cannot("reach", fd, &why)
                              : corral_rebuild_metadata(fd, saved->entry, &why)) < 0)
            give_up(restoring, i, &why);
    }
}

static int restore(struct restoring *restoring)
{
    const struct corral_commit *commit = &restoring->commit;
    struct corral_undo *undo = restoring->undo;
    struct corral_backup_terms terms = {undo->self, undo->state, commit->head->workspace,
                                        "",         UINT64_MAX,  UINT64_MAX};
    char label[sizeof("before restoring ") + sizeof(struct corral_id)];
    struct corral_id id;

    if (corral_id_new(&id, undo->err) < 0)
        return corral_error_code(undo->err);
    corral_backup_init(&restoring->replaced, &terms, id,
                       CORRAL__BACKUP_MAKER__BACKUP_MAKER_RESTORE);

    int r = examine_and_save(restoring);
    snprintf(label, sizeof(label), "before restoring %s", commit->head->id);
    corral_backup_close(&restoring->replaced, label);
    if (restoring->replaced.head.count)
        restoring->answer.saved_in = corral_arena_strdup(undo->arena, id.text);

    if (r == 0)
        change_names(restoring);
    finish_folders(restoring, r == 0);
    for (size_t i = 0; r == 0 && i < commit->count; i++)
        if (restoring->chores[i].chosen && restoring->chores[i].status != STATUS(FAILED))
            report(restoring, corral_commit_spell(commit, commit->names[i].path),
                   restoring->chores[i].status, NULL);
    return r;
}

static int load(struct restoring *restoring, const char *id)
{
    struct corral_undo *undo = restoring->undo;

    if (corral_store_open(&restoring->store, undo->state, CORRAL_STORE_SHARED, undo->err) < 0)
        return corral_error_code(undo->err);
    /* Comparing a link adds its target to a draft, which is never published. */
    restoring->store.uncapped = true;

    CORRAL_AUTO_CLOSE int fd =
        corral_store_folder(&restoring->store, CORRAL_BACKUPS_FOLDER, undo->err);
    if (fd < 0 ||
        corral_commit_read(fd, id, &restoring->arena, &restoring->commit, undo->err) < 0 ||
        corral_store_refresh(&restoring->store, undo->err) < 0)
        return corral_error_code(undo->err);

    restoring->chores =
        corral_arena_alloc(&restoring->chores_arena, restoring->commit.count, sizeof(struct chore));
    return corral_arena_check(&restoring->chores_arena, undo->err);
}

int corral_backups_restore(struct corral_undo *undo, const Corral__RestoreBackup *request,
                           Corral__BackupRestore **ret_restore)
{
    struct restoring restoring = {undo,
                                  CORRAL_STORE_NONE,
                                  {{&restoring.store}, undo->progress, .outline = true},
                                  .answer = CORRAL__BACKUP_RESTORE__INIT};
    Corral__BackupRestore *answer = corral_arena_alloc(undo->arena, 1, sizeof(*answer));

    if (!answer)
        return CORRAL_FAIL_MEMORY(undo->err);
    if (request->n_paths > CORRAL_RESTORE_PATHS_MAX)
        return CORRAL_FAIL(undo->err, LIMIT, E2BIG, "name the folders that hold them",
                           "%zu paths are more than the limit of %d", request->n_paths,
                           CORRAL_RESTORE_PATHS_MAX);

    int r = load(&restoring, request->id) ?: choose(&restoring, request) ?: restore(&restoring);
    corral_capture_free(&restoring.capture);
    corral_store_close(&restoring.store);
    corral_arena_free(&restoring.arena);
    corral_arena_free(&restoring.chores_arena);
    if (r < 0 || (r = corral_arena_check(undo->arena, undo->err)) < 0)
        return r;
    *answer = restoring.answer;
    *ret_restore = answer;
    return 0;
}
