/*
 * The host's HTTP proxies: which flows go through one, and what is said to it. The settings are
 * trusted, and a proxy's reply is not. tests/fuzz/ferry_fuzz.c tries both.
 */
#pragma once

#include "base/arena.h"
#include "policy/address.h"

enum { CORRAL_PROXY_REPLY_MAX = 8 << 10 };

struct corral_proxy {
    const char *host; /* NULL if there is none. */
    uint16_t port;
    const char *place;         /* HOST:PORT. */
    const char *authorization; /* A whole header line, or empty. */
};

struct corral_proxies {
    struct corral_proxy plain, other; /* For port 80, and for the rest. */
    struct corral_proxy_exception *exceptions;
    size_t n_exceptions;
};

/* `env` is as in FerryStart. No error quotes a password. */
int corral_proxies_parse(struct corral_arena *arena, char *const *env, size_t n_env,
                         struct corral_proxies *ret_proxies, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* NULL if the connection is direct. `address` counts only if the name is empty. */
const struct corral_proxy *corral_proxies_choose(const struct corral_proxies *proxies,
                                                 const char *name,
                                                 const struct corral_address *address,
                                                 uint16_t port);
/* Whether a proxy would take the name on some port, so that only the proxy may know of it. */
bool corral_proxies_may_take(const struct corral_proxies *proxies, const char *name);

char *corral_proxy_request(struct corral_arena *arena, const struct corral_proxy *proxy,
                           const char *host, uint16_t port);

/* Returns the size of the reply to CONNECT, or 0 if there is more to come, or -EPROTO. */
int corral_proxy_parse_reply(const char *data, size_t size, int *ret_status) CORRAL_MUST_CHECK;
