/*
 * What a secret may be called, and the hosts that it may be bound to. No value comes here.
 */
#pragma once

#include "base/arena.h"
#include "corral/secrets.pb-c.h"
#include "policy/network.h"

enum { CORRAL_SECRET_NAME_MAX = 128, CORRAL_SECRET_HOSTS_MAX = 64 };

/* What is refused may be a value in the wrong place, so the message does not show it. */
int corral_secret_check_name(const char *name, struct corral_error *err) CORRAL_MUST_CHECK;
/* HOST or HOST:PORT. */
int corral_secret_check_host(const char *host, struct corral_error *err) CORRAL_MUST_CHECK;
/* Its name, and its hosts, of which it needs one. It may be NULL. */
int corral_secret_check(const Corral__Secret *secret, struct corral_error *err) CORRAL_MUST_CHECK;

/* Replaces a list of checked hosts by a canonical one in the arena: sorted, with nothing twice. */
void corral_secret_spell_hosts(struct corral_arena *arena, char ***hosts, size_t *count);

/* Whether `bound`, one of a secret's hosts, covers a canonical name or an address as text. */
bool corral_secret_host_covers(const char *bound, const char *host, uint32_t port);
/* False if it is plain that the rules neither allow nor ask about any host that `bound` covers. */
bool corral_secret_host_may_open(const char *bound, const struct corral_network_rules *rules);
