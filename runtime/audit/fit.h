/*
 * Cutting a record down to CORRAL_LINE_MAX. A target chooses how long its lists are.
 */
#pragma once

#include "audit/line.h"
#include "base/arena.h"

/*
 * Changes only the record itself, and counts in it what is left out. Denials are kept before
 * anything that was allowed. Check the arena afterwards.
 */
void corral_record_fit(struct corral_arena *arena, Corral__AuditRecord *record);
