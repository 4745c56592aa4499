/*
 * Joining the user namespace gives every capability in it, and none outside.
 */
#include "network/lockdown.h"

#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/child.h"
#include "base/compat.h"
#include "base/embed.h"
#include "base/fd.h"
#include "base/privilege.h"

extern const struct sock_filter corral_ferry_filter[];
extern const uint32_t corral_ferry_filter_size;

CORRAL_EMBED(corral_ferry_filter, CORRAL_FILTERS "/ferry.bpf");

/* The pid is not reused: the supervisor kills us before it reaps the sandbox. */
static int open_network_namespace(int pidfd)
{
    static const char label[] = "\nPid:";
    char path[64], text[1024];

    snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", pidfd);
    int r = corral_fd_read_text(AT_FDCWD, path, text, sizeof(text));
    const char *line = r < 0 ? NULL : strstr(text, label);
    if (!line)
        return r < 0 ? r : -EPROTO;

    snprintf(path, sizeof(path), "/proc/%ld/ns/net", strtol(line + strlen(label), NULL, 10));
    return corral_fd_open(AT_FDCWD, path, O_RDONLY, 0);
}

static int become(uid_t uid, gid_t gid)
{
    if (geteuid() != 0 || uid == 0)
        return 0;
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0) < 0 ||
        (setgroups(0, NULL) < 0 && errno != EPERM) || setresgid(gid, gid, gid) < 0)
        return -errno;
    return corral_check(setresuid(uid, uid, uid));
}

static int empty_bounding_set(void)
{
    for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
        capability++;
    return errno == EINVAL ? 0 : -errno;
}

/* c-ares has read its settings by now. Without Landlock, the filter still forbids all writing. */
static int give_up_files(void)
{
    static const char *const readable[] = {"/etc/hosts", "/dev/urandom"};
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    struct corral_landlock_ruleset ruleset = {.handled_access_fs = CORRAL_LANDLOCK_FS_ABI_1};

    if (abi < 1)
        return 0;

    CORRAL_AUTO_CLOSE int fd =
        corral_check(syscall(SYS_landlock_create_ruleset, &ruleset, sizeof(ruleset), 0));
    if (fd < 0)
        return fd;

    CORRAL_EACH (path, readable) {
        CORRAL_AUTO_CLOSE int file_fd = corral_fd_open(AT_FDCWD, *path, O_PATH, 0);
        struct landlock_path_beneath_attr rule = {LANDLOCK_ACCESS_FS_READ_FILE, file_fd};

        if (file_fd >= 0 &&
            syscall(SYS_landlock_add_rule, fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
            return -errno;
    }
    return corral_check(syscall(SYS_landlock_restrict_self, fd, 0));
}

static int fail(int code, struct corral_error *err)
{
    return CORRAL_FAIL_SYSTEM(err, -code, "cannot confine the network helper");
}

int corral_lockdown_begin(int pidfd, uid_t uid, gid_t gid, struct corral_error *err)
{
    CORRAL_AUTO_CLOSE int fd = open_network_namespace(pidfd);
    int r = fd < 0 ? fd : corral_check(setns(pidfd, CLONE_NEWUSER));

    if (r < 0)
        return CORRAL_FAIL_SYSTEM(err, -r, "the network helper cannot join the sandbox");

    corral_fd_raise_limit();
    /* A change of identity would undo the two settings that follow it. */
    if ((r = become(uid, gid)) < 0 || (r = corral_check(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0))) < 0 ||
        (r = corral_check(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0))) < 0 ||
        (r = corral_check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))) < 0 ||
        (r = empty_bounding_set()) < 0 ||
        (r = corral_child_limit_memory(CORRAL_FERRY_MEMORY_MAX)) < 0 || (r = give_up_files()) < 0)
        return fail(r, err);
    return CORRAL_TAKE_FD(fd);
}

int corral_lockdown_finish(struct corral_error *err)
{
    unsigned every_thread = SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
    int r =
        corral_privilege_keep(0)
            ?: corral_privilege_filter(corral_ferry_filter, corral_ferry_filter_size, every_thread);

    return r < 0 ? fail(r, err) : 0;
}
