/*
 * The target's command: unpacking it, and executing it as execvp() would. Trusts the supervisor,
 * which wrote it.
 */
#pragma once

#include <stddef.h>

#include "trampoline/wire.h"

struct corral_command {
    const struct corral_wire_command *header;
    const char *cwd;
    char **argv; /* Has a spare slot before it. */
    char **envp;
    const char *folders;
};

/* Memory for a command. Most fit in it; a larger one is mapped, and that is noted here. */
struct corral_command_room {
    void *mapping;
    size_t mapping_size;
    char *words[2048];
};

long corral_command_load(int fd, struct corral_command_room *room,
                         struct corral_command *ret_command);

/* Unmaps what was mapped. */
void corral_command_unload(struct corral_command_room *room);

/* The first private folder that has no room, counted from 1, or 0. */
uint32_t corral_command_find_full(const struct corral_command *command);

/* Returns only on failure, and sets *ret_found if there was a file to try. */
long corral_command_exec(const struct corral_command *command, bool *ret_found);
