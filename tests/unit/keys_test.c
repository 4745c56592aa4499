/*
 * The expected sequences are those of xterm-256color's terminfo entry.
 */
#include "terminal/keys.h"

#include "support.h"
#include "terminal/screen.h"

static struct corral_error err;

static int encode(Corral__Keystroke__KindCase kind, const char *text, unsigned modes,
                  struct corral_buffer *out)
{
    Corral__Keystroke keystroke = CORRAL__KEYSTROKE__INIT;

    keystroke.kind_case = kind;
    keystroke.key = (char *)text;
    return corral_keys_encode(&keystroke, modes, out, &err);
}

struct example {
    const char *given, *bytes;
    size_t size;
    unsigned modes;
};

static void check(Corral__Keystroke__KindCase kind, const struct example *example)
{
    CORRAL_AUTO_BUFFER struct corral_buffer out = {0};

    ASSERT_OK(encode(kind, example->given, example->modes, &out));
    cr_expect(out.end == example->size && memcmp(out.data, example->bytes, out.end) == 0, "%s",
              example->given);
}

Test(keys, are_encoded_for_the_modes_that_are_set)
{
    static const struct example examples[] = {
        {"Enter", BYTES("\r")},
        {"enter", BYTES("\r\n"), CORRAL_MODE_NEWLINE},
        {"M-Enter", BYTES("\033\r")},
        {"Tab", BYTES("\t")},
        {"BTab", BYTES("\033[Z")},
        {"S-Tab", BYTES("\033[Z")},
        {"Escape", BYTES("\033")},
        {"Backspace", BYTES("\177")},
        {"C-BSpace", BYTES("\b")},
        {"C-Space", BYTES("\0")},
        {"Up", BYTES("\033[A")},
        {"Up", BYTES("\033OA"), CORRAL_MODE_CURSOR_KEYS},
        {"End", BYTES("\033OF"), CORRAL_MODE_CURSOR_KEYS},
        {"C-S-Left", BYTES("\033[1;6D"), CORRAL_MODE_CURSOR_KEYS},
        {"Delete", BYTES("\033[3~")},
        {"M-NPage", BYTES("\033[6;3~")},
        {"F1", BYTES("\033OP")},
        {"S-F4", BYTES("\033[1;2S")},
        {"F5", BYTES("\033[15~")},
        {"C-M-S-F12", BYTES("\033[24;8~")},
        {"KP7", BYTES("7")},
        {"KP7", BYTES("\033Ow"), CORRAL_MODE_KEYPAD},
        {"KP-", BYTES("\033Om"), CORRAL_MODE_KEYPAD},
        {"KPEnter", BYTES("\033OM"), CORRAL_MODE_KEYPAD},
        {"C-c", BYTES("\003")},
        {"Ctrl+C", BYTES("\003")},
        {"^D", BYTES("\004")},
        {"C-i", BYTES("\t")},
        {"C-m", BYTES("\r")},
        {"C-[", BYTES("\033")},
        {"C-2", BYTES("\0")},
        {"C--", BYTES("\037")},
        {"M-x", BYTES("\033x")},
        {"M-C-h", BYTES("\033\b")},
        {"S-a", BYTES("A")},
        {"-", BYTES("-")},
        {"^", BYTES("^")},
        {"M-\u00e9", BYTES("\033\u00e9")},
    };

    CORRAL_EACH (example, examples)
        check(CORRAL__KEYSTROKE__KIND_KEY, example);
}

Test(keys, a_paste_cannot_close_its_brackets_early)
{
    enum { ON = CORRAL_MODE_PASTE_BRACKETS };
    static const struct example examples[] = {
        {"a\nb\r\nc\r", BYTES("a\rb\rc\r")},
        {"a\n~", BYTES("\033[200~a\r~\033[201~"), ON},
        {"a\033[201~b", BYTES("\033[200~ab\033[201~"), ON},
        {"\033[20\033[201~1~b", BYTES("\033[200~b\033[201~"), ON},
        {"\302\233201~", BYTES("\033[200~\033[201~"), ON},
    };

    CORRAL_EACH (example, examples)
        check(CORRAL__KEYSTROKE__KIND_PASTE, example);
}

static void expect_unknown(const char *name, const char *message)
{
    CORRAL_AUTO_BUFFER struct corral_buffer out = {0};

    expect_refusal(encode(CORRAL__KEYSTROKE__KIND_KEY, name, 0, &out), &err, EINVAL, message);
    cr_expect_eq(err.kind, CORRAL_ERROR_USAGE);
}

Test(keys, an_unknown_one_is_refused_with_the_nearest)
{
    expect_unknown("C-Entr", "unknown key \"Entr\"");
    cr_expect(strstr(err.remedy, "\"Enter\""), "%s", err.remedy);
    expect_unknown("", "unknown key \"\"");
    expect_unknown("C-", "unknown key \"C-\"");
    expect_unknown("F13", "unknown key \"F13\"");
    expect_unknown("C-1", "a terminal has no code for Control with \"1\"");
    expect_unknown("S-1", "Shift with \"1\" depends on the keyboard");
}
