/*
 * The steps of a transaction. Each writes down where it is going before it touches the workspace,
 * so that taking the same step again, as recovery does, finishes one that was interrupted.
 *
 *   BEGINNING -> OPEN -> ACCEPTING ----> ACCEPTED <--- UNDOING
 *                  |                       |              ^
 *                  |                   RESTORING -> RESTORED
 *                  +---> ROLLING_BACK -> ROLLED_BACK   (either can be restored, or undone)
 *
 * All but the first need the transaction's lock.
 */
#pragma once

#include "workspace/transaction.h"

struct corral_step_options {
    bool force, discard;
    const char *except; /* An execution of the caller's, whose processes are gone. */
};

/* Leaves it open and locked. */
int corral_step_begin(struct corral_txn *txn, const Corral__BeginTransaction *request)
    CORRAL_MUST_CHECK;

/* `via` is ACCEPTING, ROLLING_BACK, RESTORING or UNDOING. */
int corral_step_take(struct corral_txn *txn, Corral__TransactionState via,
                     struct corral_step_options options) CORRAL_MUST_CHECK;
