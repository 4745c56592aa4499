/*
 * An end names its start by number, so no line needs to be parsed.
 */
#include "audit/gaps.h"

#include <stdlib.h>

#include "audit/trail.h"

enum { STRETCH = 8 << 20 };

static int survey(struct corral_gaps *gaps, uint64_t first, struct corral_error *err)
{
    __attribute__((cleanup(corral_trail_free))) struct corral_trail *trail = NULL;

    corral_gaps_free(gaps);
    gaps->first = first;
    if (!(gaps->ended = calloc(STRETCH / 8, 1)))
        return CORRAL_FAIL_MEMORY(err);

    int r = corral_trail_open(gaps->folder, first, &trail, err);
    while (r >= 0 && (r = corral_trail_skim(trail, err)) > 0) {
        struct corral_line line = corral_trail_line(trail);

        if (corral_line_kind(line) != CORRAL_AUDIT(END))
            continue;

        uint64_t bit = corral_line_number(line, CORRAL_KEY("start_sequence")) - first;
        if (bit < STRETCH)
            gaps->ended[bit / 8] |= CORRAL_BIT(bit % 8);
    }
    return r;
}

int corral_gaps_has_end(struct corral_gaps *gaps, uint64_t start, struct corral_error *err)
{
    int r = gaps->ended && start - gaps->first < STRETCH ? 0 : survey(gaps, start, err);
    uint64_t bit = start - gaps->first;

    return r < 0 ? r : gaps->ended[bit / 8] >> bit % 8 & 1;
}

void corral_gaps_free(struct corral_gaps *gaps)
{
    free(gaps->ended);
    gaps->ended = NULL;
}
