/*
 * No index is kept: lines are dropped far more often than they are asked for.
 */
#include "terminal/history.h"

#include <string.h>

static size_t size_of_line(const uint8_t *line)
{
    return strlen((const char *)line) + 1;
}

void corral_history_add(struct corral_history *history, const struct corral_row *row)
{
    struct corral_buffer *text = &history->text;
    char *room = (char *)corral_buffer_reserve(text, CORRAL_ROW_TEXT_MAX + 1);

    if (!room)
        return;

    size_t size = corral_row_text(row, 0, corral_row_end(row, 0, row->used), room);
    room[size] = '\0';
    text->end += size + 1;
    history->count++;

    while (history->count > CORRAL_TERMINAL_SCROLLBACK_LINES_MAX ||
           corral_buffer_size(text) > CORRAL_TERMINAL_SCROLLBACK_MAX) {
        corral_buffer_consume(text, size_of_line(corral_buffer_front(text)));
        history->count--;
    }
}

void corral_history_list(const struct corral_history *history, char **lines, size_t count)
{
    size_t skipped = history->count - count, at = history->text.start;

    for (size_t i = 0; i < history->count; i++, at += size_of_line(history->text.data + at))
        if (i >= skipped)
            lines[i - skipped] = (char *)history->text.data + at;
}

void corral_history_clear(struct corral_history *history)
{
    corral_buffer_free(&history->text);
    history->count = 0;
}
