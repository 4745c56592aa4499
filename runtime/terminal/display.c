/*
 * Only sequences that would leave a shell hard to read, or hard to type into, matter here.
 */
#include "terminal/display.h"

#include <string.h>

#include "base/fd.h"

enum { TEXT, ESCAPE, CHARACTER_SET, CONTROL, PARAMETERS };
enum { KEYPAD = 66, NUMBER_MAX = 99999 };
/* Not set with CSI ? Pm h, so they have numbers that it cannot name. */
enum { KEY_PROTOCOL = NUMBER_MAX + 1, OTHER_KEYS, LINE_DRAWING, PEN };

static const struct mode {
    unsigned number;
    bool usual;
    const char *undo;
} modes[] = {
    {2026, false, "\033[?2026l"}, /* Output is held back. */
    /* kitty's codes for keys. Each screen has its own setting, so this comes before the switch. */
    {KEY_PROTOCOL, false, "\033[<u"},
    {1049, false, "\033[?1049l"}, /* The alternate screen, in three forms. */
    {1047, false, "\033[?1047l"},
    {47, false, "\033[?47l"},
    {1, false, "\033[?1l"}, /* Cursor keys. */
    {KEYPAD, false, "\033>"},
    {7, true, "\033[?7h"},        /* Wrapping. */
    {25, true, "\033[?25h"},      /* The cursor. */
    {1000, false, "\033[?1000l"}, /* Reports of the mouse, and of the focus. */
    {1002, false, "\033[?1002l"},
    {1003, false, "\033[?1003l"},
    {1004, false, "\033[?1004l"},
    {1006, false, "\033[?1006l"},
    {2004, false, "\033[?2004l"},    /* Bracketed paste. */
    {OTHER_KEYS, false, "\033[>4m"}, /* xterm's codes for keys, in which Ctrl-C is no signal. */
    {LINE_DRAWING, false, "\033(B"},
    {PEN, false, ""}, /* Every reset begins with it. */
};

static void set(struct corral_display *display, unsigned number, bool on)
{
    for (unsigned i = 0; i < CORRAL_COUNT(modes); i++)
        if (modes[i].number == number)
            display->changed =
                (display->changed & ~CORRAL_BIT(i)) | (on == modes[i].usual ? 0 : CORRAL_BIT(i));
}

static int follow_escape(struct corral_display *display, char byte)
{
    if (byte == '=' || byte == '>')
        set(display, KEYPAD, byte == '=');
    if (byte == 'c')
        display->changed = 0;
    if (byte == '(')
        return CHARACTER_SET;
    return byte == '[' ? CONTROL : TEXT;
}

static void follow_sequence(struct corral_display *display, char final)
{
    enum { MODIFY_OTHER_KEYS = 4 };
    const unsigned *parameters = display->parameters;
    size_t last = display->last_parameter;
    char leader = display->leader;

    if (leader == '?' && (final == 'h' || final == 'l')) {
        CORRAL_EACH_IN (number, parameters, last + 1)
            set(display, *number, final == 'h');
    } else if ((leader == '>' || leader == '<') && final == 'u') {
        set(display, KEY_PROTOCOL, leader == '>');
    } else if (leader == '>' && final == 'm' && parameters[0] == MODIFY_OTHER_KEYS) {
        set(display, OTHER_KEYS, last > 0 && parameters[1] > 0);
    } else if (!leader && final == 'm') {
        set(display, PEN, last > 0 || parameters[0] > 0);
    }
}

static int follow_parameters(struct corral_display *display, char byte)
{
    unsigned *last = &display->parameters[display->last_parameter];

    if (byte >= '0' && byte <= '9') {
        *last = CORRAL_MIN(*last * 10 + (unsigned)(byte - '0'), NUMBER_MAX);
        return PARAMETERS;
    }
    if ((byte == ';' || byte == ':') &&
        display->last_parameter + 1 < CORRAL_DISPLAY_PARAMETERS_MAX) {
        display->parameters[++display->last_parameter] = 0;
        return PARAMETERS;
    }
    follow_sequence(display, byte);
    return TEXT;
}

void corral_display_follow(struct corral_display *display, const char *data, size_t size)
{
    for (const char *at = data, *end = data + size; at < end; at++) {
        if (display->state == TEXT && !(at = memchr(at, '\033', (size_t)(end - at))))
            return;

        if (*at == '\033') {
            display->state = ESCAPE;
            display->leader = 0;
            display->parameters[display->last_parameter = 0] = 0;
        } else if (display->state == ESCAPE) {
            display->state = follow_escape(display, *at);
        } else if (display->state == CHARACTER_SET) {
            set(display, LINE_DRAWING, *at != 'B');
            display->state = TEXT;
        } else if (display->state == CONTROL && *at >= '<' && *at <= '?') {
            display->leader = *at;
            display->state = PARAMETERS;
        } else {
            display->state = follow_parameters(display, *at);
        }
    }
}

void corral_display_reset(struct corral_display *display, int fd)
{
    /* A program that has changed any of them may also have left a colour and a scroll region. */
    char text[256] = "\033[m\0337\033[r\0338", *end = text + strlen(text);

    if (!display->changed)
        return;
    for (unsigned i = 0; i < CORRAL_COUNT(modes); i++)
        if (display->changed & CORRAL_BIT(i))
            end = stpcpy(end, modes[i].undo);
    display->changed = 0;
    (void)!corral_fd_write_all(fd, text, (size_t)(end - text));
}
