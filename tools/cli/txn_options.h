/*
 * The options that say which folder a transaction is about, and what its checkpoints cover.
 */
#pragma once

#include "corral/protocol.pb-c.h"
#include "tools/cli/cli.h"

/* The absolute path of --workspace or of the current directory, or "" for --all-workspaces. */
int corral_cli_workspace(struct corral_cli *cli, char **ret_workspace) CORRAL_MUST_CHECK;

/* NULL if none of its options was given. The workspace is needed only with --exclude. */
int corral_cli_coverage(struct corral_cli *cli, const char *workspace,
                        Corral__Coverage **ret_coverage) CORRAL_MUST_CHECK;

/* Fills in the command's `txn`, `changes` and `coverage`. */
int corral_cli_txn_of_command(struct corral_cli *cli, const char *workspace,
                              Corral__Command *command) CORRAL_MUST_CHECK;
