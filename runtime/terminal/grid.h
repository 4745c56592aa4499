/*
 * The cells of one screen. Trusts that every place and area lies inside it.
 *
 * libvterm's own grid copies every cell to scroll by a line, and can be left with half of a wide
 * character. Here rows change places, and whatever touches one half blanks the other.
 */
#pragma once

#include "terminal/bounds.h"
#include "terminal/pen.h"

enum {
    CORRAL_CELL_TEXT_MAX = 18, /* Combining marks that do not fit are dropped. */
    CORRAL_ROW_TEXT_MAX = CORRAL_TERMINAL_COLUMNS_MAX * CORRAL_CELL_TEXT_MAX,
};

enum corral_cell_part { CORRAL_CELL_WHOLE, CORRAL_CELL_LEFT_HALF, CORRAL_CELL_RIGHT_HALF };

/* A zeroed cell is blank. It has no padding, so cells can be compared as bytes. */
struct corral_cell {
    char text[CORRAL_CELL_TEXT_MAX + 1]; /* Empty for a space, and for a right half. */
    uint8_t part;
    struct corral_pen pen;
};

struct corral_row {
    struct corral_cell *cells;
    int used; /* From this column on, all are zeroed. */
};

struct corral_grid {
    int height, width;
    struct corral_row *rows;
    struct corral_cell *storage;
    bool changed; /* The owner clears these two. */
    size_t work;  /* Roughly how many cells have been touched. */
};

/* `bottom` and `right` are just outside it. */
struct corral_area {
    int top, bottom, left, right;
};

int corral_grid_init(struct corral_grid *ret_grid, int height, int width) CORRAL_MUST_CHECK;
void corral_grid_free(struct corral_grid *grid);

static inline struct corral_area corral_grid_area(const struct corral_grid *grid)
{
    return (struct corral_area){.bottom = grid->height, .right = grid->width};
}

/* A left half brings its right half with it. */
void corral_grid_put(struct corral_grid *grid, int row, int column, const struct corral_cell *cell);
/* Adds a combining mark to the character that covers the place. */
void corral_grid_combine(struct corral_grid *grid, int row, int column, uint32_t code);

/* What these three leave blank gets the background colour. */
void corral_grid_erase(struct corral_grid *grid, struct corral_area area, uint32_t background);
void corral_grid_scroll(struct corral_grid *grid, struct corral_area area, int up,
                        uint32_t background);
void corral_grid_shift(struct corral_grid *grid, struct corral_area area, int leftward,
                       uint32_t background);

/* Fills a new grid with as much as fits, starting at a row of the old one. */
void corral_grid_copy(struct corral_grid *grid, const struct corral_grid *old, int first_row);

/* The column after the last one in the range that is not blank, or else `left`. */
int corral_row_end(const struct corral_row *row, int left, int right);
/* Writes the characters that start in the range, with no NUL, and returns their size. */
size_t corral_row_text(const struct corral_row *row, int left, int right,
                       char out[static CORRAL_ROW_TEXT_MAX]);
