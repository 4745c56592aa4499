/*
 * Tests that every spelling of a name comes to one form.
 */
#include "policy/host_name.h"

#include "support.h"

static struct corral_host_name name;
static struct corral_error err;

static int parse(const char *text)
{
    return corral_host_name_parse(text, strlen(text), &name, &err);
}

Test(host_name, spellings_come_to_one_form)
{
    static const char *const cases[][2] = {
        {"Example.TEST.", "example.test"},
        {"_srv.A_b.test", "_srv.a_b.test"},
        {"BÜCHER.test", "xn--bcher-kva.test"},
        {"bu\u0308cher.test.", "xn--bcher-kva.test"},
        {"_a.bücher.test", "_a.xn--bcher-kva.test"},
        {"faß.test", "xn--fa-hia.test"},
        {"ａ。test", "a.test"},
    };

    CORRAL_EACH (c, cases) {
        ASSERT_OK(parse((*c)[0]));
        cr_expect_str_eq(name.text, (*c)[1]);
        cr_expect(corral_host_name_is_canonical(name.text));
        cr_expect_not(corral_host_name_is_canonical((*c)[0]));
    }
}

Test(host_name, refuses_what_cannot_be_a_name_or_reads_as_an_address)
{
    static const char *const cases[] = {
        "",          ".",   "a..test",   "a.test..",   "a b",  "a/b", "*.test",      "\xff.test",
        "a／b.test", "::1", "127.0.0.1", "127.0.0.1.", "0X7F", "a.1", "１２７.0.0.1"};

    CORRAL_EACH (text, cases) {
        cr_expect_eq(parse(*text), -EINVAL, "%s", *text);
        cr_expect_not(corral_host_name_is_canonical(*text), "%s", *text);
    }
    ASSERT_OK(corral_host_name_parse("a.test\0b", 6, &name, &err));
    cr_expect_eq(corral_host_name_parse(BYTES("a.test\0b"), &name, &err), -EINVAL);
}

Test(host_name, limits_are_exact)
{
    char text[255];

    memset(text, 'a', sizeof(text));
    ASSERT_OK(corral_host_name_parse(text, 63, &name, &err));
    cr_expect_eq(corral_host_name_parse(text, 64, &name, &err), -EINVAL);

    text[63] = text[127] = text[191] = '.';
    ASSERT_OK(corral_host_name_parse(text, 253, &name, &err));
    cr_expect_eq(corral_host_name_parse(text, 254, &name, &err), -EINVAL);
    text[253] = '.';
    ASSERT_OK(corral_host_name_parse(text, 254, &name, &err));
}
