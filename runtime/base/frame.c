/*
 * The same framing as protobuf's own writeDelimitedTo(), so most libraries have it built in.
 */
#include "base/frame.h"

#include "base/message.h"

enum { VARINT_MAX = 10, LENGTH_MAX = 1 << 30 };

int corral_frame_peek(const struct corral_buffer *buffer, struct corral_frame *ret_frame)
{
    size_t size = corral_buffer_size(buffer);
    uint64_t length;

    if (size == 0)
        return 0;

    const uint8_t *front = corral_buffer_front(buffer), *body = front;
    if (!corral_message_varint(&body, front + size, &length))
        return size < VARINT_MAX ? 0 : -EBADMSG;
    if (length > LENGTH_MAX)
        return -EBADMSG;

    size_t header_size = (size_t)(body - front);
    *ret_frame =
        (struct corral_frame){header_size, length, body, CORRAL_MIN(length, size - header_size)};
    return 1;
}

uint8_t *corral_frame_put_varint(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

uint8_t *corral_frame_put(struct corral_buffer *buffer, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    uint8_t *room = corral_buffer_reserve(buffer, VARINT_MAX + size);

    if (!room)
        return NULL;

    uint8_t *body = corral_frame_put_varint(room, size);
    buffer->end += (size_t)(body - room) + protobuf_c_message_pack(message, body);
    return body;
}
