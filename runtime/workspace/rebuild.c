/*
 * The order matters. A new owner clears the set-id bits, an access control list rewrites the mode,
 * and a user's attribute can be set only while the file is writable.
 */
#include "workspace/rebuild.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/text.h"
#include "workspace/capture.h"

struct filling {
    int fd;
    const struct corral_hole *hole, *holes_end;
    uint64_t offset;
};

static int fill(void *context, const uint8_t *data, size_t size, struct corral_error *err)
{
    struct filling *file = context;

    while (size > 0) {
        for (; file->hole < file->holes_end && file->hole->offset == file->offset; file->hole++)
            file->offset += file->hole->size;

        size_t run = file->hole < file->holes_end
                         ? CORRAL_MIN(size, file->hole->offset - file->offset)
                         : size;
        int r = corral_fd_write_at(file->fd, data, run, file->offset);
        if (r < 0)
            return CORRAL_FAIL_SYSTEM(err, -r, "cannot write it");
        file->offset += run;
        data += run;
        size -= run;
    }
    return 0;
}

static int make_file(struct corral_codec *codec, const struct corral_entry *entry, int dir_fd,
                     const char *name, struct corral_error *err)
{
    CORRAL_AUTO_CLOSE int fd =
        corral_check(openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    struct filling file = {fd, corral_entry_holes(entry),
                           corral_entry_holes(entry) + entry->n_holes};

    if (fd < 0 || (entry->n_holes && ftruncate(fd, (off_t)entry->size) < 0))
        return CORRAL_FAIL_SYSTEM(err, errno, "cannot create it");

    int r = corral_object_read(codec, &entry->content, fill, &file, err);
    return r < 0 ? r : CORRAL_TAKE_FD(fd);
}

int corral_rebuild(struct corral_codec *codec, const struct corral_entry *entry, int dir_fd,
                   const char *name, struct corral_error *err)
{
    CORRAL_AUTO_BUFFER struct corral_buffer target = {0};
    int r;

    if (S_ISREG(entry->mode))
        return make_file(codec, entry, dir_fd, name, err);
    if (S_ISLNK(entry->mode) &&
        (r = corral_object_load(codec, &entry->content, PATH_MAX, &target, err)) < 0)
        return r;

    if (S_ISLNK(entry->mode))
        r = corral_buffer_append(&target, "", 1)
                ?: corral_check(symlinkat((char *)target.data, dir_fd, name));
    else if (S_ISDIR(entry->mode))
        r = corral_check(mkdirat(dir_fd, name, S_IRWXU));
    else
        r = corral_check(mknodat(dir_fd, name, (entry->mode & S_IFMT) | 0600, entry->size));
    if (r == 0)
        r = corral_fd_open(dir_fd, name, O_PATH | O_NOFOLLOW, 0);

    /* The umask, or the default list of the folder above, may have closed it to us. */
    if (r >= 0 && S_ISDIR(entry->mode))
        corral_fd_chmod(r, S_IRWXU);
    return r < 0 ? CORRAL_FAIL_SYSTEM(err, -r, "cannot create it") : r;
}

static bool holds_xattr(const char *path, const struct corral_xattr *xattr)
{
    CORRAL_AUTO_FREE char *value = malloc(xattr->size + 1);

    return value && getxattr(path, xattr->name, value, xattr->size + 1) == xattr->size &&
           memcmp(value, xattr->value, xattr->size) == 0;
}

static bool has_these_xattrs(const char *path, const struct corral_names *names,
                             const struct corral_entry *entry)
{
    struct corral_xattr xattr;
    size_t cursor = 0, count = 0;

    for (; corral_entry_next_xattr(entry, &cursor, &xattr); count++)
        if (!holds_xattr(path, &xattr))
            return false;
    return count == names->count;
}

static int set_xattrs(const char *path, const struct corral_entry *entry, bool users)
{
    struct corral_xattr xattr;

    for (size_t cursor = 0; corral_entry_next_xattr(entry, &cursor, &xattr);)
        if (users == (corral_text_after(xattr.name, "user.") != NULL) &&
            setxattr(path, xattr.name, xattr.value, xattr.size, 0) < 0)
            return corral_check(-1);
    return 0;
}

/* Returns 1 if it changed any, and with them perhaps the mode. */
static int restore_xattrs(int fd, const struct corral_entry *entry)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    struct corral_fd_name path = corral_fd_name(fd);
    struct corral_names names = {0};
    int r = corral_xattr_names(-1, path.text, &arena, &names);

    if (r < 0 || has_these_xattrs(path.text, &names, entry))
        return r;

    corral_fd_chmod(fd, S_ISDIR(entry->mode) ? S_IRWXU : S_IRUSR | S_IWUSR);
    CORRAL_EACH_IN (name, names.items, names.count)
        if (removexattr(path.text, *name) < 0 && errno != ENODATA)
            return corral_check(-1);
    if ((r = set_xattrs(path.text, entry, true)) < 0 ||
        (r = set_xattrs(path.text, entry, false)) < 0)
        return r;
    return 1;
}

static bool is_refused(int code)
{
    return code == -EPERM || code == -EINVAL;
}

/* As far as we may. */
static int restore_owner(int fd, const struct corral_entry *entry, struct stat *status)
{
    if (status->st_uid == entry->uid && status->st_gid == entry->gid)
        return 0;

    int r = corral_check(fchownat(fd, "", entry->uid, entry->gid, AT_EMPTY_PATH));
    if (is_refused(r))
        r = corral_check(fchownat(fd, "", (uid_t)-1, entry->gid, AT_EMPTY_PATH));
    return r < 0 && !is_refused(r) ? r : corral_check(fstat(fd, status));
}

/* A set-id bit is for the owner that the file had, or for none. */
static mode_t mode_for(const struct corral_entry *entry, const struct stat *status)
{
    return entry->mode & ~(status->st_uid == entry->uid ? 0 : S_ISUID) &
           ~(status->st_gid == entry->gid || S_ISDIR(entry->mode) ? 0 : S_ISGID);
}

int corral_rebuild_metadata(int fd, const struct corral_entry *entry, struct corral_error *err)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {entry->mtime, entry->mtime_ns}};
    struct stat status;

    if (fstat(fd, &status) < 0)
        return CORRAL_FAIL_SYSTEM(err, errno, "cannot look at it");
    if ((status.st_mode ^ entry->mode) & S_IFMT)
        return CORRAL_FAIL(err, CONFLICT, ESTALE, "try again",
                           "something else has just replaced it");

    int r = restore_owner(fd, entry, &status);
    mode_t mode = mode_for(entry, &status);
    if (r == 0 && !S_ISLNK(mode))
        r = restore_xattrs(fd, entry);
    if (r >= 0 && !S_ISLNK(mode) && (r > 0 || status.st_mode != mode))
        r = corral_fd_chmod(fd, mode);
    if (r >= 0 && memcmp(&status.st_mtim, &times[1], sizeof(*times)) != 0)
        r = corral_check(utimensat(fd, "", times, AT_EMPTY_PATH));

    if (r >= 0 || ((r == -EPERM || r == -EACCES) && status.st_uid != geteuid()))
        return 0;
    return CORRAL_FAIL_SYSTEM(err, -r, "cannot set its attributes");
}
