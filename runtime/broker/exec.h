/*
 * What the broker keeps for judging execs. Private to this room, and under the broker's lock.
 */
#pragma once

#include <sys/types.h>

#include "base/digest.h"
#include "policy/commands.h"

struct corral_file_call;

/* An exec that was just refused, for which a search of PATH may find another file. */
struct corral_refusal {
    pid_t pid;
    uint64_t at_us;
    struct corral_digest words, path;
};

struct corral_docket {
    struct corral_arena arena;
    struct corral_command_rules rules;
    Corral__CommandRule **grants;
    size_t n_grants;
    struct corral_refusal refusals[32];
    size_t n_refusals; /* So far. The latest are kept. */
};

/* Records the refusal of an exec that would be asked about, when too many calls are waiting. */
void corral_exec_turn_away(struct corral_file_call *call);
