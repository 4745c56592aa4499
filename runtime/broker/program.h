/*
 * What a trapped exec would run. Private to this room.
 *
 * A name proves little: a link, `exec -a`, a #! line or the loader can each put another in front.
 * So one exec is read as every command that it may be. The kernel reads the caller's memory and
 * finds the file again after we have, so all of this can be raced (docs/commands.md).
 */
#pragma once

#include "base/arena.h"
#include "policy/ban.h"

struct corral_file_call;

struct corral_words {
    char **items;
    size_t count;
};

struct corral_program {
    struct corral_words argv;      /* As the caller gave it. */
    struct corral_words *readings; /* The first is under the name that the file was run by. */
    size_t n_readings;
    const struct corral_ban *ban; /* If one of its files is that program, or a copy. */
    const char *fault;            /* Why it cannot be judged, or NULL. */
};

/* Fails, with the kernel's errno, only if there is no such program to run. */
int corral_program_read(struct corral_file_call *call, struct corral_arena *arena,
                        struct corral_program *ret_program) CORRAL_MUST_CHECK;

/* lookup.c. An O_PATH descriptor of what the path means to the caller, and the names on the way. */
int corral_program_open(const struct corral_file_call *call, int dir_fd, const char *path,
                        struct corral_arena *arena, struct corral_words *names) CORRAL_MUST_CHECK;
