/*
 * Sets up loopback in the calling thread's network namespace, so that the ferry can stand at any
 * address. Whatever a socket there sends to, its own address is 127.0.0.1 or ::1.
 */
#pragma once

#include "base/macro.h"

/* Returns 0 or a negative errno. */
int corral_routes_add(int family) CORRAL_MUST_CHECK;
