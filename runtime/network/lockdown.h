/*
 * What the ferry gives up before it reads any network data, in two stages: its second thread starts
 * between them. Whoever took it over would have the host's network, and no file but /etc/hosts.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

enum { CORRAL_FERRY_MEMORY_MAX = 1 << 30 }; /* Address space. */

/*
 * While there is one thread: joins the sandbox's user namespace, takes on its identity, and gives
 * up files. Returns a descriptor of the sandbox's network namespace.
 */
int corral_lockdown_begin(int pidfd, uid_t uid, gid_t gid, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* Drops this thread's capabilities, and loads the filter of seccomp/ferry.h in every thread. */
int corral_lockdown_finish(struct corral_error *err) CORRAL_MUST_CHECK;
