/*
 * A forbidden program as it was found on this machine. Planning finds it, and the broker knows it
 * again.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct corral_ban {
    const char *name; /* As the policy has it. */
    const char *path; /* Canonical. */
    off_t size;
    bool masked; /* Otherwise the file is other programs too, and only the name is refused. */
};

struct corral_bans {
    struct corral_ban *items;
    size_t count;
};
