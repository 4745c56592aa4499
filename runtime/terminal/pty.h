/*
 * A pseudo-terminal from a sandbox's own /dev/pts, so that its name resolves inside and it is
 * nothing of the host's.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct corral_pty {
    int master_fd; /* Non-blocking. */
    int slave_fd;
};

/* `root_fd` is the sandbox's root, and `uid` is who it runs as. */
int corral_pty_open(int root_fd, uid_t uid, struct corral_pty *ret_pty, struct corral_error *err)
    CORRAL_MUST_CHECK;
