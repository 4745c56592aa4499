/*
 * Tests the handling of text from outside: UTF-8, display, quoting and guessing.
 */
#include "base/text.h"

#include "support.h"

#define BAD "\xef\xbf\xbd"

Test(text, only_well_formed_utf8_is_valid)
{
    static const struct {
        const char *text, *repaired; /* NULL if it needs no repair. */
    } cases[] = {
        {""},
        {"\x7f\xc2\x80\xe0\xa0\x80\xed\x9f\xbf\xf0\x90\x80\x80\xf4\x8f\xbf\xbf"},
        {"x\x80y", "x" BAD "y"},
        {"\xc3(", BAD "("},
        {"\xe2\x82", BAD BAD},                 /* Cut short. */
        {"\xc0\xaf", BAD BAD},                 /* An overlong slash. */
        {"\xed\xa0\x80", BAD BAD BAD},         /* A surrogate. */
        {"\xf4\x90\x80\x80", BAD BAD BAD BAD}, /* Past U+10FFFF. */
        {"\xff", BAD},
    };
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};

    CORRAL_EACH (c, cases) {
        cr_expect_eq(corral_text_valid(c->text, strlen(c->text)), !c->repaired, "%td", c - cases);
        cr_expect_str_eq(corral_text_repair(&arena, c->text), c->repaired ? c->repaired : c->text);
    }
    cr_expect_not(corral_text_valid(BYTES("a\0b")));
}

Test(text, printing_cannot_steer_a_terminal)
{
    static const char *const cases[][2] = {
        {"caf\xc3\xa9", "caf\xc3\xa9"},
        {"\x1b[2J\r\n\x7f", "\\x1b[2J\\x0d\\x0a\\x7f"},
        {"\xc2\x9b \xff", "\\xc2\\x9b \\xff"},
        {"\xe2\x80\xae\xe2\x80\xac", "\\xe2\\x80\\xae\\xe2\\x80\\xac"},
    };

    CORRAL_EACH (c, cases) {
        char shown[64] = "";
        FILE *out = fmemopen(shown, sizeof(shown), "w");

        corral_text_print(out, (*c)[0]);
        fclose(out);
        cr_expect_str_eq(shown, (*c)[1]);
    }
}

Test(text, quoting_makes_one_shell_word)
{
    static const char *const cases[][2] = {
        {"/a/b-1.c", "/a/b-1.c"}, {"", "''"},   {"a b", "'a b'"},
        {"$(id)", "'$(id)'"},     {"~", "'~'"}, {"'", "''\\'''"},
    };
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};

    CORRAL_EACH (c, cases)
        cr_expect_str_eq(corral_text_quote(&arena, (*c)[0]), (*c)[1]);
}

Test(text, guesses_the_nearest_word)
{
    static const char *const known[] = {"profile", "files", "env", "network"};
    static const char *const cases[][2] = {
        {"file", "files"},  {"FILES", "files"},     {"profle", "profile"},
        {"net", "network"}, {"environment", "env"},
    };

    CORRAL_EACH (c, cases) {
        struct corral_guess guess = {.word = (*c)[0]};

        CORRAL_EACH (word, known)
            corral_guess_offer(&guess, *word);
        cr_expect_str_eq(guess.nearest, (*c)[1], "%s gave %s", guess.word, guess.nearest);
    }
}
