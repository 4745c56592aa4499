/*
 * Bubblewrap's words for each failure. Callers match on them, so they are part of the interface,
 * and names in them are printed as they were given.
 */
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>

#include "tools/bwrap/request.h"

#define DIE(...) corral_bwrap_die(request, __VA_ARGS__)

static const char *const phrases[CORRAL_BARE_STEP_COUNT] = {
    [CORRAL_BARE_PROC] = "Can't open /proc",
    [CORRAL_BARE_LOOPBACK] = "loopback: Failed RTM_NEWADDR",
    [CORRAL_BARE_UID_MAP] = "setting up uid map",
    [CORRAL_BARE_SETGROUPS] = "error writing to setgroups",
    [CORRAL_BARE_GID_MAP] = "setting up gid map",
    [CORRAL_BARE_PROPAGATION] = "Failed to make / slave",
    [CORRAL_BARE_STAGE] = "Failed to mount tmpfs",
    [CORRAL_BARE_PIVOT] = "pivot_root",
    [CORRAL_BARE_SECOND_USERNS] = "Setting userns2 failed",
    [CORRAL_BARE_QUOTA] = "cannot open /proc/sys/user/max_user_namespaces",
    [CORRAL_BARE_NEST] = "unshare user ns",
    [CORRAL_BARE_CAPABILITIES] = "capset failed",
    [CORRAL_BARE_FILTER_DATA] = "Can't read seccomp data",
    [CORRAL_BARE_FILTER] = "prctl(PR_SET_SECCOMP)",
    [CORRAL_BARE_SESSION] = "setsid",
    [CORRAL_BARE_TETHER] = "prctl",
    [CORRAL_BARE_FORK] = "Can't fork for pid 1",
    [CORRAL_BARE_WAIT] = "init wait()",
    /* A name follows each of these. */
    [CORRAL_BARE_LOCK_OPEN] = "Unable to open lock file",
    [CORRAL_BARE_LOCK] = "Unable to lock file",
    [CORRAL_BARE_PARENTS] = "Can't mkdir parents for",
    [CORRAL_BARE_CREATE] = "Can't create file",
    [CORRAL_BARE_ON_LINK] = "Can't mount on symlink destination",
    [CORRAL_BARE_NOT_FOLDER] = "Destination is not a directory",
    [CORRAL_BARE_NOT_FILE] = "Destination is not a file",
    [CORRAL_BARE_OPEN] = "Can't open",
    [CORRAL_BARE_DATA] = "Can't write data to file",
};

CORRAL_PRINTF(4, 0)
static void say(const struct corral_bwrap_request *request, int level, const char *cause,
                const char *format, va_list args)
{
    char buffer[BUFSIZ];

    /* So that a line is one write. */
    setvbuf(stderr, buffer, _IOFBF, sizeof(buffer));
    if (request->level_prefix)
        fprintf(stderr, "<%d>", level);
    fputs("bwrap: ", stderr);
    vfprintf(stderr, format, args);
    fprintf(stderr, "%s%s\n", cause ? ": " : "", cause ? cause : "");
    fflush(stderr);
    setvbuf(stderr, NULL, _IONBF, 0);
}

void corral_bwrap_warn(const struct corral_bwrap_request *request, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    say(request, LOG_WARNING, NULL, format, args);
    va_end(args);
}

void corral_bwrap_die(const struct corral_bwrap_request *request, int errnum, const char *format,
                      ...)
{
    va_list args;

    va_start(args, format);
    say(request, LOG_ERR, errnum ? strerror(errnum) : NULL, format, args);
    va_end(args);
    _exit(1);
}

void corral_bwrap_die_of_clone(const struct corral_bwrap_request *request, int errnum)
{
    bool makes_userns = request->bare.namespaces & CLONE_NEWUSER;

    if (makes_userns && errnum == EINVAL)
        DIE(0, "Creating new namespace failed, likely because the kernel does not support user "
               "namespaces.");
    if (makes_userns && errnum == EPERM)
        DIE(0, "No permissions to create a new namespace, likely because the kernel does not allow "
               "non-privileged user namespaces. See <https://deb.li/bubblewrap> or "
               "<file:///usr/share/doc/bubblewrap/README.Debian.gz>.");
    if (errnum == ENOSPC)
        DIE(0, "Creating new namespace failed: nesting depth or /proc/sys/user/max_*_namespaces "
               "exceeded (ENOSPC)");
    DIE(errnum, "Creating new namespace failed");
}

static const char *mount_cause(int errnum)
{
    return errnum == ENOSPC
               ? "Limit exceeded (ENOSPC). (Hint: Check that /proc/sys/fs/mount-max is "
                 "sufficient, typically 100000)"
               : strerror(errnum);
}

static _Noreturn void die_of_work(const struct corral_bwrap_request *request,
                                  const struct corral_tree_entry *entry, const char *path,
                                  int errnum)
{
    const char *source = corral_blueprint_text(request->bare.blueprint, entry->text);
    const char *cause = mount_cause(errnum);

    switch (entry->kind) {
    case CORRAL_ENTRY_LINK:
        DIE(errnum, "Can't make symlink at %s", path);
    case CORRAL_ENTRY_MODE:
        DIE(errnum, "Can't chmod %#o %s", entry->mode, path);
    case CORRAL_ENTRY_SEAL:
        if (errnum == EINVAL)
            DIE(0, "Can't remount readonly on %s: Unable to find \"/newroot%s%s\" in mount table",
                path, *path == '/' ? "" : "/", path);
        DIE(errnum, "Can't remount readonly on %s", path);
    case CORRAL_ENTRY_TMPFS:
        DIE(0, "Can't mount tmpfs on %s: %s", path, cause);
    case CORRAL_ENTRY_PROC:
        DIE(0, "Can't mount proc on %s: %s", path, cause);
    case CORRAL_ENTRY_DEVPTS:
        DIE(0, "Can't mount devpts on %s: %s", path, cause);
    case CORRAL_ENTRY_MQUEUE:
        DIE(0, "Can't mount mqueue on %s: %s", path, cause);
    case CORRAL_ENTRY_OVERLAY:
        DIE(0, "Can't make overlay mount on %s with options userxattr: %s", path,
            errnum == ELOOP ? "Overlay directories may not overlap" : cause);
    default:
        DIE(0, "Can't bind mount %s on %s: Unable to mount source on destination: %s",
            *source ? source : path, path, cause);
    }
}

static _Noreturn void die_of_entry(const struct corral_bwrap_request *request,
                                   struct corral_wire_failure failure)
{
    const struct corral_blueprint *blueprint = request->bare.blueprint;
    const struct corral_tree_entry *entry = &blueprint->entries[failure.detail];
    const char *path = corral_blueprint_text(blueprint, entry->path);
    const char *source = request->origins[failure.detail]->source;

    switch (failure.step) {
    case CORRAL_BARE_SOURCE:
        if (source)
            DIE(failure.errnum, "Can't find source path %s", source);
        DIE(failure.errnum, "Can't open source %s", corral_blueprint_text(blueprint, entry->text));
    case CORRAL_BARE_SOURCE_CHANGED:
        DIE(0, "Race condition binding dirfd");
    case CORRAL_BARE_NOT_LINK:
        DIE(0, "Can't make symlink at %s: destination exists and is not a symlink", path);
    case CORRAL_BARE_OTHER_LINK:
        DIE(0, "Can't make symlink at %s: existing destination is %.*s", path, PATH_MAX,
            request->bare.found_link);
    case CORRAL_BARE_ON_LINK:
    case CORRAL_BARE_NOT_FOLDER:
    case CORRAL_BARE_NOT_FILE:
        DIE(0, "%s %s", phrases[failure.step], path);
    case CORRAL_BARE_ENTRY:
        die_of_work(request, entry, path, failure.errnum);
    default:
        DIE(failure.errnum, "%s %s", phrases[failure.step], path);
    }
}

void corral_bwrap_die_of(const struct corral_bwrap_request *request,
                         struct corral_wire_failure failure)
{
    const struct corral_bare *bare = &request->bare;
    uint32_t step = failure.step;
    int errnum = failure.errnum;

    if (step >= CORRAL_BARE_SOURCE && step <= CORRAL_BARE_ENTRY &&
        failure.detail < bare->blueprint->count)
        die_of_entry(request, failure);
    if ((step == CORRAL_BARE_LOCK_OPEN || step == CORRAL_BARE_LOCK) &&
        failure.detail < bare->n_locks)
        DIE(errnum, "%s %s", phrases[step], bare->locks[failure.detail]);
    if (step == CORRAL_BARE_SWITCH_UID)
        DIE(errnum, "unable to switch to uid %u", bare->blueprint->identity.uid);
    if (step == CORRAL_BARE_SWITCH_GID)
        DIE(errnum, "unable to switch to gid %u", bare->blueprint->identity.gid);
    if (step == CORRAL_BARE_HOSTNAME && bare->hostname)
        DIE(errnum, "Can't set hostname to %s", bare->hostname);
    if (step == CORRAL_BARE_CAN_NEST)
        DIE(0, "creation of new user namespaces was not disabled as requested");
    if (step == CORRAL_BARE_FILTER_DATA && errnum == EILSEQ)
        DIE(0, "Invalid seccomp data, must be multiple of 8");
    if (step == CORRAL_BARE_FILTER && errnum == EINVAL)
        DIE(0,
            "Unable to set up system call filtering as requested: prctl(PR_SET_SECCOMP) reported "
            "EINVAL. (Hint: this requires a kernel configured with CONFIG_SECCOMP and "
            "CONFIG_SECCOMP_FILTER.)");
    if (step == CORRAL_BARE_CWD && bare->cwd)
        DIE(errnum, "Can't chdir to %s", bare->cwd);
    if (step == CORRAL_BARE_EXEC)
        DIE(errnum, "execvp %s", bare->program);
    DIE(errnum, "%s",
        step < CORRAL_BARE_STEP_COUNT && phrases[step] ? phrases[step] : "Set-up failed");
}
