/*
 * Whether a record is one that a query asks for. The filter may be NULL.
 */
#pragma once

#include "audit/line.h"

/* False only if the record in the line cannot match, which spares parsing it. */
bool corral_filter_may_match(const Corral__AuditFilter *filter, struct corral_line line);

bool corral_filter_matches(const Corral__AuditFilter *filter, const Corral__AuditRecord *record);
