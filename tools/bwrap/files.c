/*
 * From the operations to the blueprint. Every source is resolved here, before anything is mounted.
 */
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/path.h"
#include "launch/resolve.h"
#include "tools/bwrap/request.h"

struct drawing {
    struct corral_bwrap_request *request;
    const struct corral_bwrap_operation *operation;
    struct corral_blueprint_step *steps;
    size_t n_steps, n_origins;
};

static const struct part {
    enum corral_entry_kind kind;
    const char *name, *text;
} dev_parts[] =
    {
        {CORRAL_ENTRY_DEVICE, "null", "/dev/null"},
        {CORRAL_ENTRY_DEVICE, "zero", "/dev/zero"},
        {CORRAL_ENTRY_DEVICE, "full", "/dev/full"},
        {CORRAL_ENTRY_DEVICE, "random", "/dev/random"},
        {CORRAL_ENTRY_DEVICE, "urandom", "/dev/urandom"},
        {CORRAL_ENTRY_DEVICE, "tty", "/dev/tty"},
        {CORRAL_ENTRY_LINK, "stdin", "/proc/self/fd/0"},
        {CORRAL_ENTRY_LINK, "stdout", "/proc/self/fd/1"},
        {CORRAL_ENTRY_LINK, "stderr", "/proc/self/fd/2"},
        {CORRAL_ENTRY_LINK, "fd", "/proc/self/fd"},
        {CORRAL_ENTRY_LINK, "core", "/proc/kcore"},
        {CORRAL_ENTRY_FOLDER, "shm"},
        {CORRAL_ENTRY_DEVPTS, "pts"},
        {CORRAL_ENTRY_LINK, "ptmx", "pts/ptmx"},
},
  proc_parts[] = {
      {CORRAL_ENTRY_PROC_GUARD, "sys"},
      {CORRAL_ENTRY_PROC_GUARD, "sysrq-trigger"},
      {CORRAL_ENTRY_PROC_GUARD, "irq"},
      {CORRAL_ENTRY_PROC_GUARD, "bus"},
};

static void add(struct drawing *drawing, struct corral_blueprint_step step)
{
    struct corral_bwrap_request *request = drawing->request;

    CORRAL_APPEND(&request->arena, drawing->steps, drawing->n_steps, step);
    CORRAL_APPEND(&request->arena, request->origins, drawing->n_origins, drawing->operation);
}

static void add_parts(struct drawing *drawing, const struct part *parts, size_t count)
{
    CORRAL_EACH_IN (part, parts, count) {
        struct corral_tree_entry entry = {.kind = part->kind,
                                          .mode = S_IFDIR | 0755,
                                          .writable = part->kind != CORRAL_ENTRY_PROC_GUARD,
                                          .fd = -1};
        const char *path = corral_arena_printf(&drawing->request->arena, "%s/%s",
                                               drawing->operation->path, part->name);

        add(drawing, (struct corral_blueprint_step){path, part->text, entry});
    }
}

/* Mounting devpts takes a root, so the sandbox is built as one. */
static void fill_dev(struct drawing *drawing)
{
    struct part console = {CORRAL_ENTRY_DEVICE, "console", ttyname(STDOUT_FILENO)};

    drawing->request->bare.builds_as_root = true;
    add_parts(drawing, dev_parts, CORRAL_COUNT(dev_parts));
    add_parts(drawing, &console, console.text != NULL);
}

/*
 * A source that leads to this process in /proc means the sandbox's own: /proc/net must not show
 * the host's network (test_a_source_in_proc_is_the_sandboxs_own).
 */
static const char *as_the_child_names(struct corral_arena *arena, const char *path)
{
    static const char *const links[] = {"/proc/thread-self", "/proc/self"};
    char own[PATH_MAX];

    if (strncmp(path, "/proc/", strlen("/proc/")) == 0)
        CORRAL_EACH (link, links)
            if (realpath(*link, own) && corral_path_within(path, own))
                return corral_arena_printf(arena, "%s%s", *link, path + strlen(own));
    return corral_arena_strdup(arena, path);
}

/*
 * In its user namespace the child can pass through any folder of the caller's, but it follows no
 * link to a descriptor. So the source is resolved as far as it can be, and the rest is left to it.
 */
static const char *resolve_partly(struct corral_bwrap_request *request, const char *source)
{
    const char *path = corral_path_join(&request->arena, request->cwd ?: "/", source);
    char found[PATH_MAX] = "";

    for (size_t n = strlen(path); n > 1; n = corral_path_parent_length(path, n)) {
        const char *start = corral_arena_printf(&request->arena, "%.*s", (int)n, path);
        CORRAL_AUTO_CLOSE int fd = corral_fd_open(AT_FDCWD, start, O_PATH, 0);

        if (fd >= 0 && readlink(corral_fd_name(fd).text, found, sizeof(found) - 1) > 0)
            return corral_arena_printf(&request->arena, "%s%s", found, path + n);
    }
    return path;
}

/* Returns NULL if there is no such source. */
static const char *resolve(struct drawing *drawing, struct corral_tree_entry *entry)
{
    struct corral_bwrap_request *request = drawing->request;
    const struct corral_bwrap_operation *operation = drawing->operation;
    char found[PATH_MAX];
    struct stat status;

    if (operation->fd < 0 || fstat(operation->fd, &status) == 0) {
        if (operation->fd >= 0)
            entry->inode = corral_inode_of(&status);
        if (realpath(operation->source, found))
            return operation->fd < 0 ? as_the_child_names(&request->arena, found)
                                     : corral_arena_strdup(&request->arena, found);
    }
    if (errno == EACCES && (request->cwd || *operation->source == '/'))
        return resolve_partly(request, operation->source);

    if (!request->unfound && !(errno == ENOENT && operation->optional)) {
        request->unfound = operation;
        request->unfound_errno = errno == EBADF ? ENOENT : errno;
    }
    return NULL;
}

/* A class of users that gets nothing from what is made gets nothing from its parents. */
static mode_t parent_mode(int permissions)
{
    mode_t mode = permissions < 0 ? 0 : (mode_t)permissions;

    return 0700 | (mode & 070 ? 050 : 0) | (mode & 07 ? 05 : 0);
}

static void draw(struct drawing *drawing)
{
    const struct corral_bwrap_operation *operation = drawing->operation;
    const struct corral_bare *bare = &drawing->request->bare;
    mode_t permissions = operation->permissions < 0 ? 0755 : (mode_t)operation->permissions;
    struct corral_blueprint_step step = {
        operation->path,
        operation->source,
        {.kind = operation->kind,
         .mode = (operation->kind == CORRAL_ENTRY_FOLDER ? S_IFDIR : 0) | permissions,
         .writable = operation->writable,
         .optional = operation->optional,
         .parent_mode = parent_mode(operation->permissions),
         .fd = operation->fd,
         .size = operation->size}};

    if (operation->source && operation->kind != CORRAL_ENTRY_LINK &&
        !(step.text = resolve(drawing, &step.entry)))
        return;
    if (operation->kind == CORRAL_ENTRY_TMPFS)
        step.text = drawing->request->file_label;
    /* With the host's processes in it, the host's /proc is as good as a new one. */
    if (operation->kind == CORRAL_ENTRY_PROC && !(bare->namespaces & CLONE_NEWPID) &&
        !bare->joined_pidns) {
        step.entry.kind = CORRAL_ENTRY_BIND;
        step.text = "/proc";
    }

    add(drawing, step);
    if (operation->whole_dev)
        fill_dev(drawing);
    if (operation->kind == CORRAL_ENTRY_PROC)
        add_parts(drawing, proc_parts, CORRAL_COUNT(proc_parts));
}

void corral_bwrap_draw(struct corral_bwrap_request *request, struct corral_identity identity)
{
    struct drawing drawing = {request};

    CORRAL_EACH_IN (operation, request->operations, request->n_operations) {
        drawing.operation = operation;
        draw(&drawing);
    }
    request->bare.blueprint =
        corral_blueprint_flatten(&request->arena, &(struct corral_blueprint){.identity = identity},
                                 drawing.steps, drawing.n_steps);
}
