/*
 * No device is looked at: each is only a name and a number.
 */
#include <sys/sysmacros.h>

#include "policy/devices.h"
#include "support.h"

Test(devices, those_that_lead_around_a_boundary_are_refused)
{
    static const struct {
        const char *path;
        mode_t type;
        unsigned major, minor;
        const char *fault;
    } cases[] = {
        {"/dev/fuse", S_IFCHR, 10, 229},
        {"/dev/kvm", S_IFCHR, 10, 232},
        {"/dev/ttyS0", S_IFCHR, 4, 64},
        {"/dev/ttyUSB0", S_IFCHR, 188, 0},
        {"/dev/input/js0", S_IFCHR, 13, 0},
        {"/dev/nvidia0", S_IFCHR, 195, 0},
        {"/dev/dri/renderD128", S_IFCHR, 226, 128},

        {"/dev/sda", S_IFBLK, 8, 0, "storage"},
        {"/dev/sg0", S_IFCHR, 21, 0, "storage"},
        {"/dev/nvme0", S_IFCHR, 241, 0, "storage"},
        {"/dev/loop-control", S_IFCHR, 10, 237, "storage"},
        {"/dev/mem", S_IFCHR, 1, 1, "memory"},
        {"/dev/another-name", S_IFCHR, 1, 1, "memory"},
        {"/dev/tty63", S_IFCHR, 4, 63, "terminals"},
        {"/dev/console", S_IFCHR, 5, 1, "terminals"},
        {"/dev/vcsa1", S_IFCHR, 7, 129, "terminals"},
        {"/dev/pts/300", S_IFCHR, 136, 300, "terminals"},
        {"/dev/uinput", S_IFCHR, 10, 223, "keyboard"},
        {"/dev/input/event0", S_IFCHR, 13, 64, "keyboard"},
        {"/dev/kmsg", S_IFCHR, 1, 11, "filter"},
        {"/dev/userfaultfd", S_IFCHR, 10, 257, "filter"},
        {"/dev/vsock", S_IFCHR, 10, 258, "network"},
        {"/srv/root/dev/zero", S_IFCHR, 1, 5, "in /dev"},
        {"/dev/shm/zero", S_IFCHR, 1, 5, "in /dev"},
        {"/dev/initctl", S_IFIFO, 0, 0, "not a device"},
    };

    CORRAL_EACH (each, cases) {
        struct stat status = {.st_mode = each->type, .st_rdev = makedev(each->major, each->minor)};
        const char *fault = corral_device_fault(each->path, &status);

        cr_expect(each->fault ? fault && strstr(fault, each->fault) : !fault, "%s", each->path);
    }
}
