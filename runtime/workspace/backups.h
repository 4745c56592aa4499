/*
 * What people ask of backup commits: one function for each request in backup.proto. They block, as
 * those of undo.h do. backup.h writes commits.
 */
#pragma once

#include "corral/backup.pb-c.h"
#include "workspace/undo.h"

enum { CORRAL_RESTORE_PATHS_MAX = 1000 };

int corral_backups_list(struct corral_undo *undo, const Corral__ListBackups *request,
                        Corral__BackupList **ret_list) CORRAL_MUST_CHECK;
int corral_backups_inspect(struct corral_undo *undo, const Corral__InspectBackup *request,
                           Corral__BackupCommit **ret_commit) CORRAL_MUST_CHECK;

/*
 * After an error no file has been replaced or removed. A name that then cannot be restored is part
 * of the answer.
 */
int corral_backups_restore(struct corral_undo *undo, const Corral__RestoreBackup *request,
                           Corral__BackupRestore **ret_restore) CORRAL_MUST_CHECK;
