#include "session/secrets.h"

#include "session/session.h"

static int load_variable(struct corral_keyring *keyring, const Corral__SecretUse *use,
                         const struct corral_safe *value, struct corral_key **ret_key,
                         struct corral_error *err)
{
    Corral__Secret secret = CORRAL__SECRET__INIT;

    if (!value->size) {
        corral_error_fill(err, CORRAL_ERROR_NOT_FOUND, ENOENT, NULL,
                          "the secret %s has no value: the variable is empty or not set",
                          use->name);
        corral_error_advise(err, "export %s, or use a stored secret", use->name);
        return corral_error_code(err);
    }
    secret.name = use->name;
    secret.hosts = use->hosts;
    secret.n_hosts = use->n_hosts;
    return corral_keyring_add(keyring, &secret, value->data, value->size, ret_key, err);
}

CORRAL_RARE int corral_secrets_load(struct corral_session *session, struct corral_plan *plan,
                                    struct corral_error *err)
{
    const Corral__SecretPolicy *policy = plan->secrets.effective;
    struct corral_keyring *keyring = &session->keyring;
    CORRAL_HOLD_KEYRING(keyring);

    for (size_t i = 0; i < policy->n_use; i++) {
        const Corral__SecretUse *use = policy->use[i];
        struct corral_key *key;
        int r = load_variable(keyring, use, &plan->secrets.values[i], &key, err);

        if (r < 0)
            return r;
        key->secret->ask |= use->ask;
        key->variable =
            corral_arena_strdup(&keyring->arena, *use->variable ? use->variable : use->name);
    }
    corral_secret_plan_forget_values(&plan->secrets);
    return corral_arena_check(&keyring->arena, err);
}

int corral_secrets_disguise(struct corral_session *session, struct corral_command *command,
                            struct corral_arena *arena, struct corral_error *err)
{
    struct corral_keyring *keyring = corral_session_keyring(session);
    char **env = NULL, **argv = NULL, *text;
    size_t n_env = 0, argc = 0;
    CORRAL_HOLD_KEYRING(keyring);

    if (!keyring->n_keys)
        return 0;

    /* Of two variables with one name, the later counts. */
    CORRAL_EACH_IN (entry, session->plan->env, session->plan->n_env)
        if ((text = corral_keyring_disguise(keyring, arena, *entry)))
            CORRAL_APPEND(arena, env, n_env, text);
    CORRAL_EACH_IN (key, keyring->keys, keyring->n_keys)
        if ((*key)->variable && !(*key)->retired)
            CORRAL_APPEND(arena, env, n_env,
                          corral_arena_printf(arena, "%s=%s", (*key)->variable, (*key)->stand_in));
    CORRAL_EACH_IN (entry, command->env, command->n_env)
        CORRAL_APPEND(arena, env, n_env, corral_keyring_disguise(keyring, arena, *entry) ?: *entry);
    CORRAL_EACH_IN (word, command->argv, command->argc)
        CORRAL_APPEND(arena, argv, argc, corral_keyring_disguise(keyring, arena, *word) ?: *word);

    command->env = env;
    command->n_env = n_env;
    command->argv = argv;
    return corral_arena_check(arena, err);
}
