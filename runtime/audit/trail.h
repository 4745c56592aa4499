/*
 * Reading the audit log. Memory is bounded however long it is, and writers are never held up.
 *
 * `folder` is the state folder. A log that does not exist yet is an empty one.
 */
#pragma once

#include "audit/line.h"
#include "base/arena.h"
#include "base/progress.h"
#include "corral/audit.pb-c.h"

struct corral_trail;

/* It starts after that sequence number, without reading all that comes before. UINT64_MAX is the
 * end.
 */
int corral_trail_open(const char *folder, uint64_t after, struct corral_trail **ret_trail,
                      struct corral_error *err) CORRAL_MUST_CHECK;
void corral_trail_free(struct corral_trail **trail);

/*
 * Reads one record. Returns 1 and the record, in the arena, if it matches the filter, which may be
 * NULL; 1 and NULL if it does not; and 0 at the end, after which more may be appended or rotated
 * in.
 */
int corral_trail_next(struct corral_trail *trail, const Corral__AuditFilter *filter,
                      struct corral_arena *arena, Corral__AuditRecord **ret_record,
                      struct corral_error *err) CORRAL_MUST_CHECK;

/* Reads one line and does not parse it. Returns 1, or 0 at the end. */
int corral_trail_skim(struct corral_trail *trail, struct corral_error *err) CORRAL_MUST_CHECK;

/* The sequence number of the last record that it has read. */
uint64_t corral_trail_position(const struct corral_trail *trail);

/* The exact bytes of that record, until the next is read. */
struct corral_line corral_trail_line(const struct corral_trail *trail);

/* How many lines it has passed over because they are not records. */
uint64_t corral_trail_unreadable(const struct corral_trail *trail);

/* A descriptor, which stays the trail's, that is readable when there may be more. Read to the end
 * after this call, and each time that it is readable, which resets it. */
int corral_trail_follow(struct corral_trail *trail, struct corral_error *err) CORRAL_MUST_CHECK;

/* Damage is in the verdict, and is no failure. `head` may be empty. */
int corral_trail_verify(const char *folder, const char *head, struct corral_progress *progress,
                        struct corral_arena *arena, Corral__AuditVerdict *ret_verdict,
                        struct corral_error *err) CORRAL_MUST_CHECK;
