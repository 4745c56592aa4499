/*
 * Tests threat lists, in the forms in which they are published.
 */
#include "policy/threats.h"

#include <stdio.h>
#include <unistd.h>

#include "support.h"

static struct corral_threats *threats;
static struct corral_error err;

static void renew(void)
{
    corral_threats_free(&threats);
    cr_assert((threats = corral_threats_new()));
}

static int read_list(const char *text, size_t size)
{
    CORRAL_AUTO_CLOSE int fd = corral_fd_from_data("list", text, size);

    renew();
    cr_assert_eq(lseek(fd, 0, SEEK_SET), 0);
    return corral_threats_read(threats, fd, &err);
}

Test(threats, takes_both_forms_in_pieces_of_any_size)
{
    static const char list[] = "\xef\xbb\xbf"
                               "first.test\r\n# A comment, about safe.test\r\n\r\n"
                               "127.0.0.1 localhost localhost.localdomain local\n"
                               "255.255.255.255 broadcasthost\nfe80::1%lo0 ip6-localhost\n"
                               "0.0.0.0 0.0.0.0\n"
                               "0.0.0.0\tA.test  b.test. # safe.test\r"
                               "*.c.test\n  bücher.test \na.test\n"
                               "this is junk\nhttps://safe.test/x\nzip\nlast.test";
    static const char *const listed[] = {"first.test",         "a.test", "b.test",   "c.test",
                                         "xn--bcher-kva.test", "zip",    "last.test"};

    for (size_t piece = 1; piece < sizeof(list); piece++) {
        renew();
        for (size_t at = 0; list[at]; at += strnlen(list + at, piece))
            ASSERT_OK(corral_threats_add(threats, list + at, strnlen(list + at, piece), &err));
        ASSERT_OK(corral_threats_add(threats, NULL, 0, &err));

        cr_assert_eq(corral_threats_count(threats), CORRAL_COUNT(listed));
        cr_assert_eq(corral_threats_skipped(threats), 2);
        CORRAL_EACH (name, listed)
            cr_assert_eq(corral_threats_find(threats, *name), *name, "%s", *name);
    }
}

Test(threats, covers_what_is_below_and_nothing_else)
{
    ASSERT_OK(read_list(BYTES("bad.test")));
    cr_expect_str_eq(corral_threats_find(threats, "a.b.bad.test"), "bad.test");
    cr_expect_null(corral_threats_find(threats, "notbad.test"));
    cr_expect_null(corral_threats_find(threats, "bad.test.a"));
    cr_expect_null(corral_threats_find(threats, "test"));
    cr_expect_null(corral_threats_find(NULL, "bad.test"));
}

Test(threats, keeps_every_name_as_it_grows)
{
    enum { COUNT = 20000 };
    char line[32];

    renew();
    for (int i = 0; i < COUNT; i++)
        ASSERT_OK(corral_threats_add(threats, line, (size_t)sprintf(line, "n%d.test\n", i), &err));
    for (int i = 0; i < 2 * COUNT; i++) {
        sprintf(line, "n%d.test", i);
        if (!corral_threats_find(threats, line) != (i >= COUNT))
            cr_assert_fail("%s", line);
    }
}

Test(threats, refuses_a_list_that_would_guard_against_nothing)
{
    static char line[CORRAL_THREATS_LINE_MAX + 1];

    ASSERT_OK(read_list(BYTES("# Nothing yet.\n")));
    expect_refusal(read_list(BYTES("\xff\xfex\0.\0y\0")), &err, EILSEQ,
                   "the threat list is not plain text");
    expect_refusal(read_list(BYTES("||bad.test^\n")), &err, EINVAL,
                   "no line of the threat list is a host name");

    memset(line, ' ', sizeof(line));
    ASSERT_OK(read_list(line, sizeof(line) - 1));
    expect_refusal(read_list(line, sizeof(line)), &err, E2BIG,
                   "a line of the threat list is longer than the limit of 64 KiB");
}
