/*
 * The filter of the network helper (runtime/network/ferry.h). It lists what is allowed: TCP and UDP
 * sockets, reading files, and memory that cannot be executed. Any other call fails with EPERM, and
 * does not kill, since each version of c-ares and OpenSSL tries calls that it can do without.
 */
#pragma once

#include <seccomp.h>

/* Returns 0 or a negative errno. */
int corral_filter_add_ferry(scmp_filter_ctx filter);
