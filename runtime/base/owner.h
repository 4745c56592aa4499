/*
 * Who owns stored state, and whether they are still there.
 *
 * "Dead" lets others take over what the owner held, so it is said only on proof: the machine has
 * booted since, or the pid is free or is another process's. Whatever cannot be seen from here, such
 * as another machine or another container, is unverified (tests/unit/owner_test.c).
 */
#pragma once

#include <sys/types.h>

#include "base/digest.h"

#define CORRAL_LIVENESS(name) CORRAL__LIVENESS__LIVENESS_##name

/* This process. The record points into the struct, which must not move. */
struct corral_self {
    Corral__Owner record;
    struct corral_id instance;
    char boot_id[40], machine_id[40], host_name[72];
};

int corral_self_init(struct corral_self *self, struct corral_error *err) CORRAL_MUST_CHECK;

/* Names a child that has not been reaped. The record points into `self`. */
int corral_owner_of_child(const struct corral_self *self, pid_t pid, Corral__Owner *ret_owner)
    CORRAL_MUST_CHECK;

Corral__Liveness corral_owner_liveness(const struct corral_self *self, const Corral__Owner *owner);
