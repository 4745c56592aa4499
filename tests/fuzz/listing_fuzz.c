/*
 * Takes each input as a folder's listing, and checks that in one which passes as sound:
 *   - the names are in order, and none could lead out of the folder;
 *   - every hole lies in its file, and every attribute in its entry;
 *   - each entry is the same when it is built again from its parts.
 */
#include <stdlib.h>
#include <string.h>

#include "require.h"
#include "workspace/listing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void gather_holes(const struct corral_entry *entry, struct corral_buffer *holes)
{
    CORRAL_EACH_IN (hole, corral_entry_holes(entry), entry->n_holes) {
        REQUIRE(hole->size <= entry->size && hole->offset <= entry->size - hole->size);
        REQUIRE(corral_buffer_append(holes, hole, sizeof(*hole)) == 0);
    }
    REQUIRE(corral_entry_data_size(entry) <= entry->size);
}

static void gather_xattrs(const struct corral_entry *entry, struct corral_buffer *xattrs)
{
    struct corral_xattr xattr;

    for (size_t cursor = 0; corral_entry_next_xattr(entry, &cursor, &xattr);) {
        REQUIRE(corral_buffer_append(xattrs, xattr.name, strlen(xattr.name) + 1) == 0);
        REQUIRE(corral_buffer_append(xattrs, &xattr.size, sizeof(xattr.size)) == 0);
        REQUIRE(corral_buffer_append(xattrs, xattr.value, xattr.size) == 0);
    }
}

static void check_entry(const struct corral_entry *entry, struct corral_buffer *copies)
{
    CORRAL_AUTO_BUFFER struct corral_buffer holes = {0};
    CORRAL_AUTO_BUFFER struct corral_buffer xattrs = {0};
    const char *name = corral_entry_name(entry);
    size_t at = copies->end;

    REQUIRE(*name && !strchr(name, '/') && strcmp(name, "..") != 0);
    gather_holes(entry, &holes);
    gather_xattrs(entry, &xattrs);
    REQUIRE(corral_listing_append(copies, *entry, name, &holes, &xattrs) == 0);
    REQUIRE(corral_entry_identical(entry, (void *)(copies->data + at)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* With no room to spare, so that a read past the end is seen. */
    struct corral_buffer listing = {.data = (uint8_t *)data, .end = size, .capacity = size};
    CORRAL_AUTO_BUFFER struct corral_buffer copies = {0};
    const char *previous = "";

    if (!corral_listing_is_sound(&listing))
        return 0;
    for (const struct corral_entry *entry = NULL; (entry = corral_listing_next(&listing, entry));) {
        REQUIRE(strcmp(previous, corral_entry_name(entry)) < 0);
        previous = corral_entry_name(entry);
        check_entry(entry, &copies);
    }
    REQUIRE(copies.end == size && corral_listing_is_sound(&copies));
    return 0;
}
