/*
 * The three steps that change the workspace: rollback, restore and undo-restore. Private to step.c.
 *
 * Nothing is overwritten that has not been checkpointed first. What undo-restore would not bring
 * back is kept as a transaction of its own.
 */
#pragma once

#include "workspace/step.h"

/* Behind the fence, with the claim held. It resumes if the transaction is in that step already. */
int corral_reversal_run(struct corral_txn *txn, Corral__TransactionState via,
                        struct corral_step_options options) CORRAL_MUST_CHECK;

/* Clears away what an interrupted one has staged, as far as it can. */
void corral_reversal_abandon(struct corral_txn *txn);
