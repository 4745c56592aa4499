/*
 * The waits on one terminal. It does no input or output: its owner asks which have ended, and says
 * what the time is. It starts zeroed.
 */
#pragma once

#include "base/arena.h"
#include "base/list.h"
#include "corral/terminal.pb-c.h"
#include "terminal/search.h"

struct corral_wait {
    struct corral_link link;
    uint32_t id;
    struct corral_arena arena;
    Corral__WaitForTerminal *request;
    uint64_t start_us;
    struct corral_needle needle;
    bool searched; /* In vain, at `revision`. */
    uint64_t revision;

    /* Once it has ended: why, with any text that matched, or else an error. */
    Corral__WaitEnd end;
    const char *match;
    struct corral_error error;
};

struct corral_waits {
    struct corral_link list;
    size_t count;
    struct corral_haystack haystack;
    uint64_t rested_us; /* Before this, no wait searches again unless it is about to end. */
};

/* All that a wait can depend on. */
struct corral_scene {
    const struct corral_screen *screen;
    uint64_t now_us;
    uint64_t active_us; /* When the screen last changed, or input was last sent. */
    bool exited;
};

int corral_waits_add(struct corral_waits *waits, uint32_t id,
                     const Corral__WaitForTerminal *request, uint64_t now_us,
                     struct corral_error *err) CORRAL_MUST_CHECK;

/* Does a slice of searching, and returns a wait that has ended, or NULL. */
struct corral_wait *corral_waits_judge(struct corral_waits *waits,
                                       const struct corral_scene *scene);
/* When they next have to be judged, if nothing else happens. */
uint64_t corral_waits_due(const struct corral_waits *waits, const struct corral_scene *scene);

struct corral_wait *corral_waits_find(const struct corral_waits *waits, uint32_t id);
void corral_waits_remove(struct corral_waits *waits, struct corral_wait *wait);
