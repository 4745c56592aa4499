/*
 * One execution, from the gate to its last process.
 *
 * When the sandbox has one execution, pid 1 is its reaper and nothing outlives the target.
 * Otherwise the reaper is a child of pid 1. It adopts whatever the target leaves running, so it can
 * end this execution's processes and no others, and it stays until the last of them is gone.
 */
#pragma once

#include "trampoline/command.h"

struct corral_spawn {
    int channel_fd, gate_fd, command_fd;
    int stream_fds[3]; /* -1 is /dev/null. */
    bool sole;
};

/* Exits with 0 only if it has sent a last word and leaves no process behind. */
_Noreturn void corral_reaper_run(const struct corral_spawn *spawn, struct corral_command_room *room,
                                 int children_fd);
