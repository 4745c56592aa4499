/*
 * What differs between two checkpoints, as people count it: content, kind, permissions, owner and
 * attributes, but not times, and nothing that is excluded.
 */
#pragma once

#include "base/censor.h"
#include "workspace/compare.h"

/* One reply's worth. */
enum { CORRAL_CHANGES_MAX = 10000, CORRAL_CHANGES_SIZE_MAX = 2 << 20 };

struct corral_change {
    const char *path;
    const struct corral_entry *before, *after, *third; /* As in struct corral_pair. */
    struct corral_codec *codec;                        /* With which their content can be read. */
};

struct corral_change_reader {
    int (*read)(struct corral_change_reader *reader, const struct corral_change *change,
                struct corral_error *err);
};

/* A folder comes before what is in it. `third` may be NULL. */
int corral_changes_read(struct corral_store *store, const Corral__Checkpoint *before,
                        const Corral__Checkpoint *after, const Corral__Checkpoint *third,
                        struct corral_change_reader *reader, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* NULL for a name that is not there. */
Corral__Version *corral_version_record(struct corral_arena *arena,
                                       const struct corral_entry *entry);
/* Sets a record's `path` and, if that cannot be exact, its `path_base64`. */
void corral_path_record(struct corral_arena *arena, const char *path, char **ret_path,
                        char **ret_base64);

/* As a record with that path, or NULL. */
Corral__Change *corral_change_record(struct corral_arena *arena, const struct corral_change *change,
                                     const char *path);

/* A reader that fills one Diff. */
struct corral_page {
    struct corral_change_reader reader;
    struct corral_arena *arena;
    Corral__Diff diff;
    uint64_t skip;
    size_t size;

    /* If set, paths that are from `root` are given from `workspace`. */
    const char *root, *workspace;
    bool wants_patch;
    struct corral_censor *censor; /* If set, it masks the paths and the patch. */
    struct corral_buffer patch;   /* The caller frees it. */
};

struct corral_page corral_page_make(struct corral_arena *arena);
