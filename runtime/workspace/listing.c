/*
 * Entries are used where they lie, so each starts at a multiple of eight, and a listing is checked
 * once, as it is loaded (tests/fuzz/listing_fuzz.c).
 */
#include "workspace/listing.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"

_Static_assert(sizeof(struct corral_entry) == 96, "stored as is");

static const char *xattrs_of(const struct corral_entry *entry)
{
    return corral_entry_name(entry) + entry->name_size;
}

size_t corral_entry_size(const struct corral_entry *entry)
{
    size_t size = sizeof(*entry) + entry->n_holes * sizeof(struct corral_hole) + entry->name_size +
                  entry->xattrs_size;

    return size + -size % 8;
}

uint64_t corral_entry_data_size(const struct corral_entry *entry)
{
    uint64_t size = S_ISREG(entry->mode) ? entry->size : 0;

    CORRAL_EACH_IN (hole, corral_entry_holes(entry), entry->n_holes)
        size -= hole->size;
    return size;
}

bool corral_entry_next_xattr(const struct corral_entry *entry, size_t *cursor,
                             struct corral_xattr *ret_xattr)
{
    struct corral_xattr xattr = {xattrs_of(entry) + *cursor};
    size_t left = entry->xattrs_size - *cursor;
    size_t head = strnlen(xattr.name, left) + 1 + sizeof(xattr.size);

    if (head > left)
        return false;
    memcpy(&xattr.size, xattr.name + head - sizeof(xattr.size), sizeof(xattr.size));
    if (xattr.size > left - head)
        return false;

    xattr.value = xattr.name + head;
    *cursor += head + xattr.size;
    *ret_xattr = xattr;
    return true;
}

bool corral_entry_same_content(const struct corral_entry *a, const struct corral_entry *b)
{
    if (!a || !b || (a->mode & S_IFMT) != (b->mode & S_IFMT))
        return a == b;
    return S_ISDIR(a->mode) || (a->size == b->size && corral_hash_equal(&a->content, &b->content) &&
                                a->n_holes == b->n_holes &&
                                memcmp(a + 1, b + 1, a->n_holes * sizeof(struct corral_hole)) == 0);
}

bool corral_entry_alike(const struct corral_entry *a, const struct corral_entry *b)
{
    if (!a || !b)
        return a == b;
    return corral_entry_same_content(a, b) && a->mode == b->mode && a->uid == b->uid &&
           a->gid == b->gid && a->xattrs_size == b->xattrs_size &&
           memcmp(xattrs_of(a), xattrs_of(b), a->xattrs_size) == 0;
}

bool corral_entry_identical(const struct corral_entry *a, const struct corral_entry *b)
{
    return corral_entry_alike(a, b) &&
           (!a || (a->mtime == b->mtime && a->mtime_ns == b->mtime_ns && a->inode == b->inode));
}

static uint8_t *put_part(uint8_t *at, const struct corral_buffer *part)
{
    size_t size = part ? corral_buffer_size(part) : 0;

    return size ? mempcpy(at, corral_buffer_front(part), size) : at;
}

int corral_listing_append(struct corral_buffer *listing, struct corral_entry entry,
                          const char *name, const struct corral_buffer *holes,
                          const struct corral_buffer *xattrs)
{
    entry.n_holes = holes ? (uint32_t)(corral_buffer_size(holes) / sizeof(struct corral_hole)) : 0;
    entry.name_size = (uint32_t)strlen(name) + 1;
    entry.xattrs_size = xattrs ? corral_buffer_size(xattrs) : 0;

    size_t size = corral_entry_size(&entry);
    uint8_t *start = corral_buffer_reserve(listing, size);
    if (!start)
        return -ENOMEM;

    uint8_t *at = put_part(mempcpy(start, &entry, sizeof(entry)), holes);
    at = put_part(mempcpy(at, name, entry.name_size), xattrs);
    memset(at, 0, (size_t)(start + size - at));
    listing->end += size;
    return 0;
}

static bool are_holes_sound(const struct corral_entry *entry)
{
    uint64_t end = 0;

    CORRAL_EACH_IN (hole, corral_entry_holes(entry), entry->n_holes) {
        if (hole->offset < end || hole->offset > entry->size ||
            hole->size > entry->size - hole->offset)
            return false;
        end = hole->offset + hole->size;
    }
    return entry->n_holes == 0 || S_ISREG(entry->mode);
}

static bool is_entry_sound(const struct corral_entry *entry, size_t room)
{
    struct corral_xattr xattr;
    size_t cursor = 0;

    if (room < sizeof(*entry) || entry->n_holes > CORRAL_HOLES_MAX || entry->name_size < 2 ||
        entry->name_size > PATH_MAX || entry->xattrs_size > CORRAL_XATTRS_SIZE_MAX ||
        corral_entry_size(entry) > room)
        return false;

    const char *name = corral_entry_name(entry);
    while (corral_entry_next_xattr(entry, &cursor, &xattr))
        ;
    return strnlen(name, entry->name_size) == entry->name_size - 1 && !strchr(name, '/') &&
           !corral_text_is(name, "..") && cursor == entry->xattrs_size && are_holes_sound(entry);
}

bool corral_listing_is_sound(const struct corral_buffer *listing)
{
    const char *previous = "";

    for (size_t at = 0; at < listing->end;) {
        const struct corral_entry *entry = (void *)(listing->data + at);

        if (!is_entry_sound(entry, listing->end - at) ||
            strcmp(previous, corral_entry_name(entry)) >= 0)
            return false;
        previous = corral_entry_name(entry);
        at += corral_entry_size(entry);
    }
    return true;
}

static int unsound(const struct corral_codec *codec, const char *digest, struct corral_error *err)
{
    return CORRAL_FAIL(err, DAMAGED, EBADMSG, "put the store back from a backup if you have one",
                       "the object %.23s in %s/store is not a folder's listing", digest,
                       codec->store->state);
}

int corral_listing_load(struct corral_codec *codec, const struct corral_hash *hash,
                        struct corral_buffer *listing, struct corral_error *err)
{
    int r = corral_object_load(codec, hash, CORRAL_LISTING_SIZE_MAX, listing, err);

    return r < 0 || corral_listing_is_sound(listing)
               ? r
               : unsound(codec, corral_hash_spell(hash).text, err);
}

const struct corral_entry *corral_listing_next(const struct corral_buffer *listing,
                                               const struct corral_entry *entry)
{
    size_t at =
        entry ? (size_t)((const uint8_t *)entry - listing->data) + corral_entry_size(entry) : 0;

    return at < listing->end ? (void *)(listing->data + at) : NULL;
}

int corral_listing_load_one(struct corral_codec *codec, const char *digest,
                            struct corral_buffer *listing, const struct corral_entry **ret_entry,
                            struct corral_error *err)
{
    struct corral_hash hash;

    if (!corral_hash_parse(digest, &hash))
        return unsound(codec, digest, err);
    if (corral_listing_load(codec, &hash, listing, err) < 0)
        return corral_error_code(err);

    const struct corral_entry *entry = corral_listing_next(listing, NULL);
    if (!entry || corral_listing_next(listing, entry))
        return unsound(codec, digest, err);
    *ret_entry = entry;
    return 0;
}
