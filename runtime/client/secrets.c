/*
 * Requests about secrets and their detection. They point at the caller's values, so the only copy
 * is the frame, which the channel wipes.
 *
 * The supervisor judges the values. What is refused here is something empty, to which the protocol
 * gives a meaning of its own: the vault for a session, the key file for a passphrase, all for none.
 */
#include "client/spec.h"

static int refuse_empty(const char *what, const char *remedy, struct corral_failure *failure)
{
    struct corral_error err;

    return corral_failure_report(CORRAL_FAIL(&err, USAGE, EINVAL, remedy, "the %s is empty", what),
                                 &err, failure);
}

/* `field` is the session in the message's body. */
static int make_in(struct corral_client *client, const char *session, Corral__Request *message,
                   char **field, struct corral_request **ret_request,
                   struct corral_failure *failure)
{
    if (session && !*session)
        return refuse_empty("session's id", "give an id, or NULL for the vault", failure);
    *field = (char *)(session ?: "");
    return corral_request_make(client, message, ret_request, failure);
}

static int put(struct corral_client *client, bool update, const char *session, const char *name,
               const char *const *hosts, const void *value, size_t size, unsigned flags,
               struct corral_request **ret_request, struct corral_failure *failure)
{
    Corral__Secret secret = CORRAL__SECRET__INIT;
    Corral__SecretValue whole = CORRAL__SECRET_VALUE__INIT;
    Corral__PutSecret body = CORRAL__PUT_SECRET__INIT;
    struct corral_error err;
    int r = corral_failure_check_flags(flags, CORRAL_SECRET_ASK, &err);

    if (r < 0)
        return corral_failure_report(r, &err, failure);
    if (value && size == 0)
        return refuse_empty("value", "give one, or NULL for an update to keep it", failure);
    if (hosts && !*hosts)
        return refuse_empty("list of hosts", "name one, or give NULL for an update to keep them",
                            failure);

    secret.name = (char *)(name ?: "");
    secret.hosts = (char **)hosts;
    secret.n_hosts = corral_spec_length(hosts);
    secret.ask = (flags & CORRAL_SECRET_ASK) != 0;
    whole.secret = &secret;
    whole.value = (ProtobufCBinaryData){value ? size : 0, (uint8_t *)value};
    body.secret = &whole;
    body.update = update;
    return make_in(client, session, CORRAL_MESSAGE(PUT_SECRET, put_secret, &body), &body.session,
                   ret_request, failure);
}

int corral_client_add_secret(struct corral_client *client, const char *session, const char *name,
                             const char *const *hosts, const void *value, size_t size,
                             unsigned flags, struct corral_request **ret_request,
                             struct corral_failure *failure)
{
    return put(client, false, session, name, hosts, value, size, flags, ret_request, failure);
}

int corral_client_update_secret(struct corral_client *client, const char *session, const char *name,
                                const char *const *hosts, const void *value, size_t size,
                                unsigned flags, struct corral_request **ret_request,
                                struct corral_failure *failure)
{
    return put(client, true, session, name, hosts, value, size, flags, ret_request, failure);
}

int corral_client_remove_secret(struct corral_client *client, const char *session, const char *name,
                                struct corral_request **ret_request, struct corral_failure *failure)
{
    Corral__RemoveSecret body = CORRAL__REMOVE_SECRET__INIT;

    body.name = (char *)(name ?: "");
    return make_in(client, session, CORRAL_MESSAGE(REMOVE_SECRET, remove_secret, &body),
                   &body.session, ret_request, failure);
}

int corral_client_list_secrets(struct corral_client *client, const char *session,
                               struct corral_request **ret_request, struct corral_failure *failure)
{
    Corral__ListSecrets body = CORRAL__LIST_SECRETS__INIT;

    return make_in(client, session, CORRAL_MESSAGE(LIST_SECRETS, list_secrets, &body),
                   &body.session, ret_request, failure);
}

static int fill_key(enum corral_key_kind kind, const void *data, size_t size, Corral__VaultKey *key,
                    struct corral_error *err)
{
    ProtobufCBinaryData bytes = {data ? size : 0, (uint8_t *)data};

    corral__vault_key__init(key);
    if (kind == CORRAL_KEY_PASSPHRASE && bytes.len > 0)
        key->passphrase = bytes;
    else if (kind == CORRAL_KEY_HOST && bytes.len > 0)
        key->key = bytes;
    else if (kind != CORRAL_KEY_FILE || data)
        return CORRAL_FAIL(err, USAGE, EINVAL,
                           "give a passphrase or a key that is not empty, or NULL for the key file",
                           "the key does not fit its kind");
    return 0;
}

int corral_client_unlock_vault(struct corral_client *client, enum corral_key_kind kind,
                               const void *key, size_t size, struct corral_request **ret_request,
                               struct corral_failure *failure)
{
    Corral__VaultKey filled;
    Corral__UnlockVault body = CORRAL__UNLOCK_VAULT__INIT;
    struct corral_error err;
    int r = fill_key(kind, key, size, &filled, &err);

    if (r < 0)
        return corral_failure_report(r, &err, failure);
    body.key = &filled;
    return corral_request_make(client, CORRAL_MESSAGE(UNLOCK_VAULT, unlock_vault, &body),
                               ret_request, failure);
}

int corral_client_lock_vault(struct corral_client *client, struct corral_request **ret_request,
                             struct corral_failure *failure)
{
    Corral__UnlockVault body = CORRAL__UNLOCK_VAULT__INIT;

    return corral_request_make(client, CORRAL_MESSAGE(UNLOCK_VAULT, unlock_vault, &body),
                               ret_request, failure);
}

int corral_client_set_vault_key(struct corral_client *client, enum corral_key_kind kind,
                                const void *key, size_t size, struct corral_request **ret_request,
                                struct corral_failure *failure)
{
    Corral__VaultKey filled;
    Corral__SetVaultKey body = CORRAL__SET_VAULT_KEY__INIT;
    struct corral_error err;
    int r = fill_key(kind, key, size, &filled, &err);

    if (r < 0)
        return corral_failure_report(r, &err, failure);
    body.key = &filled;
    return corral_request_make(client, CORRAL_MESSAGE(SET_VAULT_KEY, set_vault_key, &body),
                               ret_request, failure);
}

int corral_client_get_detection(struct corral_client *client, struct corral_request **ret_request,
                                struct corral_failure *failure)
{
    Corral__GetDetection body = CORRAL__GET_DETECTION__INIT;

    return corral_request_make(client, CORRAL_MESSAGE(GET_DETECTION, get_detection, &body),
                               ret_request, failure);
}

int corral_client_change_detection(struct corral_client *client, const char *change,
                                   struct corral_request **ret_request,
                                   struct corral_failure *failure)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    ProtobufCMessage *body = NULL;
    struct corral_error err;
    int r = corral_spec_read_json(&arena, &corral__change_detection__descriptor, change ?: "",
                                  &body, &err);

    if (r < 0)
        return corral_failure_report(r, &err, failure);
    return corral_request_make(
        client, CORRAL_MESSAGE(CHANGE_DETECTION, change_detection, (Corral__ChangeDetection *)body),
        ret_request, failure);
}

int corral_client_scan_text(struct corral_client *client, const void *text, size_t size,
                            struct corral_request **ret_request, struct corral_failure *failure)
{
    Corral__ScanForSecrets body = CORRAL__SCAN_FOR_SECRETS__INIT;

    body.text = (ProtobufCBinaryData){size, (uint8_t *)text};
    return corral_request_make(client, CORRAL_MESSAGE(SCAN_FOR_SECRETS, scan_for_secrets, &body),
                               ret_request, failure);
}

int corral_client_scan_file(struct corral_client *client, const char *path,
                            struct corral_request **ret_request, struct corral_failure *failure)
{
    Corral__ScanForSecrets body = CORRAL__SCAN_FOR_SECRETS__INIT;

    if (!path || !*path)
        return refuse_empty("path", "give an absolute path", failure);
    body.path = (char *)path;
    return corral_request_make(client, CORRAL_MESSAGE(SCAN_FOR_SECRETS, scan_for_secrets, &body),
                               ret_request, failure);
}

int corral_client_list_secret_answers(struct corral_client *client, const char *session,
                                      struct corral_request **ret_request,
                                      struct corral_failure *failure)
{
    Corral__ListSecretAnswers body = CORRAL__LIST_SECRET_ANSWERS__INIT;

    body.session = (char *)(session ?: "");
    return corral_request_make(client,
                               CORRAL_MESSAGE(LIST_SECRET_ANSWERS, list_secret_answers, &body),
                               ret_request, failure);
}

int corral_client_clear_secret_answers(struct corral_client *client, const char *session,
                                       const char *const *paths,
                                       struct corral_request **ret_request,
                                       struct corral_failure *failure)
{
    Corral__ClearSecretAnswers body = CORRAL__CLEAR_SECRET_ANSWERS__INIT;

    if (paths && !*paths)
        return refuse_empty("list of paths", "name one, or give NULL for all of them", failure);
    body.session = (char *)(session ?: "");
    body.paths = (char **)paths;
    body.n_paths = corral_spec_length(paths);
    return corral_request_make(client,
                               CORRAL_MESSAGE(CLEAR_SECRET_ANSWERS, clear_secret_answers, &body),
                               ret_request, failure);
}
