/*
 * The kernel answers most refusals with a bare EPERM or ENOSPC, so the cause is worked out from the
 * step that failed and from the machine's settings. A child's report is checked before it is used.
 */
#include "launch/diagnosis.h"

#include <linux/capability.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "base/fd.h"
#include "base/path.h"
#include "launch/account.h"
#include "launch/resolve.h"
#include "launch/status.h"

static const char *const step_phrases[CORRAL_STEP_COUNT] = {
    [CORRAL_STEP_CLONE] = "create the sandbox's namespaces",
    [CORRAL_STEP_DESCRIPTORS] = "detach the sandbox from its host",
    [CORRAL_STEP_JOIN] = "join the session",
    [CORRAL_STEP_PROC] = "mount a fresh /proc",
    [CORRAL_STEP_ID_MAP] = "map the user into the sandbox",
    [CORRAL_STEP_NESTING] = "switch nested user namespaces off",
    [CORRAL_STEP_NETWORK] = "set up the sandbox's network",
    [CORRAL_STEP_HOSTNAME] = "set the sandbox's host name",
    [CORRAL_STEP_ROOT] = "create the sandbox's root",
    [CORRAL_STEP_MOUNT] = "mount",
    [CORRAL_STEP_PIVOT] = "enter the sandbox's root",
    [CORRAL_STEP_CAPABILITIES] = "drop capabilities",
    [CORRAL_STEP_LANDLOCK] = "apply Landlock",
    [CORRAL_STEP_SECCOMP] = "load the seccomp filter",
    [CORRAL_STEP_TRAMPOLINE] = "start the sandbox's first process",
    [CORRAL_STEP_EVIDENCE] = "look at the sandbox through /proc",
};

static long read_setting(const char *path)
{
    char text[32];

    return corral_fd_read_text(AT_FDCWD, path, text, sizeof(text)) > 0 ? strtol(text, NULL, 10)
                                                                       : -1;
}

static void find_proc_mask(struct corral_machine *machine)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");

    /* The kernel overlooks mounts on the folders that it keeps empty for them. */
    for (const struct mntent *mount; mounts && (mount = getmntent(mounts));)
        if (corral_path_below(mount->mnt_dir, "/proc") &&
            !corral_path_within(mount->mnt_dir, "/proc/sys/fs/binfmt_misc") &&
            !corral_path_within(mount->mnt_dir, "/proc/fs/nfsd"))
            snprintf(machine->proc_mask, sizeof(machine->proc_mask), "%s", mount->mnt_dir);
    if (mounts)
        endmntent(mounts);
}

static void find_kind_off(struct corral_machine *machine)
{
    static const char *const kinds[] = {"cgroup", "ipc", "mnt", "net", "pid", "uts"};
    char path[64];

    CORRAL_EACH (kind, kinds) {
        snprintf(path, sizeof(path), "/proc/sys/user/max_%s_namespaces", *kind);
        if (read_setting(path) == 0)
            machine->other_kind_off = *kind;
    }
}

/* Root maps every id into the sandbox, its own included. */
static const char *find_missing_capability(void)
{
    if (!corral_account_can(CAP_SETUID))
        return "CAP_SETUID";
    if (!corral_account_can(CAP_SETGID))
        return "CAP_SETGID";
    return corral_account_can(CAP_SETFCAP) ? NULL : "CAP_SETFCAP";
}

static void find_apparmor_profile(struct corral_machine *machine)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    const char *self = corral_resolve(&arena, "/proc/self/exe").path;
    struct corral_resolved profile =
        corral_resolve(&arena, corral_path_join(&arena, corral_path_parent(&arena, self),
                                                CORRAL_PROFILE_FROM_BIN));

    if (!profile.errnum && strlen(profile.path) < sizeof(machine->apparmor_profile))
        stpcpy(machine->apparmor_profile, profile.path);
}

struct corral_machine corral_machine_read(void)
{
    struct corral_machine machine = {
        .max_user_namespaces = read_setting("/proc/sys/user/max_user_namespaces"),
        .unprivileged_userns_clone = read_setting("/proc/sys/kernel/unprivileged_userns_clone"),
        .apparmor_restricts =
            read_setting("/proc/sys/kernel/apparmor_restrict_unprivileged_userns"),
        .seccomp_filters = -1,
        .is_root = geteuid() == 0,
        .in_corral = corral_scaffold_is_here(),
    };
    struct corral_status status;
    struct utsname system;
    char *rest;

    if (uname(&system) == 0) {
        machine.kernel_major = (int)strtol(system.release, &rest, 10);
        machine.kernel_minor = *rest == '.' ? (int)strtol(rest + 1, NULL, 10) : 0;
    }
    if (corral_status_read(AT_FDCWD, "/proc/self/status", &status) == 0)
        machine.seccomp_filters = status.seccomp_filters;
    find_proc_mask(&machine);
    find_kind_off(&machine);
    if (machine.is_root)
        machine.root_lacks = find_missing_capability();
    if (machine.apparmor_restricts > 0)
        find_apparmor_profile(&machine);
    return machine;
}

uint64_t corral_machine_memory(void)
{
    struct sysinfo system = {0};

    sysinfo(&system);
    return (uint64_t)system.totalram * system.mem_unit;
}

bool corral_machine_is_old(const struct corral_machine *machine)
{
    return machine->kernel_major > 0 && machine->kernel_major * 1000 + machine->kernel_minor < 5015;
}

static int explain_quota(const struct corral_machine *machine, struct corral_error *err)
{
    if (machine->max_user_namespaces == 0)
        return CORRAL_FAIL(err, UNSUPPORTED, ENOSPC,
                           "run: sudo sysctl -w user.max_user_namespaces=65536",
                           "user namespaces are switched off (user.max_user_namespaces is 0)");
    if (machine->other_kind_off) {
        corral_error_fill(err, CORRAL_ERROR_UNSUPPORTED, ENOSPC, NULL,
                          "%s namespaces are switched off", machine->other_kind_off);
        corral_error_advise(err, "run: sudo sysctl -w user.max_%s_namespaces=65536",
                            machine->other_kind_off);
        return -ENOSPC;
    }
    return CORRAL_FAIL(err, UNSUPPORTED, ENOSPC,
                       "end some sandboxes, or see the limits with `sysctl user` and raise the low "
                       "one, as in: sudo sysctl -w user.max_user_namespaces=65536",
                       "this user's namespaces are used up, or are nested too deeply "
                       "(user.max_user_namespaces is %ld)",
                       machine->max_user_namespaces);
}

static int explain_apparmor(const struct corral_machine *machine, enum corral_step step, int errnum,
                            struct corral_error *err)
{
    corral_error_fill(err, CORRAL_ERROR_UNSUPPORTED, errnum, NULL,
                      "AppArmor restricts user namespaces, so Corral cannot %s",
                      step_phrases[step]);
    corral_error_advise(
        err,
        "load Corral's profile, which allows `userns,`: %ssudo cp %s /etc/apparmor.d/ && "
        "sudo apparmor_parser -r /etc/apparmor.d/corral; or run: sudo sysctl -w "
        "kernel.apparmor_restrict_unprivileged_userns=0",
        *machine->apparmor_profile ? ""
                                   : "install Corral in a PREFIX with `cmake --install`, and then ",
        *machine->apparmor_profile ? machine->apparmor_profile
                                   : "PREFIX/share/corral/apparmor/corral");
    return -errnum;
}

/* Returns 0 if no setting explains the refusal. */
static int explain_refusal(const struct corral_machine *machine, enum corral_step step, int errnum,
                           struct corral_error *err)
{
    if (step == CORRAL_STEP_CLONE && machine->unprivileged_userns_clone == 0 && !machine->is_root)
        return CORRAL_FAIL(err, UNSUPPORTED, errnum,
                           "run: sudo sysctl -w kernel.unprivileged_userns_clone=1",
                           "user namespaces are switched off for ordinary users "
                           "(kernel.unprivileged_userns_clone is 0)");
    if (step == CORRAL_STEP_PROC && *machine->proc_mask)
        return CORRAL_FAIL(err, UNSUPPORTED, errnum,
                           "use --no-proc (no_proc in a policy) to run without one, or start the "
                           "container with /proc unmasked: --security-opt "
                           "systempaths=unconfined (Docker), or procMount: Unmasked (Kubernetes)",
                           "a fresh /proc cannot be mounted, because this one is partly masked "
                           "(%s is covered)",
                           machine->proc_mask);
    if (step == CORRAL_STEP_ID_MAP && machine->root_lacks)
        return CORRAL_FAIL(
            err, UNSUPPORTED, errnum,
            "run Corral as an ordinary user, or give the container SETUID, SETGID and SETFCAP",
            "root lacks %s, so it cannot map users into the sandbox", machine->root_lacks);

    /* AppArmor lets a clone through or answers EACCES, so another errno there is the filter's. */
    bool filtered = machine->seccomp_filters > 0 && step == CORRAL_STEP_CLONE && errnum != EACCES;
    if (machine->apparmor_restricts > 0 && !machine->is_root && !filtered)
        return explain_apparmor(machine, step, errnum, err);
    if (machine->seccomp_filters > 0)
        return CORRAL_FAIL(err, UNSUPPORTED, errnum,
                           "give the container or service a filter that allows namespaces and "
                           "mounts, as with --security-opt seccomp=unconfined (Docker)",
                           "a seccomp filter around Corral, such as a container's, does not let it "
                           "%s: %s",
                           step_phrases[step], strerror(errnum));
    if (step == CORRAL_STEP_CLONE)
        return CORRAL_FAIL(err, UNSUPPORTED, errnum,
                           "run Corral outside any chroot, and look in the system log for a denial "
                           "by SELinux or AppArmor",
                           "the kernel refuses to create a user namespace: %s", strerror(errnum));
    return 0;
}

static int explain_mount(const char *path, int errnum, struct corral_error *err)
{
    if (errnum == ESTALE)
        return CORRAL_FAIL(err, UNPROVEN, errnum, "run the command again",
                           "%s was replaced or removed while the sandbox was being built", path);
    if (errnum == ENOSPC)
        return CORRAL_FAIL(err, LIMIT, errnum,
                           "use fewer file rules, or run: sudo sysctl -w fs.mount-max=1000000",
                           "cannot mount %s: too many mounts", path);
    return CORRAL_FAIL_SYSTEM(err, errnum, "cannot mount %s", path);
}

static int explain(const struct corral_machine *machine, enum corral_step step, int errnum,
                   const char *path, struct corral_error *err)
{
    bool refused = errnum == EPERM || errnum == ENOSYS || (errnum == EACCES && !path);

    if (machine->in_corral && step == CORRAL_STEP_CLONE &&
        (refused || machine->max_user_namespaces == 0))
        return CORRAL_FAIL(err, UNSUPPORTED, errnum,
                           "give the outer sandbox --allow-userns, or run the command directly: it "
                           "is confined already",
                           "this is inside a Corral sandbox, where nested namespaces are off");
    if (corral_machine_is_old(machine))
        return CORRAL_FAIL(err, UNSUPPORTED, errnum, "upgrade to Linux 5.15 or later",
                           "the kernel, Linux %d.%d, is too old to %s", machine->kernel_major,
                           machine->kernel_minor, step_phrases[step]);
    if (step == CORRAL_STEP_CLONE && (errnum == ENOSPC || errnum == EUSERS))
        return explain_quota(machine, err);
    if (step == CORRAL_STEP_CLONE && errnum == EINVAL)
        return CORRAL_FAIL(err, UNSUPPORTED, errnum,
                           "use a kernel with CONFIG_USER_NS, CONFIG_PID_NS and CONFIG_NET_NS",
                           "the kernel was built without a kind of namespace that Corral needs");
    if (step == CORRAL_STEP_CLONE && errnum == EPIPE)
        return CORRAL_FAIL(err, SYSTEM, errnum, "start the server again",
                           "the server's launcher has been killed");
    if (step == CORRAL_STEP_EVIDENCE && errnum == ENOENT)
        return CORRAL_FAIL(err, UNSUPPORTED, errnum, "mount this pid namespace's proc on /proc",
                           "/proc does not show the sandbox, so it cannot be checked");
    if (refused && explain_refusal(machine, step, errnum, err) < 0)
        return corral_error_code(err);
    if (path)
        return explain_mount(path, errnum, err);
    return CORRAL_FAIL_SYSTEM(err, errnum, "cannot %s", step_phrases[step]);
}

int corral_diagnose_on(const struct corral_machine *machine,
                       const struct corral_blueprint *blueprint,
                       const struct corral_wire_failure *failure, struct corral_error *err)
{
    const char *path = NULL;

    if (failure->step >= CORRAL_STEP_COUNT || !step_phrases[failure->step])
        return CORRAL_FAIL(err, SYSTEM, EPROTO, NULL, "the sandbox failed at an unknown step");
    if (failure->step == CORRAL_STEP_MOUNT && blueprint && failure->detail < blueprint->count)
        path = corral_blueprint_text(blueprint, blueprint->entries[failure->detail].path);

    int r = explain(machine, failure->step, failure->errnum, path, err);
    err->step = failure->step;
    return r;
}

int corral_diagnose(const struct corral_blueprint *blueprint,
                    const struct corral_wire_failure *failure, struct corral_error *err)
{
    struct corral_machine machine = corral_machine_read();

    return corral_diagnose_on(&machine, blueprint, failure, err);
}
