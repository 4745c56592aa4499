/*
 * Captures: regions, cells, the picture, and the limit on their size.
 */
#include "terminal/view.h"

#include "base/message.h"
#include "support.h"

static struct corral_screen screen;
static struct corral_arena arena;
static struct corral_error err;
static Corral__View view = CORRAL__VIEW__INIT;
static Corral__Region region = CORRAL__REGION__INIT;
static Corral__Screen *taken;

static void tear_down(void)
{
    corral_screen_free(&screen);
    corral_arena_free(&arena);
}

TestSuite(view, .fini = tear_down, .timeout = TIMEOUT_S);

static void show(int rows, int columns, const char *output)
{
    ASSERT_OK(corral_screen_load_widths(&err));
    ASSERT_OK(corral_screen_init(&screen, rows, columns, &err));
    while (*output)
        output += corral_screen_write(&screen, (const uint8_t *)output, strlen(output));
}

static int take(void)
{
    struct corral_buffer raw = {.data = (uint8_t *)"abcdef", .start = 1, .end = 6};

    return corral_view_take(&view, &screen, &raw, NULL, &arena, &taken, &err);
}

static int take_region(uint32_t row, uint32_t column, uint32_t rows, uint32_t columns)
{
    region = (Corral__Region){region.base, row, column, rows, columns};
    view.region = &region;
    return take();
}

Test(view, a_region_must_lie_on_the_screen)
{
    static const char message[] = "the region reaches beyond the screen of 3 rows and 6 columns";

    show(3, 6, "one\r\n\u65e5\u672cx\r\nthree");
    ASSERT_OK(take_region(1, 1, 0, 0));
    cr_assert_eq(taken->n_lines, 2);
    cr_expect_str_eq(taken->lines[0], " \u672cx");
    cr_expect_str_eq(taken->lines[1], "hree");
    ASSERT_OK(take_region(2, 4, 1, 2));
    cr_expect_str_eq(taken->lines[0], "e");

    expect_refusal(take_region(3, 0, 0, 0), &err, ERANGE, message);
    expect_refusal(take_region(2, 4, 1, 3), &err, ERANGE, message);
    expect_refusal(take_region(1, 0, UINT32_MAX, 0), &err, ERANGE, message);
}

Test(view, cells_have_widths_and_the_colours_of_xterm)
{
    show(1, 5, "\033[1;38;5;110m\u65e5\033[0;48;2;1;2;3mx\033[41m\033[K");
    view.cells = true;
    ASSERT_OK(take());

    Corral__Cell **cells = taken->cells[0]->cells;
    cr_assert_eq(taken->cells[0]->n_cells, 5);
    cr_expect(cells[0]->width == 2 && cells[0]->bold && !cells[0]->background);
    cr_expect_str_eq(cells[0]->foreground->rgb, "#87afd7");
    cr_expect_eq(cells[0]->foreground->index, 110);
    cr_expect(cells[1]->width == 0 && !*cells[1]->text);
    cr_expect_str_eq(cells[2]->background->rgb, "#010203");
    cr_expect_not(cells[2]->background->palette_case);
    cr_expect_str_eq(cells[4]->text, " ");
    cr_expect_str_eq(cells[4]->background->rgb, "#cd0000");
}

Test(view, the_past_is_given_newest_last)
{
    show(1, 5, "1\r\n2\r\n3\r\n");
    view.scrollback_lines = view.raw_bytes = 2;
    ASSERT_OK(take());
    cr_assert(taken->n_scrollback == 2 && taken->raw.len == 2);
    cr_expect_str_eq(taken->scrollback[0], "2");
    cr_expect_arr_eq(taken->raw.data, "ef", 2);

    view.scrollback_lines = view.raw_bytes = UINT32_MAX;
    ASSERT_OK(take());
    cr_expect(taken->n_scrollback == 3 && taken->raw.len == 5);
}

Test(view, text_stays_text_in_a_picture)
{
    static const char *const parts[] = {
        ">&lt;a&gt; &amp;x;</text>",
        "<text x=\"0\" y=\"32\" textLength=\"18\" fill=\"#000000\" font-weight=\"bold\">\u65e5<",
        "<rect x=\"0\" y=\"18\" width=\"18\" height=\"18\" fill=\"#00cd00\"/>",
        "<text x=\"18\" y=\"32\" textLength=\"9\" fill=\"#e5e5e5\" ",
        "text-decoration=\"underline\">&lt;\u0301<",
        "<rect x=\"27\" y=\"18\" width=\"9\" height=\"18\" fill=\"#e5e5e5\" opacity=",
    };

    show(2, 10, "<a> &x;\r\n\033[1;7;32m\u65e5\033[0;4m<\u0301");
    view.svg = true;
    ASSERT_OK(take());
    CORRAL_EACH (part, parts)
        cr_expect(strstr(taken->svg, *part), "%s is not in %s", *part, taken->svg);
}

Test(view, the_most_cells_can_be_unpacked_and_more_are_refused)
{
    CORRAL_AUTO_ARENA struct corral_arena servers = {0};

    show(101, 1000, "\033[1;3;4;5;7;9;31;42m\033#8");
    view.cells = true;
    expect_refusal(take(), &err, E2BIG,
                   "a capture can describe 100000 cells, and this one has 101000");
    ASSERT_OK(take_region(1, 0, 0, 0));

    ProtobufCBinaryData packed = corral_message_pack(&arena, &taken->base);
    cr_expect(corral_message_unpack(&servers, taken->base.descriptor, packed.data, packed.len));
}

Test(view, too_large_a_capture_is_refused)
{
    show(CORRAL_TERMINAL_ROWS_MAX, CORRAL_TERMINAL_COLUMNS_MAX, "\033(0");
    for (int i = 0; i < 120; i++)
        cr_assert_gt(corral_screen_write(&screen, (const uint8_t *)BYTES("q\033[999b")), 0);
    view.svg = true;
    expect_refusal(take(), &err, E2BIG, "the capture would be larger than 6 MiB");
    ASSERT_OK(take_region(0, 0, 10, 0));
}
