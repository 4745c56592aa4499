/*
 * Secrets on the command line: the options that add to a policy. None is given a secret itself.
 */
#pragma once

#include "tools/cli/cli.h"

int corral_cli_secret_option(struct corral_cli *cli, Corral__Policy *policy,
                             const struct corral_option_use *use) CORRAL_MUST_CHECK;
