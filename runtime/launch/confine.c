/*
 * Capabilities, Landlock and seccomp. None of them is taken on trust: evidence.c looks afterwards.
 */
#include "launch/confine.h"

#include <cap-ng.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/compat.h"
#include "base/fd.h"
#include "launch/embedded.h"

int corral_confine_privileges(void)
{
    capng_clear(CAPNG_SELECT_ALL);
    if (capng_apply(CAPNG_SELECT_ALL) < 0)
        return corral_check(-1);
    return corral_check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
}

/*
 * Mounts carry the policy, and Landlock must not copy them, since it could never be widened again.
 * It allows everything below the sandbox's root, and so denies only what mounts cannot: files that
 * are reached through a stray descriptor, and sockets that were bound outside.
 */
static int restrict_self(int abi)
{
    struct landlock_path_beneath_attr everything = {
        .allowed_access = CORRAL_LANDLOCK_FS_ABI_1 | CORRAL_LANDLOCK_FS_REFER |
                          (abi >= CORRAL_LANDLOCK_ABI_TRUNCATE ? CORRAL_LANDLOCK_FS_TRUNCATE : 0)};
    struct corral_landlock_ruleset ruleset = {.handled_access_fs = everything.allowed_access};

    if (abi >= CORRAL_LANDLOCK_ABI_RESOLVE_UNIX)
        ruleset.handled_access_fs |= CORRAL_LANDLOCK_FS_RESOLVE_UNIX;
    if (abi >= CORRAL_LANDLOCK_ABI_SCOPES)
        ruleset.scoped = CORRAL_LANDLOCK_SCOPE_ABSTRACT_UNIX | CORRAL_LANDLOCK_SCOPE_SIGNAL;

    CORRAL_AUTO_CLOSE int root_fd = corral_fd_open(AT_FDCWD, "/", O_PATH, 0);
    if (root_fd < 0)
        return root_fd;

    CORRAL_AUTO_CLOSE int fd =
        corral_check(syscall(SYS_landlock_create_ruleset, &ruleset, sizeof(ruleset), 0));
    if (fd < 0)
        return fd;

    everything.parent_fd = root_fd;
    if (syscall(SYS_landlock_add_rule, fd, LANDLOCK_RULE_PATH_BENEATH, &everything, 0) < 0)
        return -errno;
    return corral_check(syscall(SYS_landlock_restrict_self, fd, 0));
}

int corral_confine_landlock(int outside_fd, struct corral_wire_confined *ret_confined)
{
    int abi = (int)syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

    /* The first ABI forbids every rename between folders, which no build would survive. */
    if (abi < CORRAL_LANDLOCK_ABI_REFER) {
        *ret_confined = (struct corral_wire_confined){0};
        return 0;
    }

    int r = restrict_self(abi);
    if (r < 0)
        return r;

    CORRAL_AUTO_CLOSE int fd = corral_fd_open(outside_fd, ".", O_RDONLY | O_DIRECTORY, 0);
    *ret_confined = (struct corral_wire_confined){abi, fd < 0 ? -fd : 0};
    return 0;
}

int corral_confine_seccomp(void)
{
    struct sock_fprog program = {
        .len = (unsigned short)(corral_filter_size / sizeof(corral_filter[0])),
        .filter = (struct sock_filter *)corral_filter,
    };

    return corral_check(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program));
}
