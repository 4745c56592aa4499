/*
 * Whether a record is one that a query asks for. The filter may be NULL.
 */
#pragma once

#include "audit/line.h"
#include "base/error.h"

/* Refuses what no record can hold, since an empty answer would pass for "it never happened". */
int corral_filter_check(const Corral__AuditFilter *filter, struct corral_error *err);

/* False only if the record in the line cannot match, which spares parsing it. */
bool corral_filter_may_match(const Corral__AuditFilter *filter, struct corral_line line);

bool corral_filter_matches(const Corral__AuditFilter *filter, const Corral__AuditRecord *record);
