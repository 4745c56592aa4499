/*
 * One transaction on disk: store/transactions/ID, with its record and its executions' (journal.h).
 *
 * The lock is on that folder. Whoever takes a step or binds an execution holds it throughout, so a
 * state that ends in "ing" under a free lock was interrupted.
 */
#pragma once

#include "workspace/site.h"

#define CORRAL_TXN(name) CORRAL__TRANSACTION_STATE__TRANSACTION_STATE_##name

struct corral_txn {
    struct corral_site site;
    int fd;
    Corral__StoredTransaction *stored;
    Corral__Transaction *record; /* The same one's. */
};

#define CORRAL_TXN_FOR(context) \
    ((struct corral_txn){.site = {.undo = (context), .store = CORRAL_STORE_NONE}, .fd = -1})
#define CORRAL_AUTO_TXN __attribute__((cleanup(corral_txn_close)))

/* These two take no lock, make nothing, and only return a negative errno. */
int corral_txn_folder(const char *state, const char *id) CORRAL_MUST_CHECK;
int corral_txn_read(int fd, struct corral_arena *arena, Corral__StoredTransaction **ret_stored)
    CORRAL_MUST_CHECK;

/* Puts a code from those into words. */
int corral_txn_explain(struct corral_error *err, int code, const char *state, const char *id);

bool corral_txn_is_finished(const Corral__Transaction *record);
/* Whether it has a right to its claim even while nobody holds its lock. */
bool corral_txn_holds(const Corral__Transaction *record);

/* Opens its store too. */
int corral_txn_open(struct corral_txn *txn, const char *state, const char *id) CORRAL_MUST_CHECK;
/* Reads the record again. It can be cancelled, and gives an error of kind BUSY when time is up. */
int corral_txn_lock(struct corral_txn *txn, uint64_t patience_us) CORRAL_MUST_CHECK;

/* A new one, locked, with nothing but an id and a workspace. It is stored by the first save. */
int corral_txn_create(struct corral_txn *txn, const char *state, const char *root,
                      const Corral__Coverage *coverage) CORRAL_MUST_CHECK;
/* After a failure the record on disk may be the old one or the new. */
int corral_txn_save(struct corral_txn *txn, Corral__TransactionState state) CORRAL_MUST_CHECK;
/* For one that never opened. Returns a negative errno. */
int corral_txn_erase(struct corral_txn *txn);

/* Takes or renews its claim. The store's own records count too, in case the registry has been lost.
 */
int corral_txn_claim(struct corral_txn *txn) CORRAL_MUST_CHECK;

void corral_txn_close(struct corral_txn *txn);

/* Fills in what is not stored. */
Corral__Transaction *corral_txn_present(const struct corral_self *self,
                                        Corral__Transaction *record);
