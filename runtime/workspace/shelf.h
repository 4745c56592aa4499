/*
 * Reading through a store's records without its lock, for those who only look. A record that goes
 * meanwhile is skipped, and a store that is not there is empty.
 */
#pragma once

#include "workspace/transaction.h"

/* One of the store's folders. */
struct corral_shelf {
    struct corral_undo *undo;
    int fd;
    struct corral_arena arena;
    struct corral_names ids;
    Corral__Place *selected; /* NULL for every workspace. */
};

#define CORRAL_SHELF_NONE ((struct corral_shelf){.fd = -1})
#define CORRAL_AUTO_SHELF __attribute__((cleanup(corral_shelf_close)))

/* `folder` is from the store, as "transactions/ID" is. `workspace` is from a request, or "". */
int corral_shelf_open(struct corral_shelf *shelf, struct corral_undo *undo, const char *folder,
                      const char *workspace) CORRAL_MUST_CHECK;
void corral_shelf_close(struct corral_shelf *shelf);

bool corral_shelf_selects(const struct corral_shelf *shelf, const char *workspace);

/* From the shelf of transactions. Gives -ENOENT if it is not selected. The error is filled in. */
int corral_shelf_transaction(const struct corral_shelf *shelf, const char *id,
                             struct corral_arena *arena, Corral__StoredTransaction **ret_stored)
    CORRAL_MUST_CHECK;

/* The error of the request's latest failure as a record in its arena, or NULL. */
Corral__Error *corral_undo_failure(const struct corral_undo *undo);
