/*
 * Reads a target's DNS query and writes the reply. It trusts neither the query nor a server's reply
 * that it passes on. tests/fuzz/ferry_fuzz.c tries it.
 */
#pragma once

#include <arpa/nameser.h>

#include "base/buffer.h"
#include "policy/address.h"
#include "policy/host_name.h"

struct corral_dns_query {
    struct corral_host_name name; /* Canonical, or empty if it is no host's name. */
    uint16_t type;
    /* The header and the question, as they came. Whatever followed them is ignored. */
    uint8_t head[NS_HFIXEDSZ + NS_MAXCDNAME + NS_QFIXEDSZ];
    size_t head_size;
};

/* Returns ns_r_noerror, or the code to refuse it with, or -1 if it deserves no reply. */
int corral_dns_parse(const uint8_t *data, size_t size, struct corral_dns_query *ret_query);

/* The address that a name under in-addr.arpa or ip6.arpa spells. */
bool corral_dns_parse_reverse(const char *name, struct corral_address *ret_address);

/* Each writes a whole reply to an empty buffer, and returns 0 or a negative errno. */
int corral_dns_reply(const struct corral_dns_query *query, int code, struct corral_buffer *out)
    CORRAL_MUST_CHECK;
int corral_dns_reply_address(const struct corral_dns_query *query,
                             const struct corral_address *address, struct corral_buffer *out)
    CORRAL_MUST_CHECK;
int corral_dns_reply_name(const struct corral_dns_query *query, const char *name,
                          struct corral_buffer *out) CORRAL_MUST_CHECK;
/* `message` is a server's reply to the same question. */
int corral_dns_reply_with(const struct corral_dns_query *query, const struct corral_buffer *message,
                          struct corral_buffer *out) CORRAL_MUST_CHECK;

/* If the reply is too long for a datagram, leaves one that says to ask again by TCP. */
void corral_dns_truncate(const struct corral_dns_query *query, struct corral_buffer *reply);
