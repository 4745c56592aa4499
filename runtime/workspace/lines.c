/*
 * Myers's difference algorithm in linear space: search from both ends for the middle of a shortest
 * edit, and do the same for each half.
 */
#include "workspace/lines.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* How many edits are tried from each end, and how many comparisons in all: a fraction of a second.
 */
enum { EDITS_MAX = 4096, EFFORT_MAX = 1 << 26, BYTES_PER_EFFORT = 64 };

enum direction { FORWARD, BACKWARD };

/* A place between lines: x in the text before, and y in the text after. */
struct point {
    int x, y;
};

struct search {
    struct corral_lines *before, *after;
    size_t effort;
    /* From each end, how many lines of `before` the best path on each diagonal has passed. */
    int reach[2][2 * EDITS_MAX + 1];
};

int corral_lines_split(const struct corral_buffer *text, struct corral_lines *lines)
{
    size_t count = 0;

    for (size_t i = 0; i < text->end; i++)
        count += text->data[i] == '\n' || i + 1 == text->end;
    if (count > CORRAL_LINES_MAX)
        return -E2BIG;

    *lines = (struct corral_lines){text->data, calloc(count + 1, sizeof(*lines->starts)),
                                   calloc(count + 1, sizeof(*lines->differs))};
    if (!lines->starts || !lines->differs)
        return -ENOMEM;
    for (size_t i = 0; i < text->end; i++)
        if (text->data[i] == '\n' || i + 1 == text->end)
            lines->starts[++lines->count] = (uint32_t)i + 1;
    return 0;
}

void corral_lines_free(struct corral_lines *lines)
{
    free(lines->starts);
    free(lines->differs);
}

static bool same(struct search *search, int x, int y)
{
    const struct corral_lines *before = search->before, *after = search->after;
    size_t size = corral_line_size(before, x);

    if (size != corral_line_size(after, y))
        return false;
    search->effort += 1 + size / BYTES_PER_EFFORT;
    return memcmp(before->text + before->starts[x], after->text + after->starts[y], size) == 0;
}

/* Moves a point, which is counted from one corner of the box, past the lines that are the same. */
static struct point slide(struct search *search, struct point from, struct point to,
                          enum direction direction, struct point at)
{
    while (at.x < to.x - from.x && at.y < to.y - from.y &&
           (direction == FORWARD ? same(search, from.x + at.x, from.y + at.y)
                                 : same(search, to.x - at.x - 1, to.y - at.y - 1)))
        at = (struct point){at.x + 1, at.y + 1};
    return at;
}

/* Returns false if it gives up. A path may leave the box, but the first two that meet have not. */
static bool find_middle(struct search *search, struct point from, struct point to,
                        struct point *ret_middle)
{
    int width = to.x - from.x, skew = width - (to.y - from.y);

    search->reach[FORWARD][EDITS_MAX + 1] = search->reach[BACKWARD][EDITS_MAX + 1] = 0;
    for (int turn = 0; turn < 2 * EDITS_MAX; turn++) {
        enum direction direction = turn % 2 ? BACKWARD : FORWARD;
        int *ours = search->reach[direction] + EDITS_MAX, edits = turn / 2;
        int *theirs = search->reach[!direction] + EDITS_MAX, their_edits = turn - 1 - edits;

        for (int k = -edits; k <= edits; k += 2) {
            bool inserts = k == -edits || (k != edits && ours[k - 1] < ours[k + 1]);
            int x = inserts ? ours[k + 1] : ours[k - 1] + 1, their_k = skew - k;
            struct point at = slide(search, from, to, direction, (struct point){x, x - k});

            ours[k] = at.x;
            if (abs(their_k) <= their_edits && (their_k + their_edits) % 2 == 0 &&
                at.x + theirs[their_k] >= width) {
                *ret_middle = direction == FORWARD ? (struct point){from.x + at.x, from.y + at.y}
                                                   : (struct point){to.x - at.x, to.y - at.y};
                return true;
            }
            if (++search->effort > EFFORT_MAX)
                return false;
        }
    }
    return false;
}

static void compare(struct search *search, struct point from, struct point to)
{
    struct point shared = slide(search, from, to, FORWARD, (struct point){0}), middle;

    from = (struct point){from.x + shared.x, from.y + shared.y};
    shared = slide(search, from, to, BACKWARD, (struct point){0});
    to = (struct point){to.x - shared.x, to.y - shared.y};

    if (from.x < to.x && from.y < to.y && find_middle(search, from, to, &middle)) {
        compare(search, from, middle);
        compare(search, middle, to);
    } else {
        memset(search->before->differs + from.x, true, (size_t)(to.x - from.x));
        memset(search->after->differs + from.y, true, (size_t)(to.y - from.y));
    }
}

void corral_lines_compare(struct corral_lines *before, struct corral_lines *after)
{
    struct search search = {before, after};

    compare(&search, (struct point){0}, (struct point){before->count, after->count});
}
