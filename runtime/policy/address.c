/*
 * The C library reads and writes the text. This only narrows what it accepts.
 */
#include "policy/address.h"

#include <arpa/inet.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "base/macro.h"

enum { V4_AT = CORRAL_MAPPED_BITS / 8, SPELLING_MAX = 64 };

static const struct corral_address v4_zero = {{[10] = 0xff, 0xff}};

static struct corral_address from_v4(struct in_addr v4)
{
    struct corral_address address = v4_zero;

    memcpy(address.bytes + V4_AT, &v4, sizeof(v4));
    return address;
}

bool corral_address_parse(const char *text, struct corral_address *ret_address)
{
    size_t length = strnlen(text, SPELLING_MAX);
    char bare[SPELLING_MAX] = "";
    struct corral_address v6;
    struct in_addr v4;

    if (length == 0 || length == SPELLING_MAX)
        return false;

    /* inet_aton() would ignore whatever follows a space. */
    if (strspn(text, "0123456789abcdefABCDEFxX.") == length) {
        if (!inet_aton(text, &v4))
            return false;
        *ret_address = from_v4(v4);
        return true;
    }

    if (text[0] == '[' && text[length - 1] == ']')
        text = memcpy(bare, text + 1, length - 2);
    if (inet_pton(AF_INET6, text, v6.bytes) != 1)
        return false;
    *ret_address = v6;
    return true;
}

struct corral_address_text corral_address_format(const struct corral_address *address)
{
    struct corral_address_text out = {""};

    if (corral_address_is_v4(address))
        inet_ntop(AF_INET, address->bytes + V4_AT, out.text, sizeof(out.text));
    else
        inet_ntop(AF_INET6, address->bytes, out.text, sizeof(out.text));
    return out;
}

struct corral_address_text corral_address_format_with_port(const struct corral_address *address,
                                                           uint16_t port)
{
    bool is_v4 = corral_address_is_v4(address);
    struct corral_address_text out;

    snprintf(out.text, sizeof(out.text), "%s%.*s%s:%u", is_v4 ? "" : "[", INET6_ADDRSTRLEN - 1,
             corral_address_format(address).text, is_v4 ? "" : "]", port);
    return out;
}

bool corral_address_from_socket(const void *socket_address, size_t size,
                                struct corral_address *ret_address, uint16_t *ret_port)
{
    union {
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } copy = {0};

    if (size < sizeof(copy.v4))
        return false;
    memcpy(&copy, socket_address, CORRAL_MIN(size, sizeof(copy)));

    /* The kernel too does without the scope, which RFC 2133 did not have. */
    if (copy.v4.sin_family == AF_INET)
        *ret_address = from_v4(copy.v4.sin_addr);
    else if (copy.v6.sin6_family == AF_INET6 &&
             size >= offsetof(struct sockaddr_in6, sin6_scope_id))
        memcpy(ret_address->bytes, &copy.v6.sin6_addr, sizeof(ret_address->bytes));
    else
        return false;
    *ret_port = ntohs(copy.v4.sin_port);
    return true;
}

socklen_t corral_address_to_socket(const struct corral_address *address, uint16_t port, bool mapped,
                                   struct sockaddr_storage *ret_socket_address)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};

    *ret_socket_address = (struct sockaddr_storage){0};
    if (corral_address_is_v4(address) && !mapped) {
        memcpy(&v4.sin_addr, address->bytes + V4_AT, sizeof(v4.sin_addr));
        memcpy(ret_socket_address, &v4, sizeof(v4));
        return sizeof(v4);
    }
    memcpy(&v6.sin6_addr, address->bytes, sizeof(v6.sin6_addr));
    memcpy(ret_socket_address, &v6, sizeof(v6));
    return sizeof(v6);
}

bool corral_address_equal(const struct corral_address *a, const struct corral_address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

bool corral_address_is_v4(const struct corral_address *address)
{
    return memcmp(address->bytes, v4_zero.bytes, V4_AT) == 0;
}

bool corral_address_is_loopback(const struct corral_address *address)
{
    if (corral_address_is_v4(address))
        return address->bytes[V4_AT] == IN_LOOPBACKNET || corral_address_equal(address, &v4_zero);
    return corral_address_within(address, &(struct corral_address){0}, CORRAL_ADDRESS_BITS - 1);
}

bool corral_address_is_resolver(const struct corral_address *address, uint16_t port)
{
    struct corral_address resolver;

    return port == CORRAL_RESOLVER_PORT && corral_address_parse(CORRAL_RESOLVER, &resolver) &&
           corral_address_equal(address, &resolver);
}

struct corral_address corral_address_mask(const struct corral_address *address, unsigned prefix)
{
    struct corral_address masked = {0};

    memcpy(masked.bytes, address->bytes, prefix / 8);
    if (prefix % 8)
        masked.bytes[prefix / 8] = (uint8_t)(address->bytes[prefix / 8] & 0xff00 >> prefix % 8);
    return masked;
}

bool corral_address_within(const struct corral_address *address, const struct corral_address *base,
                           unsigned prefix)
{
    struct corral_address masked = corral_address_mask(address, prefix);

    return corral_address_equal(&masked, base);
}
