/*
 * Shared checks, and the scratch folder of the running test.
 */
#include "support.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static char scratch[PATH_MAX];

void expect_refusal(int result, const struct corral_error *err, int errnum, const char *message)
{
    cr_assert_lt(result, 0, "not refused: %s", message);
    cr_expect_eq(result, -errnum, "%s: got %d, expected %d", message, result, -errnum);
    cr_expect_eq(err->errnum, errnum, "%s", message);
    cr_expect_str_eq(err->message, message, "got '%s', expected '%s'", err->message, message);
    cr_expect_str_not_empty(err->remedy, "no remedy: %s", message);
}

const char *scratch_enter(void)
{
    char name[] = "/tmp/corral-unit-XXXXXX";

    cr_assert(mkdtemp(name) && realpath(name, scratch) && chdir(scratch) == 0);
    return scratch;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
    (void)status, (void)type, (void)where;
    return remove(path);
}

void scratch_remove(void)
{
    if (*scratch)
        nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void make_file(const char *path)
{
    cr_assert_eq(mknod(path, S_IFREG | 0644, 0), 0, "%s", path);
}

static void expect_read(int fd, const char *text, size_t size)
{
    char seen[256] = "";

    cr_assert_lt(size, sizeof(seen));
    cr_assert_geq(corral_fd_read_all(fd, seen, size), 0);
    cr_expect_str_eq(seen, text, "read '%s', expected '%s'", seen, text);
}

void expect_next(int fd, const char *text)
{
    expect_read(fd, text, strlen(text));
}

void expect_rest(int fd, const char *text)
{
    expect_read(fd, text, strlen(text) + 1);
}
