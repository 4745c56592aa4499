/*
 * The documents of --info-fd and --json-status-fd, laid out to the byte as bubblewrap has them.
 */
#include <sched.h>
#include <sys/stat.h>

#include "tools/bwrap/request.h"

static const struct {
    uint64_t flag;
    const char *name;
} namespaces[] = {
    {CLONE_NEWCGROUP, "cgroup"}, {CLONE_NEWIPC, "ipc"}, {CLONE_NEWNS, "mnt"},
    {CLONE_NEWNET, "net"},       {CLONE_NEWPID, "pid"}, {CLONE_NEWUTS, "uts"},
};

static void describe(const struct corral_bwrap_request *request, pid_t pid, int fd, const char *gap,
                     const char *last_gap)
{
    char members[512] = "", path[48];
    size_t used = 0;
    struct stat status;

    CORRAL_EACH (kind, namespaces) {
        snprintf(path, sizeof(path), "/proc/%d/ns/%s", pid, kind->name);
        if (request->bare.namespaces & kind->flag && stat(path, &status) == 0)
            used +=
                (size_t)snprintf(members + used, sizeof(members) - used, ",%s\"%s-namespace\": %ju",
                                 gap, kind->name, (uintmax_t)status.st_ino);
    }
    if (dprintf(fd, "{%s\"child-pid\": %d%s%s}\n", gap, pid, members, last_gap) < 0)
        corral_bwrap_die(request, errno, "Write to info_fd");
}

void corral_bwrap_announce(const struct corral_bwrap_request *request, pid_t pid)
{
    if (request->info_fd >= 0) {
        describe(request, pid, request->info_fd, "\n    ", "\n");
        /* Its reader may wait for the end before it maps the ids. */
        if (request->info_fd != request->status_fd)
            close(request->info_fd);
    }
    if (request->status_fd >= 0)
        describe(request, pid, request->status_fd, " ", " ");
}

void corral_bwrap_conclude(const struct corral_bwrap_request *request, int exit_code)
{
    if (request->status_fd >= 0)
        dprintf(request->status_fd, "{ \"exit-code\": %d }\n", exit_code);
}
