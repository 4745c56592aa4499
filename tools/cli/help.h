/*
 * Help for the program, for a group of verbs and for one verb, and a guess at a mistyped one.
 *
 * tools/man/corral.awk makes the manual page from what `corral help --all` prints.
 */
#pragma once

#include "tools/cli/cli.h"

void corral_cli_describe(const struct corral_verb *verb);

/* For words that name no verb: gives the help that they ask for, or says what was likely meant. */
int corral_cli_help(struct corral_cli *cli, char **words) CORRAL_MUST_CHECK;
