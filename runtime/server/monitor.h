/*
 * What every sandbox of the server uses. One survey is made at a time, on a thread, and it serves
 * all who were waiting when it began. So more hosts do not make more work.
 */
#pragma once

#include "server/dispatch.h"

int corral_handle_get_monitor(struct corral_call *call);

/* Sends the connection one Monitor event, unless it is not reading by then. */
void corral_monitor_order(struct corral_connection *connection);
