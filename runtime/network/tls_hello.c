/*
 * The layout is in RFC 8446, sections 4.1.2 and 5.1, and RFC 6066, section 3.
 */
#include "network/tls_hello.h"

#include "base/endian.h"

enum {
    RECORD_MAX = 16 << 10,
    MESSAGE_HEADER_SIZE = 4,
    VERSION_AND_RANDOM_SIZE = 2 + 32,
    EXTENSION_SERVER_NAME = 0,
    NAME_OF_HOST = 0,
    LEVEL_FATAL = 2,
};

/* Bytes that are yet to be read. Reading past their end yields nothing, and sets *overrun. */
struct span {
    const uint8_t *at;
    size_t size;
    bool *overrun;
};

static struct span take(struct span *from, size_t size)
{
    struct span taken = {from->at, CORRAL_MIN(size, from->size), from->overrun};

    *from->overrun |= size > from->size;
    from->at += taken.size;
    from->size -= taken.size;
    return taken;
}

static size_t take_number(struct span *from, size_t width)
{
    struct span digits = take(from, width);

    return corral_big_endian(digits.at, digits.size);
}

static struct span take_vector(struct span *from, size_t width)
{
    return take(from, take_number(from, width));
}

static bool read_name(struct corral_tls_hello *hello, struct span extension)
{
    struct span list = take_vector(&extension, 2);
    size_t type = take_number(&list, 1);
    struct span name = take_vector(&list, 2);

    if (hello->has_name || type != NAME_OF_HOST || name.size == 0 || list.size || extension.size)
        return false;
    hello->has_name = true;
    hello->name = corral_claimed_host((const char *)name.at, name.size);
    return true;
}

static bool read_message(struct corral_tls_hello *hello)
{
    bool overrun = false;
    struct span rest = {hello->message.data, hello->message.end, &overrun};

    take(&rest, MESSAGE_HEADER_SIZE + VERSION_AND_RANDOM_SIZE);
    take_vector(&rest, 1); /* The session. */
    take_vector(&rest, 2); /* Ciphers. */
    take_vector(&rest, 1); /* Compression. */

    struct span extensions = rest.size > 0 ? take_vector(&rest, 2) : rest;
    while (extensions.size > 0) {
        size_t type = take_number(&extensions, 2);
        struct span extension = take_vector(&extensions, 2);

        if (type == EXTENSION_SERVER_NAME && !read_name(hello, extension))
            return false;
    }
    return !overrun && rest.size == 0;
}

/* Returns 1 if there was another whole record. */
static int gather(struct corral_tls_hello *hello, const struct corral_buffer *in)
{
    size_t arrived = corral_buffer_size(in) - hello->scanned;

    if (hello->scanned + CORRAL_TLS_HEADER_SIZE > CORRAL_LANE_MAX)
        return -EBADMSG;
    if (arrived < CORRAL_TLS_HEADER_SIZE)
        return 0;

    const uint8_t *record = corral_buffer_front(in) + hello->scanned;
    size_t size = corral_big_endian(record + 3, 2), whole = CORRAL_TLS_HEADER_SIZE + size;
    if (record[0] != CORRAL_TLS_HANDSHAKE || size == 0 || size > RECORD_MAX ||
        hello->scanned + whole > CORRAL_LANE_MAX)
        return -EBADMSG;
    if (arrived < whole)
        return 0;

    hello->scanned += whole;
    return corral_buffer_append(&hello->message, record + CORRAL_TLS_HEADER_SIZE, size) ?: 1;
}

int corral_tls_hello_read(struct corral_tls_hello *hello, const struct corral_buffer *in)
{
    const struct corral_buffer *message = &hello->message;
    int r;

    while ((r = gather(hello, in)) > 0) {
        if (message->end < MESSAGE_HEADER_SIZE)
            continue;

        size_t size = MESSAGE_HEADER_SIZE + corral_big_endian(message->data + 1, 3);
        if (message->data[0] != CORRAL_TLS_CLIENT_HELLO || size > CORRAL_LANE_MAX)
            return -EBADMSG;
        if (message->end >= size)
            return message->end == size && read_message(hello) ? 1 : -EBADMSG;
    }
    return r;
}

int corral_tls_alert(struct corral_buffer *out, uint8_t description)
{
    const uint8_t record[] = {CORRAL_TLS_ALERT, 3, 3, 0, 2, LEVEL_FATAL, description};

    return corral_buffer_append(out, record, sizeof(record));
}
