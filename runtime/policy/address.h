/*
 * IP addresses in one canonical form, so that no spelling of one slips past a rule.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

/* Where every sandbox's resolv.conf points. */
#define CORRAL_RESOLVER "127.0.0.53"
enum { CORRAL_RESOLVER_PORT = 53 };

/* IPv4 is mapped. */
struct corral_address {
    uint8_t bytes[16];
};

struct corral_address_text {
    char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

/* Takes IPv6, perhaps in brackets, and every form of IPv4 that inet_aton() does: 0x7f.1,
 * 2130706433.
 */
bool corral_address_parse(const char *text, struct corral_address *ret_address);
struct corral_address_text corral_address_format(const struct corral_address *address);
struct corral_address_text corral_address_format_with_port(const struct corral_address *address,
                                                           uint16_t port);

/* False unless it is a whole IPv4 or IPv6 socket address. 0.0.0.0 and :: stay as they are. */
bool corral_address_from_socket(const void *socket_address, size_t size,
                                struct corral_address *ret_address, uint16_t *ret_port);
/* Returns the size. The family is AF_INET for IPv4, unless `mapped`. */
socklen_t corral_address_to_socket(const struct corral_address *address, uint16_t port, bool mapped,
                                   struct sockaddr_storage *ret_socket_address);

bool corral_address_equal(const struct corral_address *a, const struct corral_address *b);
bool corral_address_is_v4(const struct corral_address *address);
/* Also 0.0.0.0 and ::, which a connection takes for loopback. */
bool corral_address_is_loopback(const struct corral_address *address);
bool corral_address_is_resolver(const struct corral_address *address, uint16_t port);

/* The prefix counts over all 16 bytes, so that of an IPv4 range is this much longer than written.
 */
enum { CORRAL_ADDRESS_BITS = 128, CORRAL_MAPPED_BITS = 96 };

/* With every bit after the prefix cleared. */
struct corral_address corral_address_mask(const struct corral_address *address, unsigned prefix);
bool corral_address_within(const struct corral_address *address, const struct corral_address *base,
                           unsigned prefix);
