/*
 * The requests that only look: list, inspect and diff.
 */
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"
#include "base/message.h"
#include "base/schema.h"
#include "workspace/changes.h"
#include "workspace/journal.h"
#include "workspace/shelf.h"

/* Keeps the latest of any number of records, in bounded memory, and gives them back oldest first.
 */
struct latest {
    struct dated {
        uint64_t time_us;
        struct corral_arena arena;
        ProtobufCMessage *message;
    } items[CORRAL_LISTED_MAX];
    size_t count;
};

/* Takes the arena. */
static void offer(struct latest *latest, struct dated offered)
{
    size_t at = latest->count;

    while (at > 0 && latest->items[at - 1].time_us > offered.time_us)
        at--;
    if (latest->count < CORRAL_LISTED_MAX) {
        memmove(latest->items + at + 1, latest->items + at,
                (latest->count++ - at) * sizeof(offered));
        latest->items[at] = offered;
    } else if (at > 0) {
        corral_arena_free(&latest->items[0].arena);
        memmove(latest->items, latest->items + 1, (at - 1) * sizeof(offered));
        latest->items[at - 1] = offered;
    } else {
        corral_arena_free(&offered.arena);
    }
}

/* Returns the array for a repeated field. */
static void *hand_over(struct latest *latest, struct corral_arena *arena, size_t *ret_count)
{
    void **messages = NULL;

    *ret_count = 0;
    CORRAL_EACH_IN (item, latest->items, latest->count) {
        void *copy = corral_message_copy(arena, item->message);

        if (copy)
            CORRAL_APPEND(arena, messages, *ret_count, copy);
        corral_arena_free(&item->arena);
    }
    return messages;
}

int corral_undo_list(struct corral_undo *undo, const Corral__Selection *request,
                     Corral__TransactionList **ret_list)
{
    CORRAL_AUTO_SHELF struct corral_shelf shelf = CORRAL_SHELF_NONE;
    Corral__TransactionList *list =
        corral_schema_new(undo->arena, &corral__transaction_list__descriptor);
    struct latest latest = {0};
    int r = list ? corral_shelf_open(&shelf, undo, "transactions", request->workspace)
                 : CORRAL_FAIL_MEMORY(undo->err);

    if (r < 0)
        return r;
    CORRAL_EACH_IN (id, shelf.ids.items, shelf.ids.count) {
        struct corral_arena arena = {0};
        Corral__StoredTransaction *stored;

        if ((r = corral_shelf_transaction(&shelf, *id, &arena, &stored)) == 0) {
            offer(&latest,
                  (struct dated){stored->begun_us, arena,
                                 &corral_txn_present(undo->self, stored->transaction)->base});
            continue;
        }
        corral_arena_free(&arena);
        if (r != -ENOENT && list->n_unreadable < CORRAL_LISTED_MAX)
            CORRAL_APPEND(undo->arena, list->unreadable, list->n_unreadable,
                          corral_undo_failure(undo));
    }
    list->transactions = hand_over(&latest, undo->arena, &list->n_transactions);
    *ret_list = list;
    return corral_arena_check(undo->arena, undo->err);
}

/* A damaged record is left out here. Asking for its diff says what is wrong with it. */
static int offer_journal(struct corral_undo *undo, const char *folder, const char *workspace,
                         struct latest *latest)
{
    CORRAL_AUTO_SHELF struct corral_shelf shelf = CORRAL_SHELF_NONE;
    int r = corral_shelf_open(&shelf, undo, folder, workspace);

    CORRAL_EACH_IN (id, shelf.ids.items, shelf.ids.count) {
        struct corral_arena arena = {0};
        Corral__ExecutionRecord *record;

        if (corral_journal_read(undo->self, shelf.fd, *id, &arena, &record) == 0 &&
            corral_shelf_selects(&shelf, record->workspace))
            offer(latest, (struct dated){record->start_us, arena, &record->base});
        else
            corral_arena_free(&arena);
    }
    return r;
}

static int offer_transaction(struct corral_undo *undo, const char *id, struct latest *latest)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};

    return offer_journal(undo, corral_arena_printf(&arena, "transactions/%s", id), "", latest);
}

int corral_undo_inspect(struct corral_undo *undo, const Corral__InspectTransaction *request,
                        Corral__Transaction **ret_transaction)
{
    Corral__StoredTransaction *stored;
    struct latest latest = {0};
    int r =
        corral_shelf_transaction(&(struct corral_shelf){undo}, request->id, undo->arena, &stored);

    if (r < 0)
        return r;

    Corral__Transaction *record = corral_txn_present(undo->self, stored->transaction);
    r = offer_transaction(undo, request->id, &latest);
    record->executions = hand_over(&latest, undo->arena, &record->n_executions);
    *ret_transaction = record;
    return r ?: corral_arena_check(undo->arena, undo->err);
}

int corral_undo_list_executions(struct corral_undo *undo, const Corral__Selection *request,
                                Corral__ExecutionList **ret_list)
{
    CORRAL_AUTO_SHELF struct corral_shelf shelf = CORRAL_SHELF_NONE;
    Corral__ExecutionList *list =
        corral_schema_new(undo->arena, &corral__execution_list__descriptor);
    struct latest latest = {0};

    if (!list)
        return CORRAL_FAIL_MEMORY(undo->err);

    int r = corral_shelf_open(&shelf, undo, "transactions", request->workspace)
                ?: offer_journal(undo, "executions", request->workspace, &latest);
    for (size_t i = 0; r == 0 && i < shelf.ids.count; i++) {
        CORRAL_AUTO_ARENA struct corral_arena arena = {0};
        Corral__StoredTransaction *stored;

        if (corral_shelf_transaction(&shelf, shelf.ids.items[i], &arena, &stored) == 0)
            r = offer_transaction(undo, shelf.ids.items[i], &latest);
    }
    list->executions = hand_over(&latest, undo->arena, &list->n_executions);
    *ret_list = list;
    return r ?: corral_arena_check(undo->arena, undo->err);
}

static int compare(struct corral_undo *undo, struct corral_store *store,
                   const Corral__GetDiff *request, const Corral__Checkpoint *before,
                   const Corral__Checkpoint *after, Corral__Diff *diff)
{
    struct corral_page page = corral_page_make(undo->arena);

    page.skip = request->skip;
    page.wants_patch = request->patch;
    page.censor = request->redact ? undo->censor : NULL;

    int r = corral_changes_read(store, before, after, NULL, &page.reader, undo->err);
    *diff = page.diff;
    if (diff->patch.len && (diff->patch.data = corral_arena_alloc(undo->arena, diff->patch.len, 1)))
        memcpy(diff->patch.data, page.patch.data, diff->patch.len);
    corral_buffer_free(&page.patch);
    return r;
}

static int diff_transaction(struct corral_txn *txn, const Corral__GetDiff *request,
                            Corral__Diff *diff)
{
    struct corral_undo *undo = txn->site.undo;
    const Corral__Transaction *record = txn->record;
    Corral__Checkpoint *after = record->after;

    if (!after && corral_txn_holds(record) &&
        corral_site_checkpoint(&txn->site, request->patch ? 0 : CORRAL_SITE_OUTLINE, &after) < 0)
        return corral_error_code(undo->err);
    if (!after)
        return CORRAL_FAIL(undo->err, STATE, ENODATA, NULL,
                           "the transaction %s has no record of what the workspace became",
                           record->id);
    if (request->patch && after->outline)
        return CORRAL_FAIL(undo->err, STATE, ENODATA, "ask for the summary instead",
                           "only an outline was kept of what the transaction %s did", record->id);
    return compare(undo, &txn->site.store, request, record->before, after, diff);
}

static int find_execution(struct corral_undo *undo, const char *id,
                          Corral__ExecutionRecord **ret_record)
{
    CORRAL_AUTO_SHELF struct corral_shelf alone = CORRAL_SHELF_NONE, all = CORRAL_SHELF_NONE;
    int r = corral_shelf_open(&alone, undo, "executions", "")
                ?: corral_shelf_open(&all, undo, "transactions", "");

    if (r < 0)
        return r;
    r = alone.fd < 0 ? -ENOENT
                     : corral_journal_read(undo->self, alone.fd, id, undo->arena, ret_record);
    for (size_t i = 0; r == -ENOENT && i < all.ids.count; i++) {
        CORRAL_AUTO_CLOSE int fd = corral_disk_folder(all.fd, all.ids.items[i], false);

        r = fd < 0 ? fd : corral_journal_read(undo->self, fd, id, undo->arena, ret_record);
    }
    if (r == -ENOENT)
        return CORRAL_FAIL(undo->err, NOT_FOUND, ENOENT,
                           "see `corral txn list`; it may have been pruned",
                           "there is no transaction or journalled execution \"%.64s\"", id);
    return r < 0 ? corral_record_explain(undo->err, r, "the execution's record") : 0;
}

/* One that is running, was interrupted or could not write there has a record and no changes. */
static int diff_execution(struct corral_undo *undo, const Corral__GetDiff *request,
                          Corral__Diff *diff)
{
    CORRAL_AUTO_STORE struct corral_store store = CORRAL_STORE_NONE;
    Corral__ExecutionRecord *record = NULL;
    int r = find_execution(undo, request->id, &record);

    if (r < 0 || !record)
        return r;
    if (request->patch)
        return CORRAL_FAIL(undo->err, USAGE, ENODATA, "ask for the patch of a transaction",
                           "the journal keeps only the digests of what an execution changed");
    if (record->before && record->after)
        r = corral_store_open(&store, undo->state, CORRAL_STORE_SHARED, undo->err)
                ?: compare(undo, &store, request, record->before, record->after, diff);
    diff->execution = record;
    return r;
}

int corral_undo_diff(struct corral_undo *undo, const Corral__GetDiff *request,
                     Corral__Diff **ret_diff)
{
    CORRAL_AUTO_TXN struct corral_txn txn = CORRAL_TXN_FOR(undo);
    Corral__Diff *diff = corral_schema_new(undo->arena, &corral__diff__descriptor);

    if (!diff)
        return CORRAL_FAIL_MEMORY(undo->err);
    if (request->redact && !undo->censor)
        return CORRAL_FAIL_MEMORY(undo->err);

    int r = corral_txn_open(&txn, undo->state, request->id);
    if (r == 0)
        r = diff_transaction(&txn, request, diff);
    else if (undo->err->kind == CORRAL_ERROR_NOT_FOUND)
        r = diff_execution(undo, request, diff);
    *ret_diff = diff;
    return r ?: corral_arena_check(undo->arena, undo->err);
}
