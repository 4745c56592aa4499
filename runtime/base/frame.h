/*
 * The protocol's framing, for both of its ends: a varint length, then one message.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/buffer.h"

enum { CORRAL_PROTOCOL_VERSION = 1, CORRAL_FRAME_MAX = 8 << 20 };

/* The frame at the front of a buffer. Its body may not all have arrived yet. */
struct corral_frame {
    size_t header_size, body_size;
    const uint8_t *body;
    size_t arrived; /* Of the body. */
};

/*
 * Returns 1 once the length has arrived, 0 before, and -EBADMSG for a length that no peer could
 * mean, after which the framing is lost. The caller compares the size with CORRAL_FRAME_MAX.
 */
int corral_frame_peek(const struct corral_buffer *buffer, struct corral_frame *ret_frame)
    CORRAL_MUST_CHECK;

/* Appends the message as a frame, and returns where its body starts, or NULL. */
uint8_t *corral_frame_put(struct corral_buffer *buffer, const ProtobufCMessage *message)
    CORRAL_MUST_CHECK;

/* Writes a varint of at most ten bytes, and returns its end. */
uint8_t *corral_frame_put_varint(uint8_t *at, uint64_t value);
