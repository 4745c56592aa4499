/*
 * What a terminal's keeper leaves for the other commands, in a file beside the terminal's socket:
 * the head below, and then the messages that `corral run` would have printed at its end.
 *
 * The keeper locks the file until it has finished, so `term end` can wait for the report.
 */
#pragma once

#include <limits.h>

#include "tools/cli/roster.h"

struct corral_notes {
    bool delivered; /* The report and the recording have been written. */
    char workspace[PATH_MAX];
};

/* For the keeper. Returns the descriptor, to which messages can be written. */
int corral_notes_create(const struct corral_roster *roster, const char *id, const char *workspace)
    CORRAL_MUST_CHECK;
void corral_notes_set_delivered(int fd);
void corral_notes_remove(const struct corral_roster *roster, const char *id, int *fd);

/* For the others. Returns the descriptor. */
int corral_notes_open(const struct corral_roster *roster, const char *id,
                      struct corral_notes *ret_notes) CORRAL_MUST_CHECK;

/* Waits for the keeper to finish, prints its messages, and returns whether it delivered. */
bool corral_notes_pass_on(int fd);
