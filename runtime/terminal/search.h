/*
 * Looking for text or a pattern on a screen. The host chooses the pattern and the target chooses
 * the text, so a search has limits on its time and its memory.
 */
#pragma once

#include "terminal/screen.h"

enum { CORRAL_SEARCH_CPU_MS_MAX = 250, CORRAL_SEARCH_HEAP_MAX = 16 << 20 };

/* A screen's rows as terminal.proto describes them for a search. It starts zeroed. */
struct corral_haystack {
    struct corral_buffer text;
    uint64_t revision;
    bool filled;
};

/* One of the two is set. */
struct corral_needle {
    const char *text; /* Borrowed. */
    struct pcre2_real_code_8 *pattern;
};

int corral_needle_compile(struct corral_needle *ret_needle, const char *pattern,
                          struct corral_error *err) CORRAL_MUST_CHECK;
void corral_needle_free(struct corral_needle *needle);

/* Where a match lies in the haystack's text. */
struct corral_hit {
    size_t start, size;
};

/* Brings the haystack up to date with the screen. Returns 1 for a match, and 0 for none. */
int corral_search(const struct corral_needle *needle, const struct corral_screen *screen,
                  struct corral_haystack *haystack, struct corral_hit *ret_hit,
                  struct corral_error *err) CORRAL_MUST_CHECK;
