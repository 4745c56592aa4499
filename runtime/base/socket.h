/*
 * Unix sockets that are named by a folder's descriptor and a name in it, so that the path may be
 * longer than a socket address allows. Each function returns a negative errno on failure.
 */
#pragma once

#include "base/macro.h"

/* A listening, non-blocking socket whose file only this user can open. */
int corral_socket_listen(int dir_fd, const char *name) CORRAL_MUST_CHECK;

/* A connection to a server that runs as this user. Another user's gives -EPERM. */
int corral_socket_connect(int dir_fd, const char *name) CORRAL_MUST_CHECK;
