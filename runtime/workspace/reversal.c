/*
 * Until the swap, a failure leaves the workspace and the record as they were. From the swap on, the
 * only way is forward.
 */
#include "workspace/reversal.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/schema.h"
#include "base/text.h"
#include "workspace/changes.h"
#include "workspace/makeover.h"

enum { NAMED_MAX = 3 };

struct reversal {
    struct corral_txn *txn;
    struct corral_undo *undo;
    Corral__TransactionState via;
    bool force, discard, resumed;
    Corral__Checkpoint *now, *to;
};

/* The changes since we last left the workspace, less those that agree with where it is going. */
struct later_edits {
    struct corral_change_reader reader;
    struct corral_page page;
    bool resumed;
};

static int read_later_edit(struct corral_change_reader *reader, const struct corral_change *change,
                           struct corral_error *err)
{
    struct later_edits *edits = CORRAL_OWNER(reader, struct later_edits, reader);

    /* A swap removes a folder before a file takes its name, and may have stopped in between. */
    if (corral_entry_alike(change->after, change->third) || (edits->resumed && !change->after))
        return 0;
    return edits->page.reader.read(&edits->page.reader, change, err);
}

static int find_later_edits(const struct reversal *reversal, const Corral__Checkpoint *since,
                            Corral__Diff *ret_edits)
{
    struct later_edits edits = {
        {read_later_edit}, corral_page_make(reversal->undo->arena), reversal->resumed};
    int r = corral_changes_read(&reversal->txn->site.store, since ?: reversal->to, reversal->now,
                                reversal->to, &edits.reader, reversal->undo->err);

    *ret_edits = edits.page.diff;
    return r;
}

static int refuse_edits(const struct reversal *reversal, const Corral__Diff *edits)
{
    struct corral_undo *undo = reversal->undo;
    uint64_t count = edits->n_changes + edits->omitted;
    const char *names = "";

    for (size_t i = 0; i < CORRAL_MIN(edits->n_changes, NAMED_MAX); i++)
        names = corral_arena_printf(undo->arena, "%s%s%.160s", names, i ? ", " : "",
                                    edits->changes[i]->path);
    if (count > NAMED_MAX)
        names =
            corral_arena_printf(undo->arena, "%s and %" PRIu64 " more", names, count - NAMED_MAX);
    if ((undo->conflicts = corral_arena_alloc(undo->arena, 1, sizeof(*edits))))
        *undo->conflicts = *edits;
    return CORRAL_FAIL(undo->err, CONFLICT, ESTALE,
                       "add --force to overwrite them; they are saved first",
                       "that would overwrite later edits: %s", names);
}

/* As an accepted transaction that found the workspace like that, and left it as we are about to. */
static int keep_apart(const struct reversal *reversal, Corral__Checkpoint *checkpoint)
{
    CORRAL_AUTO_TXN struct corral_txn keeper = CORRAL_TXN_FOR(reversal->undo);
    Corral__Transaction *record = reversal->txn->record;
    struct corral_arena *arena = reversal->undo->arena;

    if (!checkpoint || checkpoint->outline)
        return 0;

    int r = corral_txn_create(&keeper, reversal->txn->site.store.state, record->workspace,
                              record->coverage);
    if (r < 0)
        return r;
    keeper.record->label = corral_arena_printf(arena, "overwritten by %s", record->id);
    keeper.record->before = checkpoint;
    keeper.record->after = keeper.record->left = reversal->to;
    CORRAL_APPEND(arena, record->saved_in, record->n_saved_in, keeper.record->id);
    return corral_arena_check(arena, reversal->undo->err)
               ?: corral_txn_save(&keeper, CORRAL_TXN(ACCEPTED));
}

/* Refuses to overwrite later edits unless forced, and says what must be kept apart if it goes on.
 */
static int weigh(const struct reversal *reversal, Corral__Checkpoint **ret_displaced)
{
    const Corral__Transaction *record = reversal->txn->record;
    Corral__Diff edits = CORRAL__DIFF__INIT;
    int r = 0;

    if (reversal->resumed)
        r = find_later_edits(reversal, reversal->txn->stored->step->from, &edits);
    else if (reversal->via != CORRAL_TXN(ROLLING_BACK))
        r = find_later_edits(reversal, record->left, &edits);

    if (r < 0 || edits.n_changes == 0)
        return r;
    if (!reversal->resumed && !reversal->force)
        return refuse_edits(reversal, &edits);
    *ret_displaced = reversal->resumed || reversal->via == CORRAL_TXN(UNDOING) ? reversal->now
                                                                               : record->replaced;
    return 0;
}

static struct corral_makeover makeover_of(struct corral_txn *txn, const Corral__Checkpoint *from,
                                          const Corral__Checkpoint *to)
{
    return (struct corral_makeover){&txn->site.store, txn->record->workspace, from, to,
                                    txn->site.undo->progress};
}

static int unstage(struct corral_txn *txn, struct corral_error *err)
{
    const Corral__Step *step = txn->stored->step;
    CORRAL_AUTO_MAKEOVER struct corral_makeover makeover =
        makeover_of(txn, step->staged_in, step->to);

    makeover.prefix = step->staging_prefix;
    return corral_makeover_unstage(&makeover, err);
}

void corral_reversal_abandon(struct corral_txn *txn)
{
    struct corral_error ignored;

    (void)!unstage(txn, &ignored);
}

/* From here on, recovery will finish the step. */
static int set_out(const struct reversal *reversal, bool displaces)
{
    struct corral_txn *txn = reversal->txn;
    struct corral_undo *undo = reversal->undo;
    Corral__Transaction *record = txn->record;
    Corral__Step *step = corral_schema_new(undo->arena, &corral__step__descriptor);
    struct corral_id id;

    if (!step || corral_id_new(&id, undo->err) < 0)
        return step ? corral_error_code(undo->err) : CORRAL_FAIL_MEMORY(undo->err);
    step->discard = reversal->discard;
    step->from = reversal->resumed && !displaces ? txn->stored->step->from : reversal->now;
    step->to = reversal->to;
    step->staged_in = reversal->now;
    step->staging_prefix = corral_arena_printf(undo->arena, ".corral-%s-", id.text);
    txn->stored->step = step;

    /* Restoring again with nothing to undo must not forget what the first time replaced. */
    if (!reversal->resumed && reversal->via != CORRAL_TXN(UNDOING) &&
        (!record->replaced || displaces))
        record->replaced = reversal->now;
    if (!reversal->resumed && reversal->via == CORRAL_TXN(ROLLING_BACK))
        record->after = reversal->now;
    record->owner = NULL;
    return corral_arena_check(undo->arena, undo->err) ?: corral_txn_save(txn, reversal->via);
}

static int arrive(const struct reversal *reversal)
{
    Corral__Transaction *record = reversal->txn->record;
    bool undone = reversal->via == CORRAL_TXN(UNDOING);

    /* It may differ a little from `to`, as where an excluded file keeps a folder from going. */
    if (corral_site_checkpoint(&reversal->txn->site, CORRAL_SITE_OUTLINE, &record->left) < 0)
        record->left = reversal->to;
    record->replaced = undone ? NULL : record->replaced;
    reversal->txn->stored->step = NULL;
    return corral_txn_save(reversal->txn, undone ? CORRAL_TXN(ACCEPTED)
                                          : reversal->via == CORRAL_TXN(RESTORING)
                                              ? CORRAL_TXN(RESTORED)
                                              : CORRAL_TXN(ROLLED_BACK));
}

static int leave_to_recovery(const struct reversal *reversal)
{
    corral_error_locate(reversal->undo->err, "the transaction %s is left unfinished",
                        reversal->txn->record->id);
    corral_error_advise(
        reversal->undo->err,
        "mend that and run `corral txn recover`, or keep the workspace as it is with "
        "`corral txn accept --force %s`",
        reversal->txn->record->id);
    return corral_error_code(reversal->undo->err);
}

static int turn_back(const struct reversal *reversal, const Corral__Transaction *earlier)
{
    struct corral_txn *txn = reversal->txn;
    struct corral_error why = *reversal->undo->err;
    bool back =
        (!txn->stored->step || unstage(txn, reversal->undo->err) == 0) && !reversal->resumed;

    if (back) {
        *txn->record = *earlier;
        txn->stored->step = NULL;
        back = corral_txn_save(txn, earlier->state) == 0;
    }
    *reversal->undo->err = why;
    return back ? corral_error_code(&why) : leave_to_recovery(reversal);
}

static int carry_out(const struct reversal *reversal)
{
    struct corral_txn *txn = reversal->txn;
    struct corral_error *err = reversal->undo->err;
    CORRAL_AUTO_MAKEOVER struct corral_makeover makeover =
        makeover_of(txn, reversal->now, reversal->to);
    Corral__Transaction earlier = *txn->record;
    Corral__Checkpoint *displaced = NULL;
    int r;

    if ((r = weigh(reversal, &displaced)) < 0 || (r = corral_makeover_verify(&makeover, err)) < 0 ||
        (r = keep_apart(reversal, displaced)) < 0)
        return reversal->resumed ? leave_to_recovery(reversal) : r;

    if (set_out(reversal, displaced != NULL) < 0)
        return turn_back(reversal, &earlier);
    makeover.prefix = txn->stored->step->staging_prefix;
    if (corral_makeover_stage(&makeover, err) < 0)
        return turn_back(reversal, &earlier);
    if (corral_makeover_swap(&makeover, err) < 0 || arrive(reversal) < 0)
        return leave_to_recovery(reversal);
    return 0;
}

/* A command cannot remove its workspace, but a person can. */
static int look(struct reversal *reversal)
{
    struct corral_txn *txn = reversal->txn;
    struct corral_error *err = reversal->undo->err;
    struct stat status;

    if (lstat(txn->record->workspace, &status) < 0 && errno == ENOENT)
        mkdir(txn->record->workspace, 0700);
    if (reversal->resumed && unstage(txn, err) < 0)
        return corral_error_code(err);

    int r = corral_site_checkpoint(&txn->site, reversal->discard ? CORRAL_SITE_OUTLINE : 0,
                                   &reversal->now);
    if ((r == -ENOSPC || r == -EDQUOT) && reversal->via == CORRAL_TXN(ROLLING_BACK))
        corral_error_advise(err,
                            "make room, as with `corral txn prune --all`, or give up what the "
                            "workspace has become with `corral txn rollback --discard %s`",
                            txn->record->id);
    return r;
}

int corral_reversal_run(struct corral_txn *txn, Corral__TransactionState via,
                        struct corral_step_options options)
{
    const Corral__Transaction *record = txn->record;
    struct reversal reversal = {txn,           txn->site.undo,  via,
                                options.force, options.discard, .resumed = record->state == via};

    reversal.to = via == CORRAL_TXN(UNDOING) ? record->replaced : record->before;
    reversal.discard |= reversal.resumed && txn->stored->step->discard;
    if (!reversal.to || reversal.to->outline)
        return CORRAL_FAIL(reversal.undo->err, STATE, ENODATA, NULL,
                           "what the transaction %s replaced was discarded, so it cannot come back",
                           record->id);

    int r = look(&reversal);
    if (r < 0)
        return reversal.resumed ? leave_to_recovery(&reversal) : r;
    return carry_out(&reversal);
}
