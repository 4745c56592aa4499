/*
 * Cutting a record down to CORRAL_LINE_MAX. A target chooses how long its lists are.
 */
#pragma once

#include "audit/line.h"
#include "base/arena.h"

/*
 * Like corral_line_begin(). It changes only the record itself, and counts there what is left out.
 * Denials are kept before anything that was allowed.
 */
int corral_line_begin_fitted(struct corral_buffer *line, struct corral_arena *arena,
                             Corral__AuditRecord *record) CORRAL_MUST_CHECK;
