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

/* Takes a master that a server has sent, if it succeeds. */
int corral_pty_adopt(int *master_fd, struct corral_pty *ret_pty, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* Gives it a size, and tells its line editing that text is UTF-8. */
int corral_pty_set_up(const struct corral_pty *pty, unsigned rows, unsigned columns,
                      struct corral_error *err) CORRAL_MUST_CHECK;

void corral_pty_close(struct corral_pty *pty);
