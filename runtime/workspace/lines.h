/*
 * Which lines of two texts differ. Time and memory are bounded, whatever the texts: where the
 * shortest answer would cost too much, more lines are marked than need be.
 */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

enum { CORRAL_LINES_MAX = 1 << 20 };

/* A line ends with its newline, which only the last may lack. */
struct corral_lines {
    const uint8_t *text; /* Borrowed. */
    uint32_t *starts;    /* One for each line, and then the end of the text. */
    bool *differs;       /* One for each line, and then false. */
    int count;
};

#define CORRAL_AUTO_LINES __attribute__((cleanup(corral_lines_free)))

/* Of a text under 4 GiB. Gives -E2BIG for too many lines. The caller frees them in any case. */
int corral_lines_split(const struct corral_buffer *text, struct corral_lines *lines)
    CORRAL_MUST_CHECK;
void corral_lines_free(struct corral_lines *lines);

/* Marks lines, so that the unmarked ones are the same in both, and in the same order. */
void corral_lines_compare(struct corral_lines *before, struct corral_lines *after);

static inline size_t corral_line_size(const struct corral_lines *lines, int number)
{
    return lines->starts[number + 1] - lines->starts[number];
}
