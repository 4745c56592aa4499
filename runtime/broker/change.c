/*
 * Calls that make one name or change one file's attributes, done outside, as the same
 * user. The kernel's own answer is passed back, so the errnos are the native ones.
 */
#include <linux/limits.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "broker/granted.h"
#include "broker/name.h"

static bool makes_a_name(const struct corral_file_call *call)
{
    return call->kind <= CORRAL_CALL_SYMLINK;
}

static int make_name(const struct corral_file_call *call, int dir_fd, const char *name)
{
    mode_t mode = (mode_t)call->rest[0];
    char target[PATH_MAX];
    int r = call->kind == CORRAL_CALL_SYMLINK
                ? corral_caller_read_text(call, call->rest[0], target, sizeof(target))
                : corral_caller_lend_umask(call);

    if (r < 0)
        return r;
    if (call->kind == CORRAL_CALL_SYMLINK)
        return corral_check(symlinkat(target, dir_fd, name));
    if (call->kind == CORRAL_CALL_MKDIR)
        return corral_check(mkdirat(dir_fd, name, mode));
    return corral_check(mknodat(dir_fd, name, mode, (dev_t)(unsigned)call->rest[1]));
}

static int set_times(const struct corral_file_call *call, int fd)
{
    struct timespec times[2];
    int r = call->rest[0] ? corral_caller_read(call, call->rest[0], times, sizeof(times)) : 0;

    return r < 0 ? r : corral_check(utimensat(fd, "", call->rest[0] ? times : NULL, AT_EMPTY_PATH));
}

static int change_attribute(const struct corral_file_call *call, const char *path)
{
    char name[XATTR_NAME_MAX + 1];
    size_t size = call->rest[2];
    int r = corral_caller_read_text(call, call->rest[0], name, sizeof(name));

    if (r < 0)
        return r == -ENAMETOOLONG ? -ERANGE : r;
    if (call->kind == CORRAL_CALL_REMOVEXATTR)
        return corral_check(removexattr(path, name));
    if (size > XATTR_SIZE_MAX)
        return -E2BIG;

    void *value = malloc(size + 1);
    r = value ? corral_caller_read(call, call->rest[1], value, size) : -ENOMEM;
    if (r == 0)
        r = corral_check(setxattr(path, name, value, size, (int)call->rest[3]));
    free(value);
    return r;
}

static int change_file(const struct corral_file_call *call, int fd)
{
    struct corral_fd_name name = corral_fd_name(fd);

    switch (call->kind) {
    case CORRAL_CALL_CHMOD:
        return corral_fd_chmod(fd, (mode_t)call->rest[0]);
    case CORRAL_CALL_CHOWN:
        return corral_check(
            fchownat(fd, "", (uid_t)call->rest[0], (gid_t)call->rest[1], AT_EMPTY_PATH));
    case CORRAL_CALL_UTIMES:
        return set_times(call, fd);
    case CORRAL_CALL_TRUNCATE:
        return corral_check(truncate(name.text, (off_t)call->rest[0]));
    default:
        return change_attribute(call, name.text);
    }
}

/* No link above all: the user's git would write through it. */
static unsigned git_act_of(enum corral_call_kind kind)
{
    if (kind == CORRAL_CALL_CHMOD || kind == CORRAL_CALL_CHOWN || kind == CORRAL_CALL_UTIMES)
        return CORRAL_GIT_TOUCH;
    if (kind == CORRAL_CALL_TRUNCATE)
        return CORRAL_GIT_WRITE;
    return kind == CORRAL_CALL_MKDIR ? CORRAL_GIT_MKDIR : 0;
}

static int change(struct corral_file_call *call)
{
    const struct corral_operand *file = &call->first;
    CORRAL_AUTO_GIT_HOLD struct corral_git_hold hold = {0};
    int r = corral_git_permit(call, file->path, call->judgement.git, git_act_of(call->kind), &hold);

    if (r < 0)
        return r;
    if (call->kind == CORRAL_CALL_CHMOD && call->judgement.git &&
        call->judgement.git->acts & CORRAL_GIT_LOCK)
        call->rest[0] |= CORRAL_GIT_LOCK_MODE;
    if (call->kind == CORRAL_CALL_SYMLINK && corral_is_reserved(call->broker, file->path))
        return -EBUSY;
    if (makes_a_name(call)) {
        CORRAL_AUTO_NAME struct corral_name name = corral_name_open(call->broker, file);

        if ((r = corral_back_up(call, file, CORRAL_NEED_NEW)) != 0)
            return r;
        call->effect = CORRAL_EFFECT(CREATED);
        return name.dir_fd < 0 ? name.dir_fd : make_name(call, name.dir_fd, name.text);
    }

    CORRAL_AUTO_CLOSE int fd = corral_broker_open_operand(call->broker, true, file);
    if (fd < 0)
        return fd;
    if (call->judgement.modifiers & CORRAL_BIT(CORRAL_CREATE_ONLY))
        return corral_call_overrule(call, -EACCES);
    if ((r = corral_back_up(call, file, CORRAL_NEED_EXISTING)) != 0)
        return r;
    call->effect = CORRAL_EFFECT(CHANGED);
    return change_file(call, fd);
}

/* A descriptor that we handed out for writing carries that right itself. */
static bool is_on_writable_mount(const struct corral_file_call *call)
{
    CORRAL_AUTO_CLOSE int fd = corral_caller_open(call, call->first.dir_fd);
    struct statvfs mount;

    return fd < 0 || fstatvfs(fd, &mount) < 0 || !(mount.f_flag & ST_RDONLY);
}

int corral_serve_change(struct corral_file_call *call)
{
    struct corral_operand *file = &call->first;
    bool follow = !makes_a_name(call) &&
                  (!(call->flags & AT_SYMLINK_NOFOLLOW) || corral_operand_ends_in_slash(file));
    int r;

    if (call->flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) ||
        (call->kind == CORRAL_CALL_TRUNCATE && (off_t)call->rest[0] < 0))
        return CORRAL_PASS;
    if ((r = corral_locate(call, file, follow)) != 0)
        return r;
    if ((file->by_descriptor && is_on_writable_mount(call)) || (file->dots && makes_a_name(call)))
        return CORRAL_PASS;

    r = corral_judge_from_start(call, CORRAL_WRITE,
                                makes_a_name(call) ? CORRAL_NEED_NEW : CORRAL_NEED_EXISTING);
    if (r != CORRAL_SERVE)
        return r;

    r = change(call);
    corral_journal_decision(call, file->path, r, NULL);
    return r;
}
