/*
 * The server's rules for finding secrets, and the scans that a host asks for.
 */
#pragma once

#include "server/dispatch.h"

int corral_handle_get_detection(struct corral_call *call);
int corral_handle_change_detection(struct corral_call *call);
int corral_handle_scan_for_secrets(struct corral_call *call);
