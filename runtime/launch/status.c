/*
 * The only text in the file that a process controls is its name, which the kernel escapes.
 */
#include "launch/status.h"

#include <stdlib.h>
#include <string.h>

#include "base/fd.h"

/* Room for the line of groups, of which a directory service can hand out thousands. */
enum { STATUS_SIZE_MAX = 1 << 20 };

/* The last number on the line that starts with the key. */
static uint64_t last_number(const char *text, const char *key, int base, uint64_t missing)
{
    const char *line = strstr(text, key);
    if (!line)
        return missing;

    const char *tab = memrchr(line + 1, '\t', strcspn(line + 1, "\n"));
    return tab ? strtoull(tab + 1, NULL, base) : missing;
}

int corral_status_read_from(int fd, struct corral_status *ret_status)
{
    static const char *const sets[] = {
        "\nCapInh:", "\nCapPrm:", "\nCapEff:", "\nCapBnd:", "\nCapAmb:"};
    CORRAL_AUTO_FREE char *large = NULL;
    char small[4096], *text = small;
    size_t size = sizeof(small);

    ssize_t n = corral_fd_read_at(fd, text, size, 0);
    if (n == (ssize_t)size && (large = malloc(STATUS_SIZE_MAX)))
        n = corral_fd_read_at(fd, text = large, size = STATUS_SIZE_MAX, 0);
    if (n < 0 || n == (ssize_t)size)
        return n < 0 ? (int)n : -EFBIG;
    text[n] = '\0';

    *ret_status = (struct corral_status){
        .parent = (long)last_number(text, "\nPPid:", 10, 0),
        .inner_pid = (long)last_number(text, "\nNSpid:", 10, 0),
        .no_new_privs = (long)last_number(text, "\nNoNewPrivs:", 10, 0),
        .seccomp_filters = (long)last_number(text, "\nSeccomp_filters:", 10, 0),
    };
    CORRAL_EACH (set, sets)
        ret_status->capabilities |= last_number(text, *set, 16, UINT64_MAX);
    return 0;
}

int corral_status_read(int dir_fd, const char *path, struct corral_status *ret_status)
{
    CORRAL_AUTO_CLOSE int fd = corral_fd_open(dir_fd, path, O_RDONLY, 0);

    return fd < 0 ? fd : corral_status_read_from(fd, ret_status);
}
