/*
 * A device is known by its number where the kernel fixes one, and otherwise by the kernel's name.
 */
#include "policy/devices.h"

#include <fnmatch.h>
#include <limits.h>
#include <sys/sysmacros.h>

#include "base/path.h"
#include "base/text.h"

#define MEMORY "is the machine's memory or registers"
#define TERMINAL "is one of the host's terminals, where a command could read what you type"
#define INPUT "is the host's keyboard or mouse, or can act as one"
#define STORAGE "is raw storage, which no file rule would cover"
#define KERNEL "is a part of the kernel that the filter keeps closed"
#define NETWORK "leads around the network boundary"

static const struct {
    unsigned major, first, last;
    const char *fault;
} by_number[] = {
    {1, 1, 2, MEMORY},            /* mem, kmem */
    {1, 4, 4, MEMORY},            /* port */
    {1, 11, 11, KERNEL},          /* kmsg */
    {2, 0, UINT_MAX, TERMINAL},   /* pty* */
    {3, 0, UINT_MAX, TERMINAL},   /* ttyp* */
    {4, 0, 63, TERMINAL},         /* The consoles. Serial ports follow them. */
    {5, 1, 2, TERMINAL},          /* console, ptmx */
    {7, 0, UINT_MAX, TERMINAL},   /* vcs* */
    {9, 0, UINT_MAX, STORAGE},    /* st* */
    {10, 144, 144, MEMORY},       /* nvram */
    {10, 223, 223, INPUT},        /* uinput */
    {10, 231, 231, MEMORY},       /* snapshot */
    {10, 234, 234, STORAGE},      /* btrfs-control */
    {10, 236, 237, STORAGE},      /* mapper/control, loop-control */
    {10, 239, 239, INPUT},        /* uhid */
    {10, 241, 241, NETWORK},      /* vhost-vsock */
    {10, 249, 249, STORAGE},      /* zfs */
    {13, 32, UINT_MAX, INPUT},    /* All but joysticks. */
    {21, 0, UINT_MAX, STORAGE},   /* sg* */
    {90, 0, UINT_MAX, STORAGE},   /* mtd* */
    {136, 0, UINT_MAX, TERMINAL}, /* pts */
    {202, 0, UINT_MAX, MEMORY},   /* msr */
    {229, 0, UINT_MAX, TERMINAL}, /* hvc* */
};

static const struct {
    const char *pattern, *fault;
} by_name[] = {
    {"/dev/nvme*", STORAGE},  {"/dev/ng[0-9]*", STORAGE},   {"/dev/bsg/*", STORAGE},
    {"/dev/dax*", STORAGE},   {"/dev/userfaultfd", KERNEL}, {"/dev/vsock", NETWORK},
    {"/dev/pts/*", TERMINAL},
};

const char *corral_device_fault(const char *path, const struct stat *status)
{
    if (S_ISBLK(status->st_mode))
        return STORAGE;
    if (!S_ISCHR(status->st_mode))
        return "is not a device";
    if (!corral_path_below(path, "/dev") || corral_path_within(path, "/dev/shm"))
        return "is not among the host's devices, in /dev";

    CORRAL_EACH (row, by_number)
        if (major(status->st_rdev) == row->major && minor(status->st_rdev) >= row->first &&
            minor(status->st_rdev) <= row->last)
            return row->fault;
    CORRAL_EACH (row, by_name)
        if (fnmatch(row->pattern, path, 0) == 0)
            return row->fault;
    return NULL;
}

char *corral_device_remedy(struct corral_arena *arena, const char *path, const struct stat *status)
{
    if (corral_device_fault(path, status))
        return "";
    return corral_arena_printf(arena, "--device %s", corral_text_quote(arena, path));
}
