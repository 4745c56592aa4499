/*
 * Trusts the kernel's table and libmount's reading of it, and nothing that set-up says it did.
 */
#include "launch/mount_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "launch/mounts.h"
#include "launch/resolve.h"

/* These can steer the host's kernel. A chroot in a workspace often has them mounted. */
static const char *const kernel_types[] = {"sysfs",    "cgroup",     "cgroup2",  "debugfs",
                                           "tracefs",  "securityfs", "configfs", "bpf",
                                           "efivarfs", "binfmt_misc"};

struct mount {
    uint64_t id;
    const char *path, *type;
    uint64_t attributes;
    bool propagates;
    bool explained;
};

struct table {
    const struct corral_blueprint *blueprint;
    int root_fd;
    struct mount *mounts; /* In order of id. */
    size_t count;
    struct corral_error *err;
};

int corral_landing_find(int root_fd, const char *path, struct corral_landing *ret_landing)
{
    CORRAL_AUTO_CLOSE int fd = corral_mount_point(root_fd, path);
    struct statx status;

    if (fd < 0)
        return fd;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO | STATX_MNT_ID,
              &status) < 0)
        return -errno;

    *ret_landing = (struct corral_landing){
        .mount_id = status.stx_mnt_id,
        .is_mount_point = status.stx_attributes & STATX_ATTR_MOUNT_ROOT,
        .inode = {makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino,
                  status.stx_mode},
    };
    return 0;
}

bool corral_mount_type_is_kernels(const char *type, bool writable)
{
    CORRAL_EACH (kernel_type, kernel_types)
        if (writable && corral_text_is(type, *kernel_type))
            return true;
    return corral_text_is(type, "proc");
}

static int differs(const struct table *table, const char *path, const char *how)
{
    return CORRAL_FAIL(table->err, UNPROVEN, EPROTO, NULL, "the mount at %s %s", path, how);
}

static int compare_ids(const void *left, const void *right)
{
    const struct mount *a = left, *b = right;

    return (a->id > b->id) - (a->id < b->id);
}

static const char *type_of(enum corral_entry_kind kind)
{
    switch (kind) {
    case CORRAL_ENTRY_BIND:
    case CORRAL_ENTRY_DEVICE:
        return NULL;
    case CORRAL_ENTRY_PROC:
    case CORRAL_ENTRY_PROC_GUARD:
        return "proc";
    case CORRAL_ENTRY_DEVPTS:
        return "devpts";
    default:
        return "tmpfs";
    }
}

/* Checks a mount that is the entry's own, or that came along below the entry's bind. */
static int check_mount(const struct table *table, const struct mount *mount,
                       const struct corral_tree_entry *entry)
{
    const char *type = type_of(entry->kind);
    if (corral_mount_attributes(entry) & ~mount->attributes)
        return differs(table, mount->path, "allows more than the plan does");
    if (mount->propagates)
        return differs(table, mount->path, "still follows the host's mounts");
    if (type)
        return corral_text_is(mount->type, type)
                   ? 0
                   : differs(table, mount->path, "is the wrong kind of file system");

    if (!corral_mount_type_is_kernels(mount->type, entry->writable))
        return 0;
    return CORRAL_FAIL(table->err, UNPROVEN, EPERM, "unmount it, or hide it with --hide",
                       "the host's %s file system is mounted at %s", mount->type, mount->path);
}

/* The host's folder may lie on an overlay too, but then it would show its own inode. */
static int check_layer(const struct table *table, struct mount *mount)
{
    if (!corral_text_is(mount->type, "overlay"))
        return differs(table, mount->path, "is not the file that was planned");
    mount->explained = true;
    return check_mount(table, mount,
                       &(struct corral_tree_entry){.kind = CORRAL_ENTRY_BIND, .writable = true});
}

static int check_entry(const struct table *table, const struct corral_tree_entry *entry,
                       const char *path)
{
    struct corral_landing landing = {0};
    bool from_host = !type_of(entry->kind);

    int r = corral_landing_find(table->root_fd, path, &landing);

    /* The host may have removed a guarded path since the session that we joined began. */
    if (r == -ENOENT && entry->guards && table->blueprint->joins)
        return 0;
    if (r < 0 || !landing.is_mount_point)
        return differs(table, path, "is missing");

    struct mount *mount = bsearch(&(struct mount){.id = landing.mount_id}, table->mounts,
                                  table->count, sizeof(*mount), compare_ids);
    if (!mount || !corral_text_is(mount->path, path))
        return differs(table, path, "is not in the mount table");
    if (entry->layered && !corral_inode_same(landing.inode, entry->inode))
        return check_layer(table, mount);
    if (entry->inode.mode && corral_inode_same(landing.inode, entry->inode) != from_host)
        return differs(table, path,
                       from_host ? "is not the file that was planned" : "hides nothing");

    mount->explained = true;
    return check_mount(table, mount, entry);
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct mount *)left)->path, ((const struct mount *)right)->path);
}

/* A pin cannot be looked up, so it is enough that a mount has its path. */
static int check_pin(const struct table *table, const char *path)
{
    struct mount *mount = bsearch(&(struct mount){.path = path}, table->mounts, table->count,
                                  sizeof(*mount), compare_paths);

    if (!mount)
        return differs(table, path, "is missing, so the path could be renamed");
    mount->explained |=
        corral_text_is(mount->type, "tmpfs") && mount->attributes & MOUNT_ATTR_RDONLY;
    return 0;
}

/* A mount that nobody planned must have come with a bind, and be covered or no wider than it. */
static int check_unplanned(const struct table *table, const struct mount *mount)
{
    const struct corral_blueprint *blueprint = table->blueprint;
    const struct corral_tree_entry *bind = NULL;
    struct corral_landing landing = {0};

    CORRAL_EACH_IN (entry, blueprint->entries, blueprint->count)
        if (entry->kind == CORRAL_ENTRY_BIND &&
            corral_path_within(mount->path, corral_blueprint_text(blueprint, entry->path)))
            bind = entry;
    if (!bind)
        return differs(table, mount->path, "is not in the plan");

    /* Looking it up could wake a dead network mount, so that is the last resort. */
    if (check_mount(table, mount, bind) == 0)
        return 0;

    int r = corral_landing_find(table->root_fd, mount->path, &landing);
    bool covered = r == -ENOENT || r == -ENOTDIR || (r == 0 && landing.mount_id != mount->id);
    return covered ? 0 : corral_error_code(table->err);
}

static int compare(const struct table *table)
{
    const struct corral_blueprint *blueprint = table->blueprint;
    bool sorted_by_path = false;

    qsort(table->mounts, table->count, sizeof(*table->mounts), compare_ids);
    int r = check_entry(table, &(struct corral_tree_entry){.kind = CORRAL_ENTRY_TMPFS}, "/");

    CORRAL_EACH_IN (entry, blueprint->entries, blueprint->count)
        if (r == 0 && corral_entry_is_mount(entry) && !entry->covered)
            r = check_entry(table, entry, corral_blueprint_text(blueprint, entry->path));

    CORRAL_EACH_IN (entry, blueprint->entries, blueprint->count) {
        if (r < 0 || entry->kind != CORRAL_ENTRY_PIN)
            continue;
        if (!sorted_by_path)
            qsort(table->mounts, table->count, sizeof(*table->mounts), compare_paths);
        sorted_by_path = true;
        r = check_pin(table, corral_blueprint_text(blueprint, entry->path));
    }

    CORRAL_EACH_IN (mount, table->mounts, table->count)
        if (r == 0 && !mount->explained)
            r = check_unplanned(table, mount);
    return r < 0 ? r : (int)table->count;
}

static struct mount describe(const struct corral_libmount *lib, struct libmnt_fs *fs)
{
    const char *options = lib->mnt_fs_get_vfs_options(fs) ?: "";

    /* The kernel prints "ro" or "rw" first. */
    return (struct mount){
        .id = (uint64_t)lib->mnt_fs_get_id(fs),
        .path = lib->mnt_fs_get_target(fs) ?: "",
        .type = lib->mnt_fs_get_fstype(fs) ?: "",
        .attributes = (corral_text_after(options, "ro") ? MOUNT_ATTR_RDONLY : 0) |
                      (strstr(options, ",nosuid") ? MOUNT_ATTR_NOSUID : 0) |
                      (strstr(options, ",nodev") ? MOUNT_ATTR_NODEV : 0) |
                      (strstr(options, ",noexec") ? MOUNT_ATTR_NOEXEC : 0),
        .propagates = lib->mnt_fs_get_optional_fields(fs) != NULL,
    };
}

/* By default libmount skips a line that it cannot parse, and that line may be the one that matters.
 */
static int refuse_line(struct libmnt_table *parsed, const char *name, int line)
{
    (void)parsed, (void)name, (void)line;
    return -EBADMSG;
}

static int parse(const struct corral_libmount *lib, struct libmnt_table *parsed, int proc_fd)
{
    CORRAL_AUTO_CLOSE int fd = corral_fd_open(proc_fd, "mountinfo", O_RDONLY, 0);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");

    if (!stream)
        return fd < 0 ? fd : -ENOMEM;
    (void)CORRAL_TAKE_FD(fd);

    lib->mnt_table_set_parser_errcb(parsed, refuse_line);
    int r = lib->mnt_table_parse_stream(parsed, stream, "mountinfo");
    if (ferror(stream))
        r = -EIO;
    fclose(stream);
    return r > 0 ? -EBADMSG : r;
}

int corral_mount_table_check(const struct corral_libmount *lib,
                             const struct corral_blueprint *blueprint,
                             const struct corral_sandbox *sandbox, struct corral_error *err)
{
    CORRAL_AUTO_CLOSE int root_fd = corral_sandbox_open_root(sandbox);
    CORRAL_AUTO_FREE struct mount *mounts = NULL;
    struct libmnt_table *parsed = lib->mnt_new_table();
    struct libmnt_iter *each = lib->mnt_new_iter(MNT_ITER_FORWARD);
    struct table table = {.blueprint = blueprint, .root_fd = root_fd, .err = err};

    int r = parsed && each ? root_fd : -ENOMEM;
    if (r >= 0)
        r = parse(lib, parsed, sandbox->proc_fd);
    if (r >= 0 && !(mounts = calloc((size_t)lib->mnt_table_get_nents(parsed) + 1, sizeof(*mounts))))
        r = -ENOMEM;

    if (r < 0) {
        r = CORRAL_FAIL_SYSTEM(err, -r, "cannot read the sandbox's mount table");
    } else {
        table.mounts = mounts;
        for (struct libmnt_fs *fs; lib->mnt_table_next_fs(parsed, each, &fs) == 0;)
            mounts[table.count++] = describe(lib, fs);
        r = compare(&table);
    }
    lib->mnt_free_iter(each);
    lib->mnt_unref_table(parsed);
    return r;
}
