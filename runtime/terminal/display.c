/*
 * Only three kinds of sequence matter here: CSI ? Pm h, CSI ? Pm l, and ESC with one more byte.
 */
#include "terminal/display.h"

#include <string.h>

#include "base/fd.h"

enum { TEXT, ESCAPE, CONTROL, PRIVATE };
enum { KEYPAD = 66, NUMBER_MAX = 99999 };

static const struct mode {
    unsigned number;
    bool usual;
    const char *undo;
} modes[] = {
    {2026, false, "\033[?2026l"}, /* Output is held back. */
    {1049, false, "\033[?1049l"}, /* The alternate screen, in three forms. */
    {1047, false, "\033[?1047l"}, {47, false, "\033[?47l"},
    {1, false, "\033[?1l"},                              /* Cursor keys. */
    {KEYPAD, false, "\033>"},     {7, true, "\033[?7h"}, /* Wrapping. */
    {25, true, "\033[?25h"},                             /* The cursor. */
    {1000, false, "\033[?1000l"}, /* Reports of the mouse, and of the focus. */
    {1002, false, "\033[?1002l"}, {1003, false, "\033[?1003l"},
    {1004, false, "\033[?1004l"}, {1006, false, "\033[?1006l"},
    {2004, false, "\033[?2004l"}, /* Bracketed paste. */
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
    return byte == '[' ? CONTROL : TEXT;
}

static int follow_private(struct corral_display *display, char byte)
{
    unsigned *last = &display->parameters[display->last_parameter];

    if (byte >= '0' && byte <= '9') {
        *last = CORRAL_MIN(*last * 10 + (unsigned)(byte - '0'), NUMBER_MAX);
        return PRIVATE;
    }
    if (byte == ';' && display->last_parameter + 1 < CORRAL_DISPLAY_PARAMETERS_MAX) {
        display->parameters[++display->last_parameter] = 0;
        return PRIVATE;
    }
    if (byte == 'h' || byte == 'l')
        CORRAL_EACH_IN (number, display->parameters, display->last_parameter + 1)
            set(display, *number, byte == 'h');
    return TEXT;
}

void corral_display_follow(struct corral_display *display, const char *data, size_t size)
{
    for (const char *at = data, *end = data + size; at < end; at++) {
        if (display->state == TEXT && !(at = memchr(at, '\033', (size_t)(end - at))))
            return;

        if (*at == '\033') {
            display->state = ESCAPE;
            display->parameters[display->last_parameter = 0] = 0;
        } else if (display->state == ESCAPE) {
            display->state = follow_escape(display, *at);
        } else if (display->state == CONTROL) {
            display->state = *at == '?' ? PRIVATE : TEXT;
        } else {
            display->state = follow_private(display, *at);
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
