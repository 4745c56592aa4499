/*
 * A step that is under way has no owner: its lock says whether anyone is still taking it.
 */
#include "workspace/step.h"

#include <string.h>

#include "base/message.h"
#include "base/schema.h"
#include "base/text.h"
#include "workspace/checkpoint.h"
#include "workspace/claim.h"
#include "workspace/journal.h"
#include "workspace/prune.h"
#include "workspace/reversal.h"

enum { PATIENCE_US = 30 * 1000000 };

static int open_up(struct corral_txn *txn)
{
    int r;

    if ((r = corral_txn_save(txn, CORRAL_TXN(BEGINNING))) < 0 || (r = corral_txn_claim(txn)) < 0 ||
        (r = corral_journal_fence(&txn->site, txn->fd, NULL, false)) < 0 ||
        (r = corral_site_checkpoint(&txn->site, CORRAL_SITE_LIMITED, &txn->record->before)) < 0)
        return r;
    return corral_txn_save(txn, CORRAL_TXN(OPEN));
}

int corral_step_begin(struct corral_txn *txn, const Corral__BeginTransaction *request)
{
    struct corral_undo *undo = txn->site.undo;
    const char *root;
    int r;

    if (strlen(request->label) > CORRAL_LABEL_MAX ||
        !corral_text_valid(request->label, strlen(request->label)))
        return CORRAL_FAIL(undo->err, USAGE, EINVAL, "shorten it",
                           "a label must be UTF-8 text of at most %d bytes", CORRAL_LABEL_MAX);
    if ((r = corral_coverage_check(request->coverage, undo->err)) < 0 ||
        (r = corral_site_resolve(undo, request->workspace, true, &root)) < 0)
        return r;

    corral_prune_if_due(undo, undo->state);
    if ((r = corral_txn_create(txn, undo->state, root, request->coverage)) < 0)
        return r;
    txn->record->label = corral_arena_strdup(undo->arena, request->label);
    if (!request->detached)
        txn->record->owner = corral_message_copy(undo->arena, &undo->self->record.base);

    if ((r = corral_arena_check(undo->arena, undo->err)) < 0 || (r = open_up(txn)) < 0)
        corral_txn_erase(txn);
    return r;
}

/* A full store must not keep a transaction open, and with `discard` nothing may. */
static int record_outcome(struct corral_txn *txn, bool discard)
{
    struct corral_error *err = txn->site.undo->err;
    Corral__Checkpoint **after = &txn->record->after;
    int r = discard ? 0 : corral_site_checkpoint(&txn->site, 0, after);

    if (discard || (r == -EDQUOT && err->kind == CORRAL_ERROR_LIMIT))
        r = corral_site_checkpoint(&txn->site, CORRAL_SITE_OUTLINE, after);
    if (r < 0 && !discard && err->kind != CORRAL_ERROR_CANCELLED)
        corral_error_advise_more(err, "`corral txn accept --discard %s` needs no checkpoint",
                                 txn->record->id);
    return discard && r != -ECANCELED ? 0 : r;
}

static int accept(struct corral_txn *txn, bool discard)
{
    struct corral_undo *undo = txn->site.undo;
    Corral__Transaction *record = txn->record;
    Corral__Owner *owner = record->owner;
    bool was_open = record->state == CORRAL_TXN(OPEN);

    discard |=
        record->state == CORRAL_TXN(ACCEPTING) && txn->stored->step && txn->stored->step->discard;
    if (!was_open && record->state != CORRAL_TXN(ACCEPTING))
        corral_reversal_abandon(txn);
    if (!(txn->stored->step = corral_schema_new(undo->arena, &corral__step__descriptor)))
        return CORRAL_FAIL_MEMORY(undo->err);
    txn->stored->step->discard = discard;
    record->owner = NULL;

    int r = corral_txn_save(txn, CORRAL_TXN(ACCEPTING)) ?: record_outcome(txn, discard);
    txn->stored->step = NULL;
    record->left = record->after;
    if (r == 0)
        r = corral_txn_save(txn, CORRAL_TXN(ACCEPTED));
    if (r == 0 || !was_open)
        return r;

    struct corral_error why = *undo->err;
    record->owner = owner;
    record->after = record->left = NULL;
    bool back = corral_txn_save(txn, CORRAL_TXN(OPEN)) == 0;
    *undo->err = why;
    if (!back) {
        corral_error_locate(undo->err, "the transaction %s may be left unfinished", record->id);
        corral_error_advise(undo->err,
                            "mend that, and run `corral txn recover` or accept it again");
    }
    return r;
}

static bool may_take(const Corral__Transaction *record, Corral__TransactionState via, bool force)
{
    if (record->state == via)
        return true;
    switch (via) {
    case CORRAL_TXN(ACCEPTING):
        return record->state == CORRAL_TXN(OPEN) || (force && corral_txn_holds(record));
    case CORRAL_TXN(ROLLING_BACK):
        return record->state == CORRAL_TXN(OPEN);
    case CORRAL_TXN(RESTORING):
        return corral_txn_is_finished(record);
    default:
        /* One that was accepted half way through a step still has what that step replaced. */
        return corral_txn_is_finished(record) &&
               (record->state != CORRAL_TXN(ACCEPTED) || record->replaced);
    }
}

static int refuse_state(const struct corral_txn *txn)
{
    static const struct {
        const char *state, *remedy;
    } words[] = {
        [CORRAL_TXN(BEGINNING)] = {"never began", "run `corral txn recover`"},
        [CORRAL_TXN(OPEN)] = {"is still open", "accept it, or roll it back"},
        [CORRAL_TXN(ACCEPTED)] = {"has been accepted", "`corral txn restore` takes it back"},
        [CORRAL_TXN(ROLLED_BACK)] = {"has been rolled back",
                                     "`corral txn undo-restore` brings its changes back"},
        [CORRAL_TXN(RESTORED)] = {"has been restored",
                                  "`corral txn undo-restore` brings its changes back"},
        [CORRAL_TXN(UNDOING)] = {0},
    };
    const __typeof__(*words) *said = &words[txn->record->state];

    return CORRAL_FAIL(txn->site.undo->err, STATE, EALREADY,
                       said->remedy ?: "run `corral txn recover`", "the transaction %s %s",
                       txn->record->id, said->state ?: "was interrupted in another step");
}

int corral_step_take(struct corral_txn *txn, Corral__TransactionState via,
                     struct corral_step_options options)
{
    int r;

    if (!may_take(txn->record, via, options.force))
        return refuse_state(txn);
    if ((r = corral_txn_claim(txn)) < 0 && via != CORRAL_TXN(ACCEPTING))
        return r;

    /* Accepting changes no file, so it can do without a claim that has been lost to another. */
    r = corral_journal_fence(&txn->site, txn->fd, options.except, options.force);
    if (r == 0)
        r = via == CORRAL_TXN(ACCEPTING) ? accept(txn, options.discard)
                                         : corral_reversal_run(txn, via, options);
    if (r < 0 && corral_txn_is_finished(txn->record))
        corral_claim_drop(txn->record->id);
    return r;
}

int corral_undo_begin(struct corral_undo *undo, const Corral__BeginTransaction *request,
                      Corral__Transaction **ret_transaction)
{
    CORRAL_AUTO_TXN struct corral_txn txn = CORRAL_TXN_FOR(undo);
    int r = corral_step_begin(&txn, request);

    if (r == 0)
        *ret_transaction = corral_txn_present(undo->self, txn.record);
    return r;
}

static int take(struct corral_undo *undo, const Corral__TransactionStep *request,
                Corral__TransactionState via, Corral__Transaction **ret_transaction)
{
    CORRAL_AUTO_TXN struct corral_txn txn = CORRAL_TXN_FOR(undo);
    struct corral_step_options options = {request->force, request->discard};
    int r;

    if (request->discard && via != CORRAL_TXN(ACCEPTING) && via != CORRAL_TXN(ROLLING_BACK))
        return CORRAL_FAIL(undo->err, USAGE, EINVAL, "leave it out",
                           "discard is only for accept and rollback");
    if ((r = corral_txn_open(&txn, undo->state, request->id)) < 0 ||
        (r = corral_txn_lock(&txn, PATIENCE_US)) < 0 ||
        (r = corral_step_take(&txn, via, options)) < 0)
        return r;
    *ret_transaction = corral_txn_present(undo->self, txn.record);
    return 0;
}

int corral_undo_accept(struct corral_undo *undo, const Corral__TransactionStep *request,
                       Corral__Transaction **ret_transaction)
{
    return take(undo, request, CORRAL_TXN(ACCEPTING), ret_transaction);
}

int corral_undo_rollback(struct corral_undo *undo, const Corral__TransactionStep *request,
                         Corral__Transaction **ret_transaction)
{
    return take(undo, request, CORRAL_TXN(ROLLING_BACK), ret_transaction);
}

int corral_undo_restore(struct corral_undo *undo, const Corral__TransactionStep *request,
                        Corral__Transaction **ret_transaction)
{
    return take(undo, request, CORRAL_TXN(RESTORING), ret_transaction);
}

int corral_undo_undo_restore(struct corral_undo *undo, const Corral__TransactionStep *request,
                             Corral__Transaction **ret_transaction)
{
    return take(undo, request, CORRAL_TXN(UNDOING), ret_transaction);
}
