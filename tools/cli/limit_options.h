/*
 * The options that set a policy's limits.
 */
#pragma once

#include "tools/cli/cli.h"

int corral_cli_limit_option(struct corral_cli *cli, Corral__Policy *policy,
                            const struct corral_option_use *use) CORRAL_MUST_CHECK;
