#include "secrets/vault.h"

#include <string.h>

#include "base/fd.h"
#include "base/path.h"

int corral_vault_open(const char *state, const struct corral_vault_key *key,
                      struct corral_vault *ret_vault, struct corral_error *err)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    const char *path = corral_path_join(&arena, state, "vault/secrets");

    (void)key;
    if (access(path, F_OK) == 0)
        return CORRAL_FAIL(err, UNSUPPORTED, ENOTSUP, "use a later Corral", "cannot read %s", path);
    *ret_vault = (struct corral_vault){.protection = CORRAL__PROTECTION__PROTECTION_KEY_FILE};
    return 0;
}

void corral_vault_close(struct corral_vault *vault)
{
    CORRAL_EACH_IN (stored, vault->secrets, vault->n_secrets)
        corral_safe_free(&stored->value);
    corral_arena_free(&vault->arena);
    *vault = (struct corral_vault){0};
}

struct corral_stored *corral_vault_find(const struct corral_vault *vault, const char *name)
{
    CORRAL_EACH_IN (stored, vault->secrets, vault->n_secrets)
        if (strcmp(stored->secret->name, name) == 0)
            return stored;
    return NULL;
}
