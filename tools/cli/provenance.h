/*
 * What a command line tells the audit log: who wants the command run, and why it was not.
 */
#pragma once

#include "session/chronicle.h"
#include "tools/cli/cli.h"

/* Fills in the origin, the scope and the trace, even if it fails. */
int corral_cli_provenance(struct corral_cli *cli, struct corral_command *command) CORRAL_MUST_CHECK;

/* It may quote an argument, and standard error is often kept. */
void corral_cli_mask_error(struct corral_cli *cli);

/*
 * Logs a refusal of which no execution and no server has heard. The command starts at the operand
 * `first`. The session and the workspace may be NULL.
 */
void corral_cli_log_refusal(struct corral_cli *cli, size_t first, const char *session,
                            const char *workspace, struct corral_result *refusal);
