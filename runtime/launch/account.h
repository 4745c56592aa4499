/*
 * The names that go with a user and a group, for the sandbox's own /etc/passwd and /etc/group.
 *
 * They come from the local files alone. Asking the name service would load its modules into every
 * launch, at a millisecond and a megabyte, and would wait for a directory server that is down.
 */
#pragma once

#include <sys/types.h>

#include "base/arena.h"

struct corral_account {
    const char *name, *home; /* Both NULL if the files do not have the user. */
};

struct corral_account corral_account_find(struct corral_arena *arena, uid_t uid);

/* NULL if the files do not have the group. */
const char *corral_account_group(struct corral_arena *arena, gid_t gid);

/* Whether this thread has the capability in effect. */
bool corral_account_can(int capability);
