/*
 * The requests about host data. Each is a job that calls audit/data.h, and those of one connection
 * are done in the order in which they came.
 */
#pragma once

#include "server/dispatch.h"

/* For every one of them. */
int corral_handle_host_data(struct corral_call *call);

void corral_host_data_state_quotas(Corral__Quotas *quotas);
