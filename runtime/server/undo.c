/*
 * The workspace room checks the requests. All but the handler runs on a job's thread.
 */
#include "server/undo.h"

#include "server/hosted.h"
#include "server/job.h"

#define BODY(name) CORRAL__REQUEST__BODY_##name

#define TRANSACTION(job) CORRAL_ANSWER(job, TRANSACTION, transaction)

static int begin(struct corral_job *job)
{
    return corral_undo_begin(&job->undo, job->request->begin_transaction, TRANSACTION(job));
}

/* Not a rollback, which would take back whatever has been done in the workspace since. */
static int retract_begin(struct corral_job *job)
{
    Corral__TransactionStep step = CORRAL__TRANSACTION_STEP__INIT;
    Corral__Transaction *accepted;

    step.id = job->reply.transaction->id;
    step.discard = true;
    return corral_undo_accept(&job->undo, &step, &accepted);
}

static int accept_changes(struct corral_job *job)
{
    return corral_undo_accept(&job->undo, job->request->accept_transaction, TRANSACTION(job));
}

static int rollback(struct corral_job *job)
{
    return corral_undo_rollback(&job->undo, job->request->rollback_transaction, TRANSACTION(job));
}

static int restore(struct corral_job *job)
{
    return corral_undo_restore(&job->undo, job->request->restore_transaction, TRANSACTION(job));
}

static int undo_restore(struct corral_job *job)
{
    return corral_undo_undo_restore(&job->undo, job->request->undo_restore, TRANSACTION(job));
}

static int recover(struct corral_job *job)
{
    return corral_undo_recover(&job->undo, job->request->recover_transactions,
                               CORRAL_ANSWER(job, RECOVERY, recovery));
}

static int list(struct corral_job *job)
{
    return corral_undo_list(&job->undo, job->request->list_transactions,
                            CORRAL_ANSWER(job, TRANSACTIONS, transactions));
}

static int inspect(struct corral_job *job)
{
    return corral_undo_inspect(&job->undo, job->request->inspect_transaction, TRANSACTION(job));
}

/* Any session may have written the files. */
static int equip_diff(struct corral_job *job, struct corral_error *err)
{
    if (!job->request->get_diff->redact)
        return 0;

    CORRAL_AUTO_VEIL struct corral_veil *veil = corral_hosted_veil_all(job->connection->server);
    return (job->undo.censor = corral_veil_censor(veil)) ? 0 : CORRAL_FAIL_MEMORY(err);
}

static int diff(struct corral_job *job)
{
    return corral_undo_diff(&job->undo, job->request->get_diff, CORRAL_ANSWER(job, DIFF, diff));
}

static int list_executions(struct corral_job *job)
{
    return corral_undo_list_executions(&job->undo, job->request->list_executions,
                                       CORRAL_ANSWER(job, EXECUTIONS, executions));
}

static int prune(struct corral_job *job)
{
    return corral_undo_prune(&job->undo, job->request->prune, CORRAL_ANSWER(job, PRUNED, pruned));
}

static const struct corral_job_kind kinds[] = {
    [BODY(BEGIN_TRANSACTION)] = {begin, retract_begin, .needs_host = true},
    [BODY(ACCEPT_TRANSACTION)] = {accept_changes},
    [BODY(ROLLBACK_TRANSACTION)] = {rollback},
    [BODY(RESTORE_TRANSACTION)] = {restore},
    [BODY(UNDO_RESTORE)] = {undo_restore},
    [BODY(RECOVER_TRANSACTIONS)] = {recover},
    [BODY(LIST_TRANSACTIONS)] = {list},
    [BODY(INSPECT_TRANSACTION)] = {inspect},
    [BODY(GET_DIFF)] = {diff, .needs_host = true, .equip = equip_diff},
    [BODY(LIST_EXECUTIONS)] = {list_executions},
    [BODY(PRUNE)] = {prune},
};

int corral_handle_undo(struct corral_call *call)
{
    const Corral__Request *request = call->request;

    if (request->body_case == BODY(BEGIN_TRANSACTION) && !*request->begin_transaction->workspace) {
        if (!call->server->ambient.cwd)
            return CORRAL_FAIL(&call->err, USAGE, ENOENT, "name the workspace",
                               "the server has no working directory");
        request->begin_transaction->workspace = (char *)call->server->ambient.cwd;
    }
    return corral_job_start(call, &kinds[request->body_case]);
}
