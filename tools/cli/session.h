/*
 * `corral session`: lasting sessions from a shell, with nothing to start first.
 *
 * Each has a server to itself, which `start` leaves in the background and which exits with it.
 * roster.h says how the other commands find it.
 */
#pragma once

#include "tools/cli/link.h"

/* Connects to the session's server. Clears up after one that has died. */
int corral_cli_session_connect(struct corral_server_link *link, const char *id) CORRAL_MUST_CHECK;
