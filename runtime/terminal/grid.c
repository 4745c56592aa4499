/*
 * Cells beyond a row's `used` are never written, so a large screen costs only what it shows.
 */
#include "terminal/grid.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(struct corral_cell) == CORRAL_CELL_TEXT_MAX + 2 + sizeof(struct corral_pen),
               "a cell has padding");

int corral_grid_init(struct corral_grid *ret_grid, int height, int width)
{
    struct corral_grid grid = {
        .height = height,
        .width = width,
        .rows = calloc((size_t)height, sizeof(*grid.rows)),
        .storage = calloc((size_t)height * (size_t)width, sizeof(*grid.storage)),
    };

    if (!grid.rows || !grid.storage) {
        corral_grid_free(&grid);
        return -ENOMEM;
    }
    for (int i = 0; i < height; i++)
        grid.rows[i].cells = grid.storage + i * width;
    *ret_grid = grid;
    return 0;
}

void corral_grid_free(struct corral_grid *grid)
{
    free(grid->rows);
    free(grid->storage);
    *grid = (struct corral_grid){0};
}

static void use(struct corral_row *row, int end)
{
    if (row->used < end)
        row->used = end;
}

/* Blanks a wide character that lies across the left edge of the column. */
static void cut(struct corral_grid *grid, struct corral_row *row, int column)
{
    if (column >= row->used || row->cells[column].part != CORRAL_CELL_RIGHT_HALF)
        return;
    row->cells[column - 1] = row->cells[column] =
        (struct corral_cell){.pen.background = row->cells[column].pen.background};
    grid->changed = true;
}

void corral_grid_put(struct corral_grid *grid, int row, int column, const struct corral_cell *cell)
{
    struct corral_row *line = &grid->rows[row];
    int end = column + (cell->part == CORRAL_CELL_LEFT_HALF ? 2 : 1);

    grid->work++;
    if (memcmp(&line->cells[column], cell, sizeof(*cell)) == 0)
        return;

    cut(grid, line, column);
    cut(grid, line, end);
    line->cells[column] = *cell;
    if (cell->part == CORRAL_CELL_LEFT_HALF)
        line->cells[column + 1] =
            (struct corral_cell){.part = CORRAL_CELL_RIGHT_HALF, .pen = cell->pen};
    use(line, end);
    grid->changed = true;
}

void corral_grid_combine(struct corral_grid *grid, int row, int column, uint32_t code)
{
    struct corral_cell *cell = &grid->rows[row].cells[column];
    char mark[CORRAL_UTF8_MAX];
    size_t size = corral_utf8_encode(code, mark);

    if (cell->part == CORRAL_CELL_RIGHT_HALF)
        cell--;
    if (!cell->text[0])
        cell->text[0] = ' ';

    size_t length = strlen(cell->text);
    if (length + size > CORRAL_CELL_TEXT_MAX)
        return;
    memcpy(cell->text + length, mark, size);
    use(&grid->rows[row], column + 1);
    grid->changed = true;
}

static void erase_row(struct corral_grid *grid, struct corral_row *row, int left, int right,
                      uint32_t background)
{
    const struct corral_cell blank = {.pen.background = background};

    cut(grid, row, left);
    cut(grid, row, right);
    if (background) {
        use(row, right);
    } else if (right >= row->used) {
        right = row->used;
        row->used = CORRAL_MIN(row->used, left);
    }

    for (int i = left; i < right && !grid->changed; i++)
        grid->changed = memcmp(&row->cells[i], &blank, sizeof(blank)) != 0;
    for (int i = left; i < right; i++)
        row->cells[i] = blank;
    grid->work += (size_t)(right > left ? right - left : 1);
}

void corral_grid_erase(struct corral_grid *grid, struct corral_area area, uint32_t background)
{
    for (int i = area.top; i < area.bottom; i++)
        erase_row(grid, &grid->rows[i], area.left, area.right, background);
}

/* Moves the first `count` rows to the end. */
static void rotate(struct corral_row *rows, int height, int count)
{
    struct corral_row spare[CORRAL_TERMINAL_ROWS_MAX];
    size_t first = (size_t)count, rest = (size_t)(height - count);

    memcpy(spare, rows, first * sizeof(*rows));
    memmove(rows, rows + first, rest * sizeof(*rows));
    memcpy(rows + rest, spare, first * sizeof(*rows));
}

/* Both rows must have been cut at both ends. */
static void move_cells(struct corral_grid *grid, struct corral_row *to, int to_column,
                       const struct corral_row *from, int from_column, int count)
{
    int filled = CORRAL_MIN(count, from->used - from_column);

    if (filled <= 0 && to->used <= to_column)
        return;
    memmove(to->cells + to_column, from->cells + from_column, (size_t)count * sizeof(*to->cells));
    if (filled > 0)
        use(to, to_column + filled);
    grid->work += (size_t)count;
    grid->changed = true;
}

static void scroll_between_margins(struct corral_grid *grid, struct corral_area area, int up)
{
    for (int i = area.top; i < area.bottom; i++) {
        cut(grid, &grid->rows[i], area.left);
        cut(grid, &grid->rows[i], area.right);
    }
    for (int i = 0; i < area.bottom - area.top - abs(up); i++) {
        struct corral_row *row = &grid->rows[up > 0 ? area.top + i : area.bottom - 1 - i];

        move_cells(grid, row, area.left, row + up, area.left, area.right - area.left);
    }
}

void corral_grid_scroll(struct corral_grid *grid, struct corral_area area, int up,
                        uint32_t background)
{
    int height = area.bottom - area.top, count = CORRAL_MIN(abs(up), height);

    if (area.right - area.left < grid->width) {
        scroll_between_margins(grid, area, up);
    } else {
        for (int i = area.top; i < area.bottom && !grid->changed; i++)
            grid->changed = grid->rows[i].used > 0;
        rotate(grid->rows + area.top, height, up > 0 ? count : height - count);
    }
    grid->work += (size_t)height;

    if (up > 0)
        area.top = area.bottom - count;
    else
        area.bottom = area.top + count;
    corral_grid_erase(grid, area, background);
}

void corral_grid_shift(struct corral_grid *grid, struct corral_area area, int leftward,
                       uint32_t background)
{
    int width = area.right - area.left, count = CORRAL_MIN(abs(leftward), width);
    int from = area.left + (leftward > 0 ? count : 0), to = area.left + (leftward > 0 ? 0 : count);
    int gap = leftward > 0 ? area.right - count : area.left;

    for (struct corral_row *row = grid->rows + area.top; row < grid->rows + area.bottom; row++) {
        const int edges[] = {area.left, area.right, from, from + width - count};

        CORRAL_EACH (edge, edges)
            cut(grid, row, *edge);
        move_cells(grid, row, to, row, from, width - count);
        /* The gap holds stale halves, which must not be taken for their neighbours'. */
        for (int i = gap; i < CORRAL_MIN(gap + count, row->used); i++)
            row->cells[i].part = CORRAL_CELL_WHOLE;
        erase_row(grid, row, gap, gap + count, background);
    }
}

void corral_grid_copy(struct corral_grid *grid, const struct corral_grid *old, int first_row)
{
    for (int i = 0; i < CORRAL_MIN(grid->height, old->height - first_row); i++) {
        struct corral_row *row = &grid->rows[i];

        move_cells(grid, row, 0, &old->rows[first_row + i], 0, CORRAL_MIN(grid->width, old->width));
        if (row->cells[grid->width - 1].part == CORRAL_CELL_LEFT_HALF)
            row->cells[grid->width - 1] = (struct corral_cell){0};
    }
}

int corral_row_end(const struct corral_row *row, int left, int right)
{
    int end = CORRAL_MIN(right, row->used);

    while (end > left && !row->cells[end - 1].text[0])
        end--;
    return end > left ? end : left;
}

size_t corral_row_text(const struct corral_row *row, int left, int right,
                       char out[static CORRAL_ROW_TEXT_MAX])
{
    char *end = out;

    for (int i = left; i < right; i++) {
        const struct corral_cell *cell = &row->cells[i];

        if (!cell->text[0] && (cell->part != CORRAL_CELL_RIGHT_HALF || i == left))
            *end++ = ' ';
        for (const char *c = cell->text; *c; c++)
            *end++ = *c;
    }
    return (size_t)(end - out);
}
