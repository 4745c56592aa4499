/*
 * Names are gathered into one record. Their content is flushed to the store, then the record is
 * appended, and only then do they count as saved.
 */
#include "workspace/backup.h"

#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/schema.h"
#include "base/text.h"
#include "workspace/backup_file.h"
#include "workspace/prune.h"

/* A record is written once it is this large. The margin covers its framing, and the last record. */
enum { RECORD_SIZE = 1 << 20, LOG_MARGIN = 4096 };

/* Each save may make a pack, and prune merges them. It gets a chance this often. */
enum { SAVES_BETWEEN_PRUNES = 64 };

struct saving {
    struct corral_backup *backup;
    struct corral_error *err;
    struct corral_store store;
    struct corral_capture capture;

    /* What has not been written yet. */
    struct corral_arena arena;
    Corral__BackupRecord record;
    uint64_t size, bytes;
};

void corral_backup_init(struct corral_backup *backup, const struct corral_backup_terms *terms,
                        struct corral_id id, Corral__BackupMaker maker)
{
    *backup = (struct corral_backup){terms, id, CORRAL__BACKUP_COMMIT__INIT, .log.fd = -1,
                                     .lock = PTHREAD_MUTEX_INITIALIZER};
    backup->head.id = backup->id.text;
    backup->head.made_by = maker;
    backup->head.workspace = (char *)terms->workspace;
    backup->head.session = (char *)terms->session;
}

int corral_backup_close(struct corral_backup *backup, const char *label)
{
    Corral__BackupRecord record = CORRAL__BACKUP_RECORD__INIT;

    record.closes = true;
    record.label = (char *)label;
    int r = backup->log.fd < 0 ? 0 : corral_backup_log_append(&backup->log, &record);

    corral_fd_close(&backup->log.fd);
    tdestroy(backup->saved, free);
    backup->saved = NULL;
    return r;
}

static bool is_excluded(const struct corral_backup_terms *terms, const char *path)
{
    CORRAL_EACH_IN (root, terms->excluded, terms->n_excluded)
        if (corral_path_within(path, *root))
            return true;
    return corral_path_within(path, terms->state);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(a, b);
}

bool corral_backup_covers(struct corral_backup *backup, const char *path)
{
    pthread_mutex_lock(&backup->lock);
    bool saved = tfind(path, &backup->saved, compare_paths);
    pthread_mutex_unlock(&backup->lock);
    return saved || is_excluded(backup->terms, path);
}

/* If memory runs out the name is saved again, and readers take the first. */
static void remember(struct corral_backup *backup, const char *path)
{
    char *copy = strdup(path);

    pthread_mutex_lock(&backup->lock);
    char **node = copy ? tsearch(copy, &backup->saved, compare_paths) : NULL;
    if (!node || *node != copy)
        free(copy);
    pthread_mutex_unlock(&backup->lock);
}

static int create_log(struct saving *saving)
{
    struct corral_backup *backup = saving->backup;
    CORRAL_AUTO_CLOSE int fd =
        corral_disk_folder(saving->store.dir_fd, CORRAL_BACKUPS_FOLDER, true);

    backup->head.time_us = corral_wall_us();
    return fd < 0 ? fd : corral_backup_log_create(&backup->log, fd, &backup->head);
}

static int write_record(struct saving *saving)
{
    struct corral_backup *backup = saving->backup;
    Corral__BackupRecord *record = &saving->record;
    bool has_content = false;

    CORRAL_EACH_IN (name, record->names, record->n_names)
        has_content |= corral_entry_has_content((void *)(*name)->listing.data);
    if (has_content && corral_store_flush(&saving->store, saving->err) < 0)
        return corral_error_code(saving->err);

    int r = backup->log.fd < 0 ? create_log(saving) : 0;
    if (r < 0 || (r = corral_backup_log_append(&backup->log, record)) < 0)
        return corral_store_cannot_write(&saving->store, r, saving->err);

    CORRAL_EACH_IN (name, record->names, record->n_names)
        remember(backup, (char *)(*name)->path.data);
    backup->head.count += record->n_names;
    backup->head.bytes += saving->bytes;

    corral_arena_free(&saving->arena);
    corral__backup_record__init(record);
    saving->size = saving->bytes = 0;
    return 0;
}

static int check_size(const struct saving *saving, const struct stat *status)
{
    const struct corral_backup_terms *terms = saving->backup->terms;
    uint64_t size = S_ISREG(status->st_mode) ? (uint64_t)status->st_size : 0;

    if (size > terms->max_file_bytes)
        return CORRAL_FAIL(saving->err, LIMIT, EFBIG,
                           "raise backup.max_file_bytes, or add the path to backup.exclude",
                           "it is larger than the limit of %s for one file",
                           corral_text_size(terms->max_file_bytes).text);
    if (saving->backup->head.bytes + saving->bytes + size > terms->max_commit_bytes)
        return CORRAL_FAIL(saving->err, LIMIT, EDQUOT,
                           "raise backup.max_commit_bytes, or add paths to backup.exclude",
                           "the commit would grow past its limit of %s",
                           corral_text_size(terms->max_commit_bytes).text);
    return 0;
}

static int add_name(struct saving *saving, const char *path, const struct corral_buffer *listing)
{
    const struct corral_backup *backup = saving->backup;
    Corral__SavedName *name = corral_schema_new(&saving->arena, &corral__saved_name__descriptor);
    uint8_t *entry = listing->end ? corral_arena_alloc(&saving->arena, listing->end, 1) : NULL;
    char *copy = corral_arena_strdup(&saving->arena, path);

    if (!name || saving->arena.failed)
        return CORRAL_FAIL_MEMORY(saving->err);
    name->path = (ProtobufCBinaryData){strlen(copy), (uint8_t *)copy};
    if (entry) {
        name->listing =
            (ProtobufCBinaryData){listing->end, memcpy(entry, listing->data, listing->end)};
        saving->bytes += corral_entry_data_size((void *)entry);
    }

    /* With the field's tag and length. */
    saving->size += corral__saved_name__get_packed_size(name) + 1 + sizeof(uint32_t);
    if (backup->head.count + saving->record.n_names >= CORRAL_BACKUP_NAMES_MAX ||
        backup->log.size + saving->size + PATH_MAX + LOG_MARGIN > CORRAL_BACKUP_LOG_MAX)
        return CORRAL_FAIL(saving->err, LIMIT, EDQUOT,
                           "add folders such as caches to backup.exclude, or use a transaction",
                           "the commit is full: one holds %d names, in a log of %s",
                           CORRAL_BACKUP_NAMES_MAX, corral_text_size(CORRAL_BACKUP_LOG_MAX).text);

    CORRAL_APPEND(&saving->arena, saving->record.names, saving->record.n_names, name);
    return corral_arena_check(&saving->arena, saving->err);
}

static int blame(struct saving *saving, const char *path)
{
    corral_error_locate(saving->err, "cannot back up %.400s", path);
    return corral_error_code(saving->err);
}

static int save_name(struct saving *saving, const char *path)
{
    CORRAL_AUTO_BUFFER struct corral_buffer listing = {0};
    struct corral_error *err = saving->err;
    struct stat status;
    int r = 0;

    if (corral_backup_covers(saving->backup, path))
        return 0;

    CORRAL_AUTO_CLOSE int fd = corral_backup_find(path, &status);
    if (saving->capture.progress->cancelled)
        r = CORRAL_FAIL(err, CANCELLED, ECANCELED, NULL, "it was cancelled");
    else if (fd < 0 && fd != -ENOENT)
        r = CORRAL_FAIL_SYSTEM(err, -fd, "cannot look at it");
    else if (fd >= 0 && (r = check_size(saving, &status)) == 0)
        r = corral_backup_capture(&saving->capture, fd, &status, &listing, err);

    if (r < 0 || add_name(saving, path, &listing) < 0 ||
        (saving->size >= RECORD_SIZE && write_record(saving) < 0))
        return blame(saving, path);
    saving->capture.progress->files++;
    return 0;
}

static int save_tree(struct saving *saving, const char *path, const char *destination);

static int save_children(struct saving *saving, const char *path, const char *destination)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    CORRAL_AUTO_AJAR struct corral_ajar ajar = {0};
    struct corral_names names = {0};
    int r = corral_backup_enter(path, &ajar, &arena, &names);

    for (size_t i = 0; r == 0 && i < names.count; i++) {
        CORRAL_AUTO_ARENA struct corral_arena scratch = {0};
        const char *from = corral_path_join(&scratch, path, names.items[i]),
                   *to =
                       destination ? corral_path_join(&scratch, destination, names.items[i]) : NULL;

        if (scratch.failed)
            r = -ENOMEM;
        else if (save_tree(saving, from, to) < 0)
            return corral_error_code(saving->err);
    }
    if (r == 0)
        return 0;
    corral_error_fill_system(saving->err, -r, "cannot list it");
    return blame(saving, path);
}

static int save_tree(struct saving *saving, const char *path, const char *destination)
{
    const struct corral_backup_terms *terms = saving->backup->terms;

    if (is_excluded(terms, path) && (!destination || is_excluded(terms, destination)))
        return 0;
    if (save_name(saving, path) < 0 || (destination && save_name(saving, destination) < 0))
        return corral_error_code(saving->err);
    return save_children(saving, path, destination);
}

static int save_all(struct saving *saving, const struct corral_backup_order *order)
{
    const struct corral_backup_terms *terms = saving->backup->terms;
    struct corral_undo undo = {.self = terms->self, .progress = saving->capture.progress};

    if (saving->backup->n_saves++ % SAVES_BETWEEN_PRUNES == 0)
        corral_prune_if_due(&undo, terms->state);
    if (corral_store_open(&saving->store, terms->state, CORRAL_STORE_SHARED, saving->err) < 0)
        return blame(saving, order->paths[0]);

    CORRAL_EACH_IN (path, order->paths, order->n_paths)
        if ((order->whole ? save_tree(saving, *path, order->destination)
                          : save_name(saving, *path)) < 0)
            return corral_error_code(saving->err);
    return saving->record.n_names && write_record(saving) < 0 ? blame(saving, order->paths[0]) : 0;
}

int corral_backup_save(struct corral_backup *backup, const struct corral_backup_order *order,
                       struct corral_progress *progress, struct corral_error *err)
{
    struct saving saving = {backup,
                            err,
                            CORRAL_STORE_NONE,
                            {{&saving.store}, progress},
                            .record = CORRAL__BACKUP_RECORD__INIT};
    int r = order->n_paths ? save_all(&saving, order) : 0;

    corral_arena_free(&saving.arena);
    corral_capture_free(&saving.capture);
    corral_store_close(&saving.store);
    return r;
}
