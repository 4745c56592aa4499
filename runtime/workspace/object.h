/*
 * Objects going into a store and coming out. One that is longer than a chunk is stored as chunks,
 * so memory does not grow with the size of a file. No byte comes out that has not been checked
 * against a digest: a mismatch is an error of kind DAMAGED.
 */
#pragma once

#include <nettle/sha2.h>

#include "workspace/store.h"

/* One thread's way to a store. It starts with only `store` set. */
struct corral_codec {
    struct corral_store *store;
    struct ZSTD_CCtx_s *compressor;
    struct ZSTD_DCtx_s *decompressor;
    struct corral_buffer stored, plain;

    /* The object that is being written. */
    struct corral_buffer chunk, chunks;
    struct sha256_ctx whole;
    bool keeps;
};

#define CORRAL_AUTO_CODEC __attribute__((cleanup(corral_codec_free)))

void corral_codec_free(struct corral_codec *codec);

/* Unless it `keeps` the object, writing it only finds its digest. */
void corral_object_begin(struct corral_codec *codec, bool keeps);
/* Takes up to `size` bytes of a file, and returns how many it had. */
int64_t corral_object_write_from(struct corral_codec *codec, int fd, uint64_t offset, uint64_t size,
                                 struct corral_progress *progress, struct corral_error *err)
    CORRAL_MUST_CHECK;
int corral_object_end(struct corral_codec *codec, struct corral_hash *ret_hash,
                      struct corral_error *err) CORRAL_MUST_CHECK;

/* All three, for an object that is in memory. */
int corral_object_put(struct corral_codec *codec, const void *data, size_t size,
                      struct corral_hash *ret_hash, struct corral_error *err) CORRAL_MUST_CHECK;

typedef int corral_sink(void *context, const uint8_t *data, size_t size, struct corral_error *err);

/* Gives it to the sink a chunk at a time. With no sink it is only checked. */
int corral_object_read(struct corral_codec *codec, const struct corral_hash *hash,
                       corral_sink *sink, void *context, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* Appends it to the buffer, unless it is larger than `limit`. */
int corral_object_load(struct corral_codec *codec, const struct corral_hash *hash, size_t limit,
                       struct corral_buffer *out, struct corral_error *err) CORRAL_MUST_CHECK;

/*
 * The digests of its chunks, end to end, or nothing if it is in one piece. It reads no content, and
 * returns a negative errno: -EBADMSG if the object is missing.
 */
int corral_object_chunks(struct corral_codec *codec, const struct corral_hash *hash,
                         struct corral_buffer *list) CORRAL_MUST_CHECK;

/* By the indexes alone. Pruning may have taken the chunks of an object, and left the list of them.
 */
bool corral_object_is_whole(struct corral_codec *codec, const struct corral_hash *hash);

/* Checks one copy of an object, and returns a negative errno: -EBADMSG if it is damaged. */
int corral_object_check(struct corral_codec *codec, const struct corral_pack *pack,
                        const struct corral_slot *slot) CORRAL_MUST_CHECK;
