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

#define CORRAL_PTY_NONE ((struct corral_pty){-1, -1})

/* `root_fd` is the sandbox's root, and `uid` is who it runs as. */
int corral_pty_open(int root_fd, uid_t uid, struct corral_pty *ret_pty, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* Gives it a size, and tells its line editing that text is UTF-8. */
int corral_pty_set_up(const struct corral_pty *pty, unsigned rows, unsigned columns,
                      struct corral_error *err) CORRAL_MUST_CHECK;

void corral_pty_close(struct corral_pty *pty);
