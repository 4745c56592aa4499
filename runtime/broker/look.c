/*
 * Calls that only look: stat, access, readlink and getxattr. Programs make them before they open,
 * so they must work for a file that the sandbox does not show yet, and they raise no question.
 */
#include <linux/limits.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "broker/granted.h"

static int give(const struct corral_file_call *call, int result, uint64_t address, const void *data,
                size_t size)
{
    int r = result < 0 || size == 0 ? 0 : corral_caller_write(call, address, data, size);

    return r < 0 ? r : result;
}

static int read_link(const struct corral_file_call *call, int fd)
{
    char target[PATH_MAX];
    int size = CORRAL_MIN((int)call->rest[1], PATH_MAX);
    int r = size <= 0 ? -EINVAL : corral_check(readlinkat(fd, "", target, (size_t)size));

    /* With an empty path, that is how the kernel says "not a link". */
    return r == -ENOENT ? -EINVAL : give(call, r, call->rest[0], target, r > 0 ? (size_t)r : 0);
}

/* An attribute can hold anything, so under `ask` it is content, and looks absent. */
static int read_attribute(const struct corral_file_call *call, int fd)
{
    char name[XATTR_NAME_MAX + 1], value[XATTR_SIZE_MAX];
    size_t size = CORRAL_MIN(call->rest[2], sizeof(value));
    int r = corral_caller_read_text(call, call->rest[0], name, sizeof(name));

    if (r == -ENAMETOOLONG)
        return -ERANGE;
    if (r < 0 || call->judgement.action != CORRAL_ALLOW)
        return r < 0 ? r : -ENODATA;
    r = corral_check(getxattr(corral_fd_name(fd).text, name, value, size));
    return give(call, r, call->rest[1], value, r > 0 && size ? (size_t)r : 0);
}

static int check_access(const struct corral_file_call *call, int fd)
{
    int mode = (int)call->rest[0];
    int r = corral_check(syscall(SYS_faccessat2, fd, "", mode, AT_EMPTY_PATH | AT_EACCESS));
    struct stat status;

    /* Under `create_only`, nothing that exists can be written but a folder. */
    if (r == 0 && mode & W_OK && call->judgement.modifiers & CORRAL_BIT(CORRAL_CREATE_ONLY) &&
        (fstat(fd, &status) < 0 || !S_ISDIR(status.st_mode)))
        return -EACCES;
    return r;
}

static bool has_unknown_flags(const struct corral_file_call *call)
{
    int own = call->kind == CORRAL_CALL_ACCESS ? AT_EACCESS : AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE;

    return call->flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | own);
}

static int look(const struct corral_file_call *call, int fd)
{
    struct statx extended;
    struct stat status;
    int r;

    switch (call->kind) {
    case CORRAL_CALL_STAT:
        r = corral_check(fstat(fd, &status));
        return give(call, r, call->rest[0], &status, sizeof(status));
    case CORRAL_CALL_STATX:
        r = corral_check(statx(fd, "", AT_EMPTY_PATH, (unsigned)call->rest[0], &extended));
        return give(call, r, call->rest[1], &extended, sizeof(extended));
    case CORRAL_CALL_ACCESS:
        return check_access(call, fd);
    case CORRAL_CALL_READLINK:
        return read_link(call, fd);
    default:
        return read_attribute(call, fd);
    }
}

int corral_serve_look(struct corral_file_call *call)
{
    struct corral_operand *file = &call->first;
    bool follow = !(call->flags & AT_SYMLINK_NOFOLLOW) || corral_operand_ends_in_slash(file);
    bool would_write = call->kind == CORRAL_CALL_ACCESS && call->rest[0] & W_OK;
    int r = (file->by_descriptor && !would_write) || has_unknown_flags(call)
                ? CORRAL_PASS
                : corral_locate(call, file, follow);

    if (r != 0 || (r = corral_judge_from_start(call, would_write ? CORRAL_WRITE : CORRAL_READ,
                                               CORRAL_NEED_METADATA)) != CORRAL_SERVE)
        return r;

    CORRAL_AUTO_CLOSE int fd = corral_broker_open_operand(call->broker, would_write, file);
    return fd < 0 ? fd : look(call, fd);
}
