/*
 * The target's command: unpacking it, and executing it as execvp() would. Trusts the supervisor,
 * which wrote it.
 */
#pragma once

#include "trampoline/wire.h"

struct corral_command {
    const struct corral_wire_command *header;
    const char *cwd;
    char **argv; /* Has a spare slot before it. */
    char **envp;
};

long corral_command_load(int fd, struct corral_command *ret_command);

/* Returns only on failure, and sets *ret_found if there was a file to try. */
long corral_command_exec(const struct corral_command *command, bool *ret_found);
