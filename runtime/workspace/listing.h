/*
 * A listing: the stored form of one folder, which is its entries end to end, sorted by name. A
 * checkpoint is a listing with the one name ".".
 */
#pragma once

#include <sys/stat.h>

#include "workspace/object.h"

enum {
    CORRAL_LISTING_SIZE_MAX = 1 << 30,
    CORRAL_DEPTH_MAX = 4096,
    /* A file's later holes are stored as zeros. */
    CORRAL_HOLES_MAX = 1 << 16,
    CORRAL_XATTRS_SIZE_MAX = 16 << 20,
};

/* As it is stored. It is followed by its holes, its name, its attributes, and padding. */
struct corral_entry {
    /* Of a file's data without its holes, a link's target, or a folder's listing. */
    struct corral_hash content;
    uint64_t size; /* Of a file or a link. For a device, its number. */
    int64_t mtime;
    uint32_t mtime_ns;
    uint32_t mode; /* 0 for an excluded name, of which nothing else is known. */
    uint32_t uid, gid;
    uint64_t inode; /* The same for all the names of one file. 0 if it has only one. */
    /* The stat cache: while the file has this stamp, the entry holds. 0 vouches for nothing. */
    uint64_t stamp;
    uint32_t n_holes;
    uint32_t name_size;   /* With its NUL. */
    uint64_t xattrs_size; /* Each is a name and its NUL, a 32-bit size, and the value. */
};

struct corral_hole {
    uint64_t offset, size;
};

struct corral_xattr {
    const char *name;
    const void *value;
    uint32_t size;
};

static inline const struct corral_hole *corral_entry_holes(const struct corral_entry *entry)
{
    return (const void *)(entry + 1);
}

static inline const char *corral_entry_name(const struct corral_entry *entry)
{
    return (const char *)(corral_entry_holes(entry) + entry->n_holes);
}

/* With all that follows it. */
size_t corral_entry_size(const struct corral_entry *entry);
/* A file's size without its holes, and 0 for anything else. */
uint64_t corral_entry_data_size(const struct corral_entry *entry);
/* Moves *cursor, which starts at 0, to the next attribute. Returns false after the last. */
bool corral_entry_next_xattr(const struct corral_entry *entry, size_t *cursor,
                             struct corral_xattr *ret_xattr);

/* These take NULL for a name that is not there. */
static inline bool corral_entry_is_folder(const struct corral_entry *entry)
{
    return entry && S_ISDIR(entry->mode);
}

static inline bool corral_entry_has_content(const struct corral_entry *entry)
{
    return entry && (S_ISREG(entry->mode) || S_ISLNK(entry->mode));
}

/* Whether they are of one kind and, unless that is a folder, hold the same. */
bool corral_entry_same_content(const struct corral_entry *a, const struct corral_entry *b);
/* Also the same permissions, owner and attributes. Otherwise it is a change, as people see one. */
bool corral_entry_alike(const struct corral_entry *a, const struct corral_entry *b);
/* Also the same time, and the same hard links. */
bool corral_entry_identical(const struct corral_entry *a, const struct corral_entry *b);

/* Appends an entry. The sizes of its parts are taken from the arguments. */
int corral_listing_append(struct corral_buffer *listing, struct corral_entry entry,
                          const char *name, const struct corral_buffer *holes,
                          const struct corral_buffer *xattrs) CORRAL_MUST_CHECK;

/* Whether the bytes are a listing, with no name that could lead out of its folder. */
bool corral_listing_is_sound(const struct corral_buffer *listing);

/* Into an empty buffer. The listing is sound if this succeeds. */
int corral_listing_load(struct corral_codec *codec, const struct corral_hash *hash,
                        struct corral_buffer *listing, struct corral_error *err) CORRAL_MUST_CHECK;

/* The first entry if `entry` is NULL, and NULL after the last. */
const struct corral_entry *corral_listing_next(const struct corral_buffer *listing,
                                               const struct corral_entry *entry);

/* Loads a listing of one entry, such as a checkpoint's, by its digest. */
int corral_listing_load_one(struct corral_codec *codec, const char *digest,
                            struct corral_buffer *listing, const struct corral_entry **ret_entry,
                            struct corral_error *err) CORRAL_MUST_CHECK;
