/*
 * What the `corral txn` commands share.
 */
#pragma once

#include "tools/cli/cli.h"

/* Beside an id, --workspace is a check: what the id names must overlap that folder. */
int corral_cli_txn_check_workspace(struct corral_cli *cli, const char *workspace) CORRAL_MUST_CHECK;

/* The same for the transaction that the operand names, if the option was given. */
int corral_cli_txn_check_operand(struct corral_cli *cli) CORRAL_MUST_CHECK;
