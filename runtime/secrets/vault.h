/*
 * The stored secrets: one encrypted file in the folder "vault" of the state folder, which every
 * plan hides. Trusts that folder to be this user's alone, and nothing in the file until it has been
 * authenticated.
 *
 * A reader takes no lock, since the file is only ever replaced whole (tests/integration/
 * test_vault.py).
 */
#pragma once

#include "base/arena.h"
#include "base/safe.h"
#include "corral/secrets.pb-c.h"

enum { CORRAL_VAULT_MAX = 512 }; /* Secrets. */

/* What opens a vault that has no key file. It starts zeroed, which is no key. */
struct corral_vault_key {
    struct corral_safe bytes; /* Already derived, so that using it takes no time. */
};

struct corral_stored {
    Corral__Secret *secret;
    struct corral_safe value;
};

/* A vault as it was when it was opened. It starts zeroed. */
struct corral_vault {
    struct corral_arena arena;
    Corral__Protection protection;
    struct corral_stored *secrets; /* In the order of their names. */
    size_t n_secrets;
};

#define CORRAL_AUTO_VAULT __attribute__((cleanup(corral_vault_close)))

/*
 * `state` is corral_state_path(), and `key` may be NULL. Where there is no vault, this costs one
 * failed open() and gives an empty one. One that the key does not open gives -ENOKEY, with the kind
 * DENIED and a remedy that says how to unlock it.
 */
int corral_vault_open(const char *state, const struct corral_vault_key *key,
                      struct corral_vault *ret_vault, struct corral_error *err) CORRAL_MUST_CHECK;
void corral_vault_close(struct corral_vault *vault);

/* NULL if there is none of that name. */
struct corral_stored *corral_vault_find(const struct corral_vault *vault, const char *name);
