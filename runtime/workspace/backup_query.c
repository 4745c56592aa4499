/*
 * Listing commits and their files. A log only grows, so reading one needs no lock.
 */
#include <stdlib.h>

#include "base/message.h"
#include "base/text.h"
#include "workspace/backup_commit.h"
#include "workspace/backups.h"
#include "workspace/changes.h"
#include "workspace/shelf.h"

static bool is_wanted(const struct corral_shelf *shelf, const struct corral_commit *commit,
                      const Corral__ListBackups *request)
{
    return corral_shelf_selects(shelf, commit->head->workspace) &&
           (!*request->session || corral_text_is(commit->head->session, request->session)) &&
           (!*request->path || corral_commit_within(commit, request->path).count > 0);
}

static void add_commit(const struct corral_shelf *shelf, const char *id,
                       const Corral__ListBackups *request, Corral__BackupList *list)
{
    CORRAL_AUTO_ARENA struct corral_arena scratch = {0};
    struct corral_undo *undo = shelf->undo;
    struct corral_commit commit;
    int r = corral_commit_read(shelf->fd, id, &scratch, &commit, undo->err);

    if (r == 0 && is_wanted(shelf, &commit, request))
        CORRAL_APPEND(undo->arena, list->commits, list->n_commits,
                      corral_message_copy(undo->arena, &commit.head->base));
    else if (r < 0 && r != -ENOENT && list->n_unreadable < CORRAL_LISTED_MAX)
        CORRAL_APPEND(undo->arena, list->unreadable, list->n_unreadable, corral_undo_failure(undo));
}

static int compare_times(const void *left, const void *right)
{
    const Corral__BackupCommit *a = *(void *const *)left, *b = *(void *const *)right;

    return (a->time_us > b->time_us) - (a->time_us < b->time_us);
}

int corral_backups_list(struct corral_undo *undo, const Corral__ListBackups *request,
                        Corral__BackupList **ret_list)
{
    CORRAL_AUTO_SHELF struct corral_shelf shelf = CORRAL_SHELF_NONE;
    Corral__BackupList *list = corral_schema_new(undo->arena, &corral__backup_list__descriptor);
    int r = list ? corral_shelf_open(&shelf, undo, CORRAL_BACKUPS_FOLDER, request->workspace)
                 : CORRAL_FAIL_MEMORY(undo->err);

    if (r < 0)
        return r;
    CORRAL_EACH_IN (id, shelf.ids.items, shelf.ids.count)
        add_commit(&shelf, *id, request, list);
    if ((r = corral_arena_check(undo->arena, undo->err)) < 0)
        return r;

    if (list->n_commits > 1)
        qsort(list->commits, list->n_commits, sizeof(void *), compare_times);
    if (list->n_commits > CORRAL_LISTED_MAX) {
        list->commits += list->n_commits - CORRAL_LISTED_MAX;
        list->n_commits = CORRAL_LISTED_MAX;
    }
    *ret_list = list;
    return 0;
}

static void add_files(struct corral_arena *arena, const struct corral_commit *commit, uint64_t skip,
                      Corral__BackupCommit *answer)
{
    size_t next = CORRAL_MIN(skip, commit->count), size = 0;
    Corral__BackedUpFile *file;

    for (; next < commit->count && answer->n_files < CORRAL_CHANGES_MAX &&
           size < CORRAL_CHANGES_SIZE_MAX &&
           (file = corral_schema_new(arena, &corral__backed_up_file__descriptor));
         next++) {
        corral_path_record(arena, corral_commit_spell(commit, commit->names[next].path),
                           &file->path, &file->path_base64);
        file->before = corral_version_record(arena, commit->names[next].entry);
        size += corral__backed_up_file__get_packed_size(file);
        CORRAL_APPEND(arena, answer->files, answer->n_files, file);
    }
    answer->omitted = commit->count - next;
}

int corral_backups_inspect(struct corral_undo *undo, const Corral__InspectBackup *request,
                           Corral__BackupCommit **ret_commit)
{
    CORRAL_AUTO_SHELF struct corral_shelf shelf = CORRAL_SHELF_NONE;
    CORRAL_AUTO_ARENA struct corral_arena scratch = {0};
    struct corral_commit commit;

    if (corral_shelf_open(&shelf, undo, CORRAL_BACKUPS_FOLDER, "") < 0 ||
        corral_commit_read(shelf.fd, request->id, &scratch, &commit, undo->err) < 0)
        return corral_error_code(undo->err);

    Corral__BackupCommit *answer = corral_message_copy(undo->arena, &commit.head->base);
    if (answer)
        add_files(undo->arena, &commit, request->skip, answer);
    if (corral_arena_check(undo->arena, undo->err) < 0)
        return corral_error_code(undo->err);
    *ret_commit = answer;
    return 0;
}
