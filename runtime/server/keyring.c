/*
 * A change is answered once the ferry has reset the flows that it could no longer vouch for.
 */
#include "server/keyring.h"

#include "base/schema.h"
#include "base/text.h"
#include "policy/secrets.h"
#include "server/hosted.h"
#include "server/recheck.h"
#include "server/vault.h"
#include "session/secrets.h"

/* All but its value. */
static Corral__Secret describe(const Corral__Secret *given)
{
    Corral__Secret secret = CORRAL__SECRET__INIT;

    secret.name = given->name;
    secret.hosts = given->hosts;
    secret.n_hosts = given->n_hosts;
    secret.ask = given->ask;
    return secret;
}

static int check_given(Corral__SecretValue *const *all, size_t index, struct corral_error *err)
{
    const Corral__SecretValue *given = all[index];

    if (corral_secret_check(given->secret, err) < 0 ||
        corral_secret_check_value(given->secret->name, given->value.data, given->value.len, err) <
            0)
        return corral_error_code(err);
    CORRAL_EACH_IN (earlier, all, index)
        if (corral_text_is((*earlier)->secret->name, given->secret->name))
            return CORRAL_FAIL(err, USAGE, EINVAL, "remove one of the two",
                               "the secret %s is given twice", given->secret->name);
    return 0;
}

/* One that the policy names already keeps its variable, and stays a question if it was one. */
static void name_in(struct corral_arena *arena, Corral__SecretPolicy *policy,
                    const Corral__Secret *secret)
{
    Corral__SecretUse *use = corral_arena_alloc(arena, 1, sizeof(*use));
    size_t i = 0;

    if (!use)
        return;
    while (i < policy->n_use && !corral_text_is(policy->use[i]->name, secret->name))
        i++;
    *use = i < policy->n_use ? *policy->use[i] : (Corral__SecretUse)CORRAL__SECRET_USE__INIT;
    use->name = secret->name;
    use->hosts = secret->hosts;
    use->n_hosts = secret->n_hosts;
    use->ask |= secret->ask;
    if (i < policy->n_use)
        policy->use[i] = use;
    else
        CORRAL_APPEND(arena, policy->use, policy->n_use, use);
}

int corral_call_secrets(struct corral_call *call, Corral__SecretValue **given, size_t count,
                        const Corral__Policy **policy, struct corral_ambient *ambient)
{
    static const Corral__SecretPolicy none = CORRAL__SECRET_POLICY__INIT;
    const Corral__SecretPolicy *stated = (*policy)->secrets ?: &none;
    struct corral_arena *arena = &call->arena;

    if (count == 0)
        return 0;
    if (count > CORRAL_POLICY_SECRETS_MAX)
        return CORRAL_FAIL(&call->err, LIMIT, E2BIG, "give fewer",
                           "secrets: %zu are more than the limit of %d", count,
                           CORRAL_POLICY_SECRETS_MAX);

    Corral__Policy *whole = corral_arena_alloc(arena, 1, sizeof(*whole));
    Corral__SecretPolicy *secrets = corral_arena_alloc(arena, 1, sizeof(*secrets));
    if (!whole || !secrets)
        return CORRAL_FAIL_MEMORY(&call->err);

    *whole = **policy;
    *secrets = *stated;
    whole->secrets = secrets;
    secrets->n_use = 0;
    CORRAL_EACH_IN (use, stated->use, stated->n_use)
        CORRAL_APPEND(arena, secrets->use, secrets->n_use, *use);
    for (size_t i = 0; i < count; i++) {
        if (check_given(given, i, &call->err) < 0)
            return corral_schema_blame(&call->err,
                                       &(struct corral_place){NULL, "secrets", (ssize_t)i});
        name_in(arena, secrets, given[i]->secret);
    }

    *policy = whole;
    ambient->secrets = given;
    ambient->n_secrets = count;
    return corral_arena_check(arena, &call->err) ?: corral_policy_validate(whole, &call->err);
}

void corral_call_veil_offered(struct corral_call *call, struct corral_veil *veil,
                              Corral__SecretValue **given, size_t count,
                              const Corral__Policy *policy, const Corral__Context *context)
{
    const char *const *env = call->server->ambient.env;

    CORRAL_EACH_IN (secret, given, CORRAL_MIN(count, CORRAL_KEYRING_MAX))
        corral_veil_add(veil, (*secret)->value.data, (*secret)->value.len);
    if (context && context->n_env)
        corral_veil_add_variables(veil, policy, (const char *const *)context->env,
                                  CORRAL_MIN(context->n_env, CORRAL_CONTEXT_ENV_MAX));
    else
        corral_veil_add_variables(veil, policy, env, SIZE_MAX);
}

static int find_live(struct corral_call *call, const char *id, struct corral_session **ret_session)
{
    struct corral_hosted *hosted;
    int r = corral_hosted_find(call, id, &hosted);

    if (r < 0)
        return r;
    if (!hosted->session->plan->secrets.live)
        return CORRAL_FAIL(&call->err, NOT_LIVE, EPERM,
                           "start it with \"live\": [\"secrets\"] in its policy",
                           "the session \"%s\" was not started with live secrets", hosted->id);
    *ret_session = hosted->session;
    return 0;
}

static int refuse_missing(const char *name, struct corral_error *err)
{
    if (corral_secret_check_name(name, err) < 0)
        return corral_error_code(err);
    return CORRAL_FAIL(err, NOT_FOUND, ENOENT, "list its secrets, or add this one",
                       "the session has no secret %s", name);
}

static int add(struct corral_session *session, const Corral__SecretValue *given,
               struct corral_key **ret_key, struct corral_error *err)
{
    struct corral_keyring *keyring = &session->keyring;
    CORRAL_HOLD_KEYRING(keyring);

    if (corral_secret_check(given->secret, err) < 0 || !given->secret)
        return corral_error_code(err);

    Corral__Secret secret = describe(given->secret);
    if (corral_keyring_find(keyring, secret.name))
        return CORRAL_FAIL(err, STATE, EEXIST, "update it, or choose another name",
                           "the session has a secret %s already", secret.name);

    const char *variable = corral_secrets_variable(session->plan, secret.name);
    CORRAL_EACH_IN (key, keyring->keys, keyring->n_keys)
        if (!(*key)->retired && corral_text_is((*key)->variable ?: "", variable))
            return CORRAL_FAIL(err, STATE, EEXIST, "choose another name",
                               "the variable %s stands for the secret %s already", variable,
                               (*key)->secret->name);

    int r = corral_keyring_add(keyring, &secret, given->value.data, given->value.len, ret_key, err);
    if (r == 0)
        corral_secrets_apply_policy(session->plan, *ret_key);
    return r;
}

static int update(struct corral_session *session, const Corral__SecretValue *given,
                  struct corral_key **ret_key, struct corral_error *err)
{
    struct corral_keyring *keyring = &session->keyring;
    const char *name = given->secret ? given->secret->name : "";
    CORRAL_HOLD_KEYRING(keyring);

    struct corral_key *old = corral_keyring_find(keyring, name);
    if (!old || !given->secret)
        return refuse_missing(name, err);

    Corral__Secret secret = describe(given->secret->n_hosts ? given->secret : old->secret);
    ProtobufCBinaryData value =
        given->value.len ? given->value : (ProtobufCBinaryData){old->value.size, old->value.data};

    secret.ask |= given->secret->ask;
    int r =
        corral_secret_check(&secret, err)
            ?: corral_keyring_replace(keyring, old, &secret, value.data, value.len, ret_key, err);
    if (r == 0)
        corral_secrets_apply_policy(session->plan, *ret_key);
    return r;
}

int corral_handle_put_secret(struct corral_call *call)
{
    static const Corral__SecretValue none = CORRAL__SECRET_VALUE__INIT;
    const Corral__PutSecret *request = call->request->put_secret;
    Corral__SecretList list = CORRAL__SECRET_LIST__INIT;
    struct corral_session *session;
    struct corral_key *key = NULL;
    int r;

    if (!*request->session)
        return corral_handle_vault(call);

    if ((r = find_live(call, request->session, &session)) < 0 ||
        (r = (request->update ? update : add)(session, request->secret ?: &none, &key,
                                              &call->err)) < 0)
        return r;

    corral_crossing_on_keyring_changed(session);
    list.secrets = &key->secret;
    list.n_secrets = 1;
    return corral_recheck_then_reply(call, session, CORRAL_REPLY(SECRETS, secrets, &list));
}

static int retire(struct corral_keyring *keyring, const char *name, struct corral_error *err)
{
    CORRAL_HOLD_KEYRING(keyring);
    struct corral_key *key = corral_keyring_find(keyring, name);

    if (!key)
        return refuse_missing(name, err);
    corral_keyring_retire(keyring, key);
    return 0;
}

int corral_handle_remove_secret(struct corral_call *call)
{
    const Corral__RemoveSecret *request = call->request->remove_secret;
    struct corral_session *session;
    int r;

    if (!*request->session)
        return corral_handle_vault(call);
    if ((r = find_live(call, request->session, &session)) < 0 ||
        (r = retire(&session->keyring, request->name, &call->err)) < 0)
        return r;
    corral_crossing_on_keyring_changed(session);
    return corral_recheck_then_reply(call, session, corral_reply_done());
}

int corral_handle_list_secrets(struct corral_call *call)
{
    Corral__SecretList list = CORRAL__SECRET_LIST__INIT;
    const char *id = call->request->list_secrets->session;
    struct corral_hosted *hosted;

    if (!*id)
        return corral_handle_vault(call);
    if (corral_hosted_find(call, id, &hosted) < 0)
        return corral_error_code(&call->err);

    struct corral_keyring *keyring = &hosted->session->keyring;
    CORRAL_HOLD_KEYRING(keyring);
    CORRAL_EACH_IN (key, keyring->keys, keyring->n_keys)
        if (!(*key)->retired)
            CORRAL_APPEND(&call->arena, list.secrets, list.n_secrets, (*key)->secret);
    return corral_arena_check(&call->arena, &call->err)
               ?: corral_call_reply(call, CORRAL_REPLY(SECRETS, secrets, &list));
}
