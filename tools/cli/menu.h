/*
 * The verbs as a tree of words. A group, such as "txn", exists because some verb's name starts so.
 */
#pragma once

#include "tools/cli/cli.h"

/* Where the first words of a command line lead. */
struct corral_menu {
    const struct corral_verb *verb; /* NULL if they lead only to a group. */
    const char *group;              /* Its words, each followed by a space. The top one is "". */
    char **rest;                    /* The words after those. */
};

struct corral_menu corral_menu_follow(struct corral_cli *cli, char **words);

/* The word that leads from the group towards the verb, or NULL if the verb is not in the group. */
const char *corral_menu_step(struct corral_cli *cli, const char *group,
                             const struct corral_verb *verb);
