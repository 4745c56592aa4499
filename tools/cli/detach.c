/*
 * A descriptor that is to be kept can have any number, even that of a closed standard stream.
 */
#include "tools/cli/detach.h"

#include "base/fd.h"

enum { FIRST_KEPT_FD = STDERR_FILENO + 1 };

static int cannot_detach(struct corral_error *err)
{
    return CORRAL_FAIL_SYSTEM(err, errno, "cannot go into the background");
}

int corral_detach_descriptors(int *const *kept, size_t count, struct corral_error *err)
{
    int next = FIRST_KEPT_FD;

    /* Out of each other's way first. */
    CORRAL_EACH_IN (fd, kept, count)
        if (**fd >= 0 && (**fd = fcntl(**fd, F_DUPFD_CLOEXEC, FIRST_KEPT_FD + (int)count)) < 0)
            return cannot_detach(err);
    CORRAL_EACH_IN (fd, kept, count)
        if (**fd >= 0 && (**fd = dup3(**fd, next++, O_CLOEXEC)) < 0)
            return cannot_detach(err);
    return close_range((unsigned)next, ~0U, 0) < 0 ? cannot_detach(err) : 0;
}

int corral_detach_streams(struct corral_error *err)
{
    CORRAL_AUTO_CLOSE int null_fd = open("/dev/null", O_RDWR);

    if (null_fd < 0 || setsid() < 0)
        return cannot_detach(err);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(null_fd, fd) < 0)
            return cannot_detach(err);
    if (null_fd <= STDERR_FILENO)
        CORRAL_TAKE_FD(null_fd);
    return 0;
}
