/*
 * Writing the audit log. Any number of processes may at once: each holds a lock on the current
 * segment while it reads the last seal and adds one line. Nothing is synced, so a record outlasts
 * its writer's death but perhaps not the machine's.
 */
#pragma once

#include <sys/stat.h>

#include "audit/line.h"
#include "base/arena.h"

enum { CORRAL_AUDIT_CAP_DEFAULT = 256 << 20, CORRAL_AUDIT_CAP_MIN = 4 << 20 };

struct corral_log {
    struct corral_arena arena;
    const char *folder, *current; /* Paths. */
    int fd;                       /* Of what was last the current segment. */
    struct stat status;
    struct corral_seal last; /* After an append, that of its record. */
    struct corral_buffer line;
    bool stuck; /* The last wait for the lock was in vain, so the next is brief. */
};

/* Touches no file. `folder` is the state folder. */
void corral_log_init(struct corral_log *log, const char *folder);
/* Also for one that is only zeroed. */
void corral_log_close(struct corral_log *log);

/* Makes and opens what is missing, which an append would otherwise do. */
int corral_log_open(struct corral_log *log, struct corral_error *err) CORRAL_MUST_CHECK;

/* Fills in the version, the seal, and the time unless there is one, and cuts what does not fit. */
int corral_log_append(struct corral_log *log, const Corral__AuditRecord *record,
                      struct corral_error *err) CORRAL_MUST_CHECK;

/* Stores the cap unless it is 0, and rotates if the log is then too large. */
int corral_log_prune(struct corral_log *log, uint64_t cap, struct corral_error *err)
    CORRAL_MUST_CHECK;
