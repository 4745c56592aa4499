/*
 * A connection's requests take turns, so one that follows UnlockVault finds the vault open. A value
 * or a key waits for its turn in a safe, and not in the job's copy of the request.
 */
#include "server/vault.h"

#include "server/job.h"

#define BODY(name) CORRAL__REQUEST__BODY_##name

static struct corral_vault_key *key_of_server(const struct corral_job *job)
{
    return &job->connection->server->supervisor.vault_key;
}

/* Another connection may change the server's key while the thread runs. */
static int copy_key(struct corral_job *job, struct corral_error *err)
{
    const struct corral_safe *bytes = &key_of_server(job)->bytes;

    return bytes->data ? corral_safe_new(bytes->data, bytes->size, &job->vault_key.bytes, err) : 0;
}

static void install_key(struct corral_job *job, struct corral_promise *promise)
{
    corral_safe_free(&key_of_server(job)->bytes);
    *key_of_server(job) = job->vault_key;
    job->vault_key = (struct corral_vault_key){0};
    corral_promise_keep(job->connection, promise, corral_reply_done());
}

static int put(struct corral_job *job)
{
    const Corral__PutSecret *request = job->request->put_secret;
    Corral__SecretValue given = CORRAL__SECRET_VALUE__INIT;

    given.secret = request->secret ? request->secret->secret : NULL;
    given.value = (ProtobufCBinaryData){job->secret.size, job->secret.data};
    return corral_vault_put(job->undo.state, &job->vault_key, &given, request->update, &job->arena,
                            CORRAL_ANSWER(job, SECRETS, secrets), &job->err);
}

static int remove_secret(struct corral_job *job)
{
    job->reply = corral_reply_done();
    return corral_vault_remove(job->undo.state, &job->vault_key, job->request->remove_secret->name,
                               &job->err);
}

static int list(struct corral_job *job)
{
    return corral_vault_list(job->undo.state, &job->vault_key, &job->arena,
                             CORRAL_ANSWER(job, SECRETS, secrets), &job->err);
}

static Corral__VaultKey *given_key(const Corral__Request *request)
{
    if (request->body_case == BODY(UNLOCK_VAULT))
        return request->unlock_vault->key;
    return request->body_case == BODY(SET_VAULT_KEY) ? request->set_vault_key->key : NULL;
}

/* It borrows the job's safe. */
static struct corral_credential credential_of(const struct corral_job *job)
{
    if (!job->secret.size)
        return (struct corral_credential){CORRAL_PROTECTION(KEY_FILE)};
    return (struct corral_credential){given_key(job->request)->passphrase.len
                                          ? CORRAL_PROTECTION(PASSPHRASE)
                                          : CORRAL_PROTECTION(HOST_KEY),
                                      job->secret};
}

/* With no key, that of the job stays empty, and installing it locks the vault. */
static int unlock(struct corral_job *job)
{
    struct corral_credential credential = credential_of(job);

    if (!credential.bytes.size)
        return 0;
    return corral_vault_unlock(job->undo.state, &credential, &job->vault_key, &job->err);
}

static int set_key(struct corral_job *job)
{
    struct corral_credential credential = credential_of(job);

    return corral_vault_rekey(job->undo.state, &job->vault_key, &credential, &job->err);
}

static const struct corral_job_kind kinds[] = {
    [BODY(PUT_SECRET)] = {put, .queues = true, .equip = copy_key},
    [BODY(REMOVE_SECRET)] = {remove_secret, .queues = true, .equip = copy_key},
    [BODY(LIST_SECRETS)] = {list, .queues = true, .equip = copy_key, .needs_host = true},
    [BODY(UNLOCK_VAULT)] = {unlock, .queues = true, .conclude = install_key},
    [BODY(SET_VAULT_KEY)] = {set_key, .queues = true, .equip = copy_key, .conclude = install_key},
};

int corral_handle_vault(struct corral_call *call)
{
    const Corral__Request *request = call->request;
    Corral__VaultKey *key = given_key(request);
    const ProtobufCBinaryData *secret = NULL;

    if (key && key->passphrase.len && key->key.len)
        return CORRAL_FAIL(&call->err, USAGE, EINVAL, "give one of them",
                           "the request has both a passphrase and a key");
    if (key)
        secret = key->passphrase.len ? &key->passphrase : &key->key;
    else if (request->body_case == BODY(PUT_SECRET) && request->put_secret->secret)
        secret = &request->put_secret->secret->value;
    return corral_job_start_with(call, &kinds[request->body_case], secret);
}
