/*
 * The requests that read the audit log. Each is a job that calls audit/trail.h.
 */
#pragma once

#include "server/dispatch.h"

int corral_handle_query_audit(struct corral_call *call);
int corral_handle_verify_audit(struct corral_call *call);
