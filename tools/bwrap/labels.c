/*
 * SELinux, through the kernel's own files, since loading its library would slow every launch.
 */
#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/fd.h"
#include "tools/bwrap/request.h"

#define SELINUX "/sys/fs/selinux"

void corral_bwrap_check_label(struct corral_bwrap_request *request, const char *label)
{
    struct statfs status;
    int r;

    if (statfs(SELINUX, &status) < 0 || (uint32_t)status.f_type != SELINUX_MAGIC ||
        access("/etc/selinux/config", F_OK) < 0)
        corral_bwrap_die(request, 0, "labeling not supported on this system");
    if ((r = corral_fd_write_text(AT_FDCWD, SELINUX "/context", label)) < 0)
        corral_bwrap_die(request, -r, "invalid label %s", label);
}

void corral_bwrap_set_labels(struct corral_bwrap_request *request)
{
    const char *file = request->file_label, *exec = request->exec_label;
    int r;

    if (file && (r = corral_fd_write_text(AT_FDCWD, "/proc/self/attr/fscreate", file)) < 0)
        corral_bwrap_die(request, -r, "--file-label setup failed");
    if (exec && (r = corral_fd_write_text(AT_FDCWD, "/proc/self/attr/exec", exec)) < 0)
        corral_bwrap_die(request, -r, "label_exec %s", request->bare.program);
}
