/*
 * A name that was a folder and is now a file is one change, "modified", followed by the deletion of
 * all that was in it.
 */
#include "workspace/changes.h"

#include <nettle/base64.h>
#include <string.h>

#include "base/path.h"
#include "base/schema.h"
#include "base/text.h"
#include "workspace/patch.h"

#define KIND(name) CORRAL__CHANGE_KIND__CHANGE_KIND_##name

struct reading {
    struct corral_comparison comparison;
    struct corral_change_reader *reader;
};

static int visit(struct corral_comparison *comparison, const struct corral_pair *pair)
{
    struct corral_change_reader *reader =
        CORRAL_OWNER(comparison, struct reading, comparison)->reader;
    struct corral_change change = {corral_comparison_path(comparison), pair->before, pair->after,
                                   pair->third, &comparison->codec};

    if (corral_pair_is_excluded(pair))
        return 0;

    int r = corral_entry_alike(pair->before, pair->after)
                ? 0
                : reader->read(reader, &change, comparison->err);
    return r < 0 ? r : corral_compare_below(comparison, pair);
}

int corral_changes_read(struct corral_store *store, const Corral__Checkpoint *before,
                        const Corral__Checkpoint *after, const Corral__Checkpoint *third,
                        struct corral_change_reader *reader, struct corral_error *err)
{
    struct reading reading = {{{store}, visit, err}, reader};
    int r = corral_compare(&reading.comparison, before, after, third);

    corral_comparison_free(&reading.comparison);
    return r;
}

static char *type_of(mode_t mode)
{
    switch (mode & S_IFMT) {
    case S_IFREG:
        return "file";
    case S_IFDIR:
        return "folder";
    case S_IFLNK:
        return "link";
    case S_IFIFO:
        return "pipe";
    case S_IFSOCK:
        return "socket";
    default:
        return "device";
    }
}

Corral__Version *corral_version_record(struct corral_arena *arena, const struct corral_entry *entry)
{
    Corral__Version *version =
        entry ? corral_schema_new(arena, &corral__version__descriptor) : NULL;

    if (!version)
        return NULL;
    version->type = type_of(entry->mode);
    version->mode = entry->mode & 07777;
    if (corral_entry_has_content(entry)) {
        version->size = entry->size;
        version->digest = corral_arena_strdup(arena, corral_hash_spell(&entry->content).text);
    }
    return version;
}

void corral_path_record(struct corral_arena *arena, const char *path, char **ret_path,
                        char **ret_base64)
{
    size_t length = strlen(path);
    char *exact;

    *ret_path = corral_text_repair(arena, corral_arena_strdup(arena, path));
    if (!corral_text_valid(path, length) &&
        (exact = corral_arena_alloc(arena, BASE64_ENCODE_RAW_LENGTH(length) + 1, 1))) {
        base64_encode_raw(exact, length, (const uint8_t *)path);
        *ret_base64 = exact;
    }
}

Corral__Change *corral_change_record(struct corral_arena *arena, const struct corral_change *change,
                                     const char *path)
{
    Corral__Change *record = corral_schema_new(arena, &corral__change__descriptor);

    if (!record)
        return NULL;
    corral_path_record(arena, path, &record->path, &record->path_base64);
    record->kind = !change->before ? KIND(ADDED) : change->after ? KIND(MODIFIED) : KIND(DELETED);
    record->before = corral_version_record(arena, change->before);
    record->after = corral_version_record(arena, change->after);
    return arena->failed ? NULL : record;
}

static const char *rebase(const struct corral_page *page, struct corral_arena *arena,
                          const char *path)
{
    if (!page->root || corral_text_is(page->root, page->workspace))
        return path;

    const char *whole =
        corral_text_is(path, ".") ? page->root : corral_path_join(arena, page->root, path);
    if (corral_path_below(whole, page->workspace))
        return whole + strlen(page->workspace) + 1;
    return corral_text_is(whole, page->workspace) ? "." : whole;
}

static const char *mask_path(struct corral_censor *censor, struct corral_arena *arena,
                             const char *path)
{
    size_t length = strlen(path);
    bool failed = censor->pass(censor, path, length, CORRAL_SEQUEL_END) < 0;

    arena->failed |= failed;
    path = failed || !length
               ? ""
               : corral_arena_strndup(arena, (char *)corral_buffer_front(&censor->cleared), length);
    corral_buffer_free(&censor->cleared);
    return path;
}

static int add_to_page(struct corral_change_reader *reader, const struct corral_change *change,
                       struct corral_error *err)
{
    struct corral_page *page = CORRAL_OWNER(reader, struct corral_page, reader);
    CORRAL_AUTO_ARENA struct corral_arena scratch = {0};
    Corral__Diff *diff = &page->diff;

    if (page->skip > 0) {
        page->skip--;
        return 0;
    }
    if (diff->omitted > 0 || diff->n_changes == CORRAL_CHANGES_MAX ||
        page->size + page->patch.end >= CORRAL_CHANGES_SIZE_MAX) {
        diff->omitted++;
        return 0;
    }

    struct corral_change shown = *change;
    if (page->censor)
        shown.path = mask_path(page->censor, &scratch, change->path);

    Corral__Change *record =
        corral_change_record(page->arena, change, rebase(page, &scratch, shown.path));
    if (!record || scratch.failed)
        return CORRAL_FAIL_MEMORY(err);
    page->size += corral__change__get_packed_size(record);
    CORRAL_APPEND(page->arena, diff->changes, diff->n_changes, record);

    if (page->wants_patch && corral_patch_append(&shown, page->censor, &page->patch, err) < 0)
        return corral_error_code(err);
    diff->patch = (ProtobufCBinaryData){page->patch.end, page->patch.data};
    return corral_arena_check(page->arena, err);
}

struct corral_page corral_page_make(struct corral_arena *arena)
{
    return (struct corral_page){{add_to_page}, arena, CORRAL__DIFF__INIT};
}
