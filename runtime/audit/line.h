/*
 * One line of the audit log: a record in compact JSON, whose last three keys are its seal.
 *
 *   {"format_version":1,"kind":"end",...,"sequence":7,"previous":"sha256:...","hash":"sha256:..."}
 *
 * The hash is that of all the bytes before `,"hash":`. The seal comes last so that a writer finds
 * it in one short read. Nothing in a line is trusted.
 */
#pragma once

#include "base/buffer.h"
#include "base/digest.h"
#include "corral/audit.pb-c.h"

#define CORRAL_AUDIT(name) CORRAL__AUDIT_KIND__AUDIT_KIND_##name

enum {
    CORRAL_AUDIT_VERSION = 1,
    CORRAL_LINE_MAX = 256 << 10,
    CORRAL_SEAL_MAX = 256,
};

/* Without its newline, and with no NUL after it. */
struct corral_line {
    const char *text;
    size_t size;
};

/* Zeroed, it stands before the first record. */
struct corral_seal {
    uint64_t sequence;
    struct corral_digest previous, hash;
};

/* Replaces what is in the buffer with the record, all but its seal. Returns 0 or -ENOMEM. */
int corral_line_begin(struct corral_buffer *line, const Corral__AuditRecord *record)
    CORRAL_MUST_CHECK;
/* Ends it as the one after `last`, which it then becomes. Returns 0 or -ENOMEM. */
int corral_line_seal(struct corral_buffer *line, struct corral_seal *last) CORRAL_MUST_CHECK;

/* Needs only the last CORRAL_SEAL_MAX bytes. Returns false if they are not a seal. */
bool corral_line_read_seal(struct corral_line line, struct corral_seal *ret_seal);
/* The hash that a sealed line ought to have. */
struct corral_digest corral_line_hash(struct corral_line line);

/*
 * These look without parsing. Text cannot pass for a key, since its quotes are escaped. `key` is as
 * it stands in the line, such as CORRAL_KEY("cap"), and the number is 0 if there is none.
 */
#define CORRAL_KEY(name) ",\"" name "\":"
uint64_t corral_line_number(struct corral_line line, const char *key);
/* Unspecified for a line of any other version. */
Corral__AuditKind corral_line_kind(struct corral_line line);
