/*
 * `corral __complete WORD...`, which the scripts in tools/completions ask what the last word could
 * be. So they hold no list of their own, and never fall behind the program.
 *
 * The first line of the answer is one of these:
 *
 *   words        each further line is a candidate, and then after spaces what it means
 *   files, folders, programs
 *   command N    the command to run begins after N of the words
 *
 * The shell picks the candidates that fit. For --option=VALUE they are for the value alone.
 */
#pragma once

#include "tools/cli/cli.h"

#define CORRAL_COMPLETE_VERB "__complete"

int corral_cli_complete(struct corral_cli *cli, char **words) CORRAL_MUST_CHECK;
