/*
 * `corral session`: lasting sessions from a shell, with nothing to start first.
 *
 * Each has a server to itself, which `start` leaves in the background and which exits with it. The
 * server listens on sessions/ID in the state folder, under the lock sessions/ID.lock.
 */
#pragma once

#include "tools/cli/link.h"

/* Connects to the session's server. Clears up after one that has died. */
int corral_cli_session_connect(struct corral_server_link *link, const char *id) CORRAL_MUST_CHECK;

/* What the server says of its one session. It is NULL if that has just closed. */
int corral_cli_session_info(struct corral_server_link *link, Corral__SessionInfo **ret_info)
    CORRAL_MUST_CHECK;
