/*
 * A lock on stored state: a file that names its owner (owner.h), so that anyone can say who holds
 * it. A dead owner's lock is recovered. One that is unverified, or that cannot be read because a
 * later version wrote it, is never taken (tests/unit/lock_test.c).
 */
#pragma once

#include "base/arena.h"
#include "base/owner.h"

enum { CORRAL_LOCK_FORMAT_VERSION = 1 };

struct corral_holder {
    Corral__Liveness liveness;
    Corral__Owner *owner; /* NULL if the file cannot be understood. */
};

/* Gives -ENOENT if nobody holds the lock. */
int corral_lock_inspect(const struct corral_self *self, int dir_fd, const char *name,
                        struct corral_arena *arena, struct corral_holder *ret_holder)
    CORRAL_MUST_CHECK;

/* Blocks. When the time is up the error has the kind TIMEOUT, and names the holder. */
int corral_lock_take(const struct corral_self *self, int dir_fd, const char *name,
                     uint64_t timeout_us, struct corral_error *err) CORRAL_MUST_CHECK;

/* Does nothing unless this process holds it. */
void corral_lock_release(const struct corral_self *self, int dir_fd, const char *name);
