/*
 * The requests about transactions and the change journal. Each is a job that calls
 * workspace/undo.h, with the server as the owner of what it begins.
 */
#pragma once

#include "server/dispatch.h"

/* For every one of them. */
int corral_handle_undo(struct corral_call *call);
