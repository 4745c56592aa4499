/*
 * An object that is stored already is checked before it is relied on again. So damage does not
 * spread to later checkpoints, and a store may hold a good copy of an object beside a bad one.
 */
#include "workspace/object.h"

#include <string.h>
#include <zstd.h>

#include "base/fd.h"

enum { COMPRESSION_LEVEL = 1, COMPRESSED_MIN = 64 };

static void empty(struct corral_buffer *buffer)
{
    buffer->start = buffer->end = 0;
}

void corral_codec_free(struct corral_codec *codec)
{
    ZSTD_freeCCtx(codec->compressor);
    ZSTD_freeDCtx(codec->decompressor);
    corral_buffer_free(&codec->stored);
    corral_buffer_free(&codec->plain);
    corral_buffer_free(&codec->chunk);
    corral_buffer_free(&codec->chunks);
    *codec = (struct corral_codec){.store = codec->store};
}

static int decompress(struct corral_codec *codec)
{
    uint8_t *room = corral_buffer_reserve(&codec->plain, CORRAL_CHUNK_SIZE);

    if (!room || !(codec->decompressor = codec->decompressor ?: ZSTD_createDCtx()))
        return -ENOMEM;

    size_t size = ZSTD_decompressDCtx(codec->decompressor, room, CORRAL_CHUNK_SIZE,
                                      codec->stored.data, codec->stored.end);
    if (ZSTD_isError(size))
        return -EBADMSG;
    codec->plain.end = size;
    return 0;
}

/* Leaves it in `plain`. */
static int read_piece(struct corral_codec *codec, const struct corral_pack *pack,
                      const struct corral_slot *slot)
{
    bool packed = slot->encoding == CORRAL_ENCODING_ZSTD;

    if (slot->size > CORRAL_CHUNK_SIZE || (!packed && slot->encoding != CORRAL_ENCODING_PLAIN))
        return -EBADMSG;
    empty(&codec->stored);
    empty(&codec->plain);

    int r = corral_pack_read(codec->store->packs_fd, pack, slot,
                             packed ? &codec->stored : &codec->plain);
    if (r < 0 || (packed && (r = decompress(codec)) < 0))
        return r;

    struct corral_hash hash = corral_hash_of(codec->plain.data, codec->plain.end);
    return corral_hash_equal(&hash, &slot->hash) ? 0 : -EBADMSG;
}

/* Any good copy will do. */
static int find_piece(struct corral_codec *codec, const struct corral_hash *hash)
{
    int r = -EBADMSG;

    CORRAL_EACH_IN (pack, codec->store->packs, codec->store->n_packs) {
        const struct corral_slot *slot = corral_pack_find(pack, hash);

        if (slot && (r = read_piece(codec, pack, slot)) == 0)
            break;
    }
    return r;
}

/* The chunks are followed by a digest of the object's own digest and theirs, which ties the list to
 * the object before any of it is read. */
static struct corral_hash seal_of(const struct corral_hash *whole, const uint8_t *list, size_t size)
{
    struct corral_hash pair[] = {*whole, corral_hash_of(list, size)};

    return corral_hash_of(pair, sizeof(pair));
}

static int read_list(struct corral_codec *codec, const struct corral_pack *pack,
                     const struct corral_slot *slot, struct corral_buffer *list)
{
    if (slot->size == 0 || slot->size % sizeof(struct corral_hash))
        return -EBADMSG;
    empty(list);

    int r = corral_pack_read(codec->store->packs_fd, pack, slot, list);
    if (r < 0)
        return r;
    list->end -= sizeof(struct corral_hash);

    struct corral_hash seal = seal_of(&slot->hash, list->data, list->end);
    return corral_hash_equal(&seal, (void *)(list->data + list->end)) ? 0 : -EBADMSG;
}

int corral_object_check(struct corral_codec *codec, const struct corral_pack *pack,
                        const struct corral_slot *slot)
{
    CORRAL_AUTO_BUFFER struct corral_buffer list = {0};

    return slot->encoding == CORRAL_ENCODING_CHUNKS ? read_list(codec, pack, slot, &list)
                                                    : read_piece(codec, pack, slot);
}

int corral_object_chunks(struct corral_codec *codec, const struct corral_hash *hash,
                         struct corral_buffer *list)
{
    int r = -EBADMSG;

    CORRAL_EACH_IN (pack, codec->store->packs, codec->store->n_packs) {
        const struct corral_slot *slot = corral_pack_find(pack, hash);

        empty(list);
        if (slot && (slot->encoding != CORRAL_ENCODING_CHUNKS ||
                     (r = read_list(codec, pack, slot, list)) == 0))
            return 0;
    }
    return r;
}

bool corral_object_is_whole(struct corral_codec *codec, const struct corral_hash *hash)
{
    CORRAL_AUTO_BUFFER struct corral_buffer list = {0};
    bool whole = corral_object_chunks(codec, hash, &list) == 0;

    for (size_t at = 0; whole && at < list.end; at += sizeof(*hash))
        whole = corral_store_has(codec->store, (void *)(list.data + at));
    return whole;
}

static int cannot_read(const struct corral_codec *codec, const struct corral_hash *hash, int code,
                       struct corral_error *err)
{
    if (code != -EBADMSG)
        return CORRAL_FAIL_SYSTEM(err, -code, "cannot read the store in %s", codec->store->state);

    /* The stat caches vouch for objects without reading them. Without them the next checkpoint
     * stores a good copy. */
    corral_disk_remove(codec->store->dir_fd, "caches");
    return CORRAL_FAIL(err, DAMAGED, EBADMSG,
                       "check the disk, and put the store back from a backup if you have one",
                       "the object %.23s in %s/store is missing or damaged",
                       corral_hash_spell(hash).text, codec->store->state);
}

int corral_object_read(struct corral_codec *codec, const struct corral_hash *hash,
                       corral_sink *sink, void *context, struct corral_error *err)
{
    CORRAL_AUTO_BUFFER struct corral_buffer list = {0};
    bool chunked = false;
    int r = -EBADMSG;

    CORRAL_EACH_IN (pack, codec->store->packs, codec->store->n_packs) {
        const struct corral_slot *slot = corral_pack_find(pack, hash);

        chunked = slot && slot->encoding == CORRAL_ENCODING_CHUNKS;
        if (slot && (r = chunked ? read_list(codec, pack, slot, &list)
                                 : read_piece(codec, pack, slot)) == 0)
            break;
    }
    if (r < 0)
        return cannot_read(codec, hash, r, err);
    if (!chunked)
        return sink ? sink(context, codec->plain.data, codec->plain.end, err) : 0;

    for (size_t at = 0; r == 0 && at < list.end; at += sizeof(*hash)) {
        if ((r = find_piece(codec, (void *)(list.data + at))) < 0)
            return cannot_read(codec, hash, r, err);
        if (sink)
            r = sink(context, codec->plain.data, codec->plain.end, err);
    }
    return r;
}

struct load {
    struct corral_buffer *out;
    size_t room;
};

static int append(void *context, const uint8_t *data, size_t size, struct corral_error *err)
{
    struct load *load = context;

    if (size > load->room)
        return CORRAL_FAIL(err, LIMIT, EFBIG, NULL, "the object is too large to hold in memory");
    load->room -= size;
    return size && corral_buffer_append(load->out, data, size) < 0 ? CORRAL_FAIL_MEMORY(err) : 0;
}

int corral_object_load(struct corral_codec *codec, const struct corral_hash *hash, size_t limit,
                       struct corral_buffer *out, struct corral_error *err)
{
    return corral_object_read(codec, hash, append, &(struct load){out, limit}, err);
}

static bool is_stored(struct corral_codec *codec, const struct corral_hash *hash)
{
    struct corral_store *store = codec->store;

    CORRAL_EACH_IN (pack, store->packs, store->n_packs) {
        const struct corral_slot *slot = corral_pack_find(pack, hash);

        if (slot && corral_object_check(codec, pack, slot) == 0)
            return true;
    }
    pthread_mutex_lock(&store->lock);
    bool drafted = corral_drafts_have(&store->drafts, hash);
    pthread_mutex_unlock(&store->lock);
    return drafted;
}

static int keep_piece(struct corral_codec *codec, const struct corral_hash *hash,
                      const uint8_t *data, size_t size, struct corral_error *err)
{
    struct corral_slot slot = {*hash, .size = (uint32_t)size, .encoding = CORRAL_ENCODING_PLAIN};

    if (is_stored(codec, hash))
        return 0;

    /* With no more room than the data itself, whatever does not shrink fails, and stays plain. */
    empty(&codec->stored);
    uint8_t *room = size >= COMPRESSED_MIN ? corral_buffer_reserve(&codec->stored, size) : NULL;
    if (room && (codec->compressor = codec->compressor ?: ZSTD_createCCtx())) {
        size_t packed =
            ZSTD_compressCCtx(codec->compressor, room, size, data, size, COMPRESSION_LEVEL);

        if (!ZSTD_isError(packed)) {
            slot.size = (uint32_t)packed;
            slot.encoding = CORRAL_ENCODING_ZSTD;
            data = room;
        }
    }
    return corral_store_add(codec->store, slot, data, err);
}

void corral_object_begin(struct corral_codec *codec, bool keeps)
{
    empty(&codec->chunk);
    empty(&codec->chunks);
    sha256_init(&codec->whole);
    codec->keeps = keeps;
}

static int end_chunk(struct corral_codec *codec, struct corral_error *err)
{
    size_t size = codec->chunk.end;

    empty(&codec->chunk);
    if (!codec->keeps || size == 0)
        return 0;

    struct corral_hash hash = corral_hash_of(codec->chunk.data, size);
    if (corral_buffer_append(&codec->chunks, &hash, sizeof(hash)) < 0)
        return CORRAL_FAIL_MEMORY(err);
    return keep_piece(codec, &hash, codec->chunk.data, size, err);
}

/* A full chunk is ended only when there is more, so that an object of just that size is one piece.
 * Returns how much of `wanted` fits. */
static int make_room(struct corral_codec *codec, uint64_t wanted, struct corral_error *err)
{
    if (codec->chunk.end == CORRAL_CHUNK_SIZE && end_chunk(codec, err) < 0)
        return corral_error_code(err);

    size_t size = CORRAL_MIN(wanted, CORRAL_CHUNK_SIZE - codec->chunk.end);
    return corral_buffer_reserve(&codec->chunk, size) ? (int)size : CORRAL_FAIL_MEMORY(err);
}

static void take(struct corral_codec *codec, size_t size)
{
    sha256_update(&codec->whole, size, codec->chunk.data + codec->chunk.end);
    codec->chunk.end += size;
}

int64_t corral_object_write_from(struct corral_codec *codec, int fd, uint64_t offset, uint64_t size,
                                 struct corral_progress *progress, struct corral_error *err)
{
    uint64_t done = 0;

    while (done < size) {
        int room = make_room(codec, size - done, err);
        if (room < 0)
            return room;
        if (progress->cancelled)
            return CORRAL_FAIL(err, CANCELLED, ECANCELED, NULL, "the checkpoint was cancelled");

        ssize_t n = corral_fd_read_at(fd, codec->chunk.data + codec->chunk.end, (size_t)room,
                                      offset + done);
        if (n < 0)
            return CORRAL_FAIL_SYSTEM(err, (int)-n, "cannot read it");
        take(codec, (size_t)n);
        done += (uint64_t)n;
        progress->bytes += (uint64_t)n;
        if (n < room)
            break;
    }
    return (int64_t)done;
}

int corral_object_end(struct corral_codec *codec, struct corral_hash *ret_hash,
                      struct corral_error *err)
{
    struct corral_buffer *list = &codec->chunks;
    struct corral_slot slot = {.encoding = CORRAL_ENCODING_CHUNKS};

    sha256_digest(&codec->whole, sizeof(slot.hash.bytes), slot.hash.bytes);
    *ret_hash = slot.hash;
    if (!codec->keeps)
        return 0;
    if (list->end == 0)
        return keep_piece(codec, &slot.hash, codec->chunk.data, codec->chunk.end, err);

    int r = end_chunk(codec, err);
    if (r < 0 || is_stored(codec, &slot.hash))
        return r;

    struct corral_hash seal = seal_of(&slot.hash, list->data, list->end);
    if (corral_buffer_append(list, &seal, sizeof(seal)) < 0)
        return CORRAL_FAIL_MEMORY(err);
    slot.size = (uint32_t)list->end;
    return corral_store_add(codec->store, slot, list->data, err);
}

int corral_object_put(struct corral_codec *codec, const void *data, size_t size,
                      struct corral_hash *ret_hash, struct corral_error *err)
{
    corral_object_begin(codec, true);
    for (size_t done = 0; done < size;) {
        int room = make_room(codec, size - done, err);
        if (room < 0)
            return room;

        memcpy(codec->chunk.data + codec->chunk.end, (const char *)data + done, (size_t)room);
        take(codec, (size_t)room);
        done += (size_t)room;
    }
    return corral_object_end(codec, ret_hash, err);
}
