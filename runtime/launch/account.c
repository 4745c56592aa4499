/*
 * The C library parses; we only keep it away from nsswitch.conf.
 */
#include "launch/account.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

struct corral_account corral_account_find(struct corral_arena *arena, uid_t uid)
{
    struct corral_account account = {0};
    FILE *file = fopen("/etc/passwd", "re");

    for (const struct passwd *user; file && !account.name && (user = fgetpwent(file));)
        if (user->pw_uid == uid && user->pw_dir)
            account = (struct corral_account){corral_arena_strdup(arena, user->pw_name),
                                              corral_arena_strdup(arena, user->pw_dir)};
    if (file)
        fclose(file);
    return account;
}

const char *corral_account_group(struct corral_arena *arena, gid_t gid)
{
    const char *name = NULL;
    FILE *file = fopen("/etc/group", "re");

    for (const struct group *group; file && !name && (group = fgetgrent(file));)
        if (group->gr_gid == gid)
            name = corral_arena_strdup(arena, group->gr_name);
    if (file)
        fclose(file);
    return name;
}

/* Not through libcap-ng, whose state holds a thread id that the next child would inherit. */
bool corral_account_can(int capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capget, &header, sets) == 0 &&
           sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}
