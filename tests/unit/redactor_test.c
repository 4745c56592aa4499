#include "secrets/redactor.h"

#include <criterion/criterion.h>
#include <string.h>

#define TOKEN            \
    "gh"                 \
    "p_"                 \
    "Zq8Lm3Xc7Vb1Nk5Hj9" \
    "Gf2Ds6Ap4Ow0Ie8UrT"
#define STARS "****************************************"
#define KNOWN "plain words: of mine"

/* Gives `text` in two writes, and checks all that comes out. */
static void check(const char *text, size_t cut, enum corral_sequel between, const char *expected,
                  size_t harmless)
{
    CORRAL_AUTO_BUFFER struct corral_buffer out = {0};
    struct corral_redactor redactor = {0};
    struct corral_detector *detector;
    struct corral_error err;
    size_t size = strlen(text), shown = 0;

    cr_assert_eq(corral_detector_new(NULL, &detector, &err), 0);
    cr_assert_eq(corral_detector_know(detector, "", KNOWN, strlen(KNOWN), &err), 0);
    cr_assert_eq(corral_redactor_pass(&redactor, detector, text, cut, between, &out), 0);
    cr_assert_eq(
        corral_redactor_pass(&redactor, detector, text + cut, size - cut, CORRAL_SEQUEL_END, &out),
        0);
    cr_assert_eq(out.end, size);
    for (size_t i = 0; i < size; i++)
        shown += out.data[i] != (uint8_t)expected[i];
    cr_assert_leq(shown, harmless, "cut at %zu: %.*s", cut, (int)size, out.data);
    corral_redactor_free(&redactor);
    corral_detector_free(&detector);
}

Test(redactor, masks_a_secret_that_is_cut_anywhere)
{
    static const char *const cases[][2] = {
        {"a " TOKEN " b\n", "a " STARS " b\n"},
        {"x" KNOWN "y", "x********************y"},
        {"word\033[1m" TOKEN, "word\033[1m" STARS},
        {"plain wo\033[01;31m\033[Krds: of m \rine", "********\033[01;31m\033[K********* \r***"},
        {"nothing to see\r\n\033[", "nothing to see\r\n\033["},
    };

    CORRAL_EACH (pair, cases) {
        for (size_t cut = 0; cut <= strlen((*pair)[0]); cut++) {
            check((*pair)[0], cut, CORRAL_SEQUEL_MORE, (*pair)[1], 0);
            check((*pair)[0], cut, CORRAL_SEQUEL_PAUSE, (*pair)[1], 3);
        }
    }
}

Test(redactor, masks_everything_without_a_detector)
{
    CORRAL_AUTO_BUFFER struct corral_buffer out = {0};
    struct corral_redactor redactor = {0};

    cr_assert_eq(corral_redactor_pass(&redactor, NULL, "ab\nc", 4, CORRAL_SEQUEL_MORE, &out), 0);
    cr_assert_arr_eq(out.data, "**\n*", 4);
    corral_redactor_free(&redactor);
}
