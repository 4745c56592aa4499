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

#define CORRAL_PROTECTION(name) CORRAL__PROTECTION__PROTECTION_##name

enum {
    CORRAL_VAULT_MAX = 512, /* Secrets. */
    CORRAL_VAULT_KEY_SIZE = 32,
    CORRAL_PASSPHRASE_MAX = 1024,
};

/* A passphrase or a host's key, as it was given. For a key file it has no bytes. */
struct corral_credential {
    Corral__Protection protection;
    struct corral_safe bytes;
};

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

/* The answer to ListSecrets, in the arena. */
int corral_vault_list(const char *state, const struct corral_vault_key *key,
                      struct corral_arena *arena, Corral__SecretList **ret_list,
                      struct corral_error *err) CORRAL_MUST_CHECK;

/* What kind of key it needs, which takes none to find out. Or a negative errno. */
int corral_vault_protection(const char *state, struct corral_error *err) CORRAL_MUST_CHECK;

/* Its name and its hosts, which an update may leave out. */
int corral_vault_check(const Corral__Secret *secret, bool update, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* The rest block: for a passphrase to be stretched, for other writers, or for the disk. */
int corral_vault_unlock(const char *state, const struct corral_credential *credential,
                        struct corral_vault_key *ret_key, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* As PutSecret. The answer lists that one secret, in the arena. */
int corral_vault_put(const char *state, const struct corral_vault_key *key,
                     const Corral__SecretValue *given, bool update, struct corral_arena *arena,
                     Corral__SecretList **ret_list, struct corral_error *err) CORRAL_MUST_CHECK;

int corral_vault_remove(const char *state, const struct corral_vault_key *key, const char *name,
                        struct corral_error *err) CORRAL_MUST_CHECK;

/* Encrypts it anew, and replaces *key with what opens it now. A key file is a new one too. */
int corral_vault_rekey(const char *state, struct corral_vault_key *key,
                       const struct corral_credential *credential, struct corral_error *err)
    CORRAL_MUST_CHECK;
