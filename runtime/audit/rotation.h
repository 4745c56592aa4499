/*
 * Keeping the audit log under its cap. All of this is for log.c, which holds the lock.
 */
#pragma once

#include "audit/log.h"

/* Rotates if the current segment has no room for that many more bytes. */
int corral_rotation_make_room(struct corral_log *log, size_t size, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* Returns 1 if the log would outgrow its cap before the next rotation. */
int corral_rotation_is_due(const struct corral_log *log, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* Afterwards the log has the new segment open and locked. */
int corral_rotation_run(struct corral_log *log, uint64_t torn_bytes, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* Sets the last seal for a current segment that has no record. */
int corral_rotation_resume(struct corral_log *log, struct corral_error *err) CORRAL_MUST_CHECK;

int corral_rotation_set_cap(const struct corral_log *log, uint64_t cap, struct corral_error *err)
    CORRAL_MUST_CHECK;
