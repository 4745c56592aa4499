/*
 * What a host can forbid to every sandbox of the server, live or not: the names on a threat list,
 * and questions about unlisted hosts. Neither can open anything that a policy has not.
 */
#pragma once

#include "server/dispatch.h"

int corral_handle_set_strict_network(struct corral_call *call);
int corral_handle_load_threats(struct corral_call *call);
int corral_handle_clear_threats(struct corral_call *call);
int corral_handle_get_threats(struct corral_call *call);
