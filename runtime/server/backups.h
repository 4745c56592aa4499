/*
 * The requests about backups. Each is a job: those about a sandbox's open commit go to its archive,
 * and the rest call workspace/backups.h.
 */
#pragma once

#include "server/dispatch.h"

int corral_handle_back_up(struct corral_call *call);
int corral_handle_commit_backups(struct corral_call *call);
int corral_handle_list_backups(struct corral_call *call);
int corral_handle_inspect_backup(struct corral_call *call);
int corral_handle_restore_backup(struct corral_call *call);
