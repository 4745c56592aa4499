/*
 * Takes each input as a target's DNS query, as a proxy's reply and as the proxy variables, and
 * checks that:
 *   - a query's name is canonical or empty, and every reply to it has its id and fits a datagram;
 *   - a proxy's reply ends at the same place however much of it has come;
 *   - no variable adds a line to the request that a proxy is sent.
 */
#include <string.h>

#include "network/dns.h"
#include "network/proxy.h"
#include "require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_reply(const struct corral_dns_query *query, struct corral_buffer *reply, int r)
{
    REQUIRE(r == 0);
    corral_dns_truncate(query, reply);
    REQUIRE(corral_buffer_size(reply) >= NS_HFIXEDSZ && corral_buffer_size(reply) <= NS_PACKETSZ);
    REQUIRE(memcmp(corral_buffer_front(reply), query->head, NS_INT16SZ) == 0);
    corral_buffer_free(reply);
}

static void try_query(const uint8_t *data, size_t size)
{
    struct corral_buffer message = {(uint8_t *)data, 0, size, size}, reply = {0};
    struct corral_address address = {{0}};
    struct corral_dns_query query;
    int code = corral_dns_parse(data, size, &query);

    if (code < 0)
        return;
    check_reply(&query, &reply, corral_dns_reply(&query, code, &reply));
    if (code != ns_r_noerror || !*query.name.text)
        return;

    REQUIRE(corral_host_name_is_canonical(query.name.text));
    corral_dns_parse_reverse(query.name.text, &address);
    check_reply(&query, &reply, corral_dns_reply_address(&query, &address, &reply));
    check_reply(&query, &reply, corral_dns_reply_name(&query, query.name.text, &reply));
    check_reply(&query, &reply, corral_dns_reply_with(&query, &message, &reply));
}

static void try_proxy_reply(const char *data, size_t size)
{
    int status = 0, again = 0;
    int length = corral_proxy_parse_reply(data, size, &status);

    if (length <= 0)
        return;
    REQUIRE((size_t)length <= size);
    REQUIRE(corral_proxy_parse_reply(data, (size_t)length, &again) == length && again == status);
    REQUIRE(corral_proxy_parse_reply(data, (size_t)length - 1, &again) == 0);
}

static void try_variables(struct corral_arena *arena, char *proxy_entry, char *exceptions_entry)
{
    struct corral_proxies proxies;
    struct corral_error err;
    size_t lines = 0;

    if (corral_proxies_parse(arena, (char *[]){proxy_entry, exceptions_entry}, 2, &proxies, &err) <
        0)
        return;
    corral_proxies_choose(&proxies, "", &(struct corral_address){{0x20}}, 443);
    if (!corral_proxies_may_take(&proxies, "a.example.test"))
        return;
    for (const char *at = corral_proxy_request(arena, &proxies.other, "a.test", 443); *at; at++)
        lines += *at == '\n';
    REQUIRE(lines == (*proxies.other.authorization ? 4 : 3));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    const char *text = corral_arena_strndup(&arena, (const char *)data, size);

    try_query(data, size);
    try_proxy_reply((const char *)data, CORRAL_MIN(size, CORRAL_PROXY_REPLY_MAX));
    try_variables(&arena, corral_arena_printf(&arena, "HTTPS_PROXY=%s", text), "NO_PROXY=");
    try_variables(&arena, "HTTPS_PROXY=proxy.test",
                  corral_arena_printf(&arena, "NO_PROXY=%s", text));
    return 0;
}
