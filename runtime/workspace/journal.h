/*
 * The journal of executions: one record for each, named by its id, in its transaction's folder or
 * else in store/executions. It is written before the gate opens, and again when the execution has
 * ended.
 */
#pragma once

#include "workspace/site.h"

#define CORRAL_JOURNAL(name) CORRAL__EXECUTION_STATUS__EXECUTION_STATUS_##name

/* In one transaction. */
enum { CORRAL_JOURNALLED_MAX = 100000 };

int corral_journal_write(const struct corral_site *site, int dir_fd,
                         const Corral__ExecutionRecord *record) CORRAL_MUST_CHECK;

/* One whose supervisor has died comes back as interrupted. Returns a negative errno. */
int corral_journal_read(const struct corral_self *self, int dir_fd, const char *id,
                        struct corral_arena *arena, Corral__ExecutionRecord **ret_record)
    CORRAL_MUST_CHECK;

/*
 * The fence: succeeds only if no process can write in the site, and all that the executions in this
 * journal started are proven gone. Otherwise the error has the kind BUSY, and names one.
 *
 * `except` is an execution that the caller answers for, or NULL. With `force`, one that cannot be
 * seen from here counts as gone.
 */
int corral_journal_fence(const struct corral_site *site, int dir_fd, const char *except, bool force)
    CORRAL_MUST_CHECK;
