/*
 * Walks two stored trees side by side, and skips the folders that they share. A third tree may come
 * along, to be looked at where those two differ.
 */
#pragma once

#include "corral/undo.pb-c.h"
#include "workspace/listing.h"

/* One name. An entry is NULL where a tree lacks it, and lasts for the visit. */
struct corral_pair {
    const struct corral_entry *before, *after, *third;
    const char *name;
    size_t number; /* Counts the names of its folder, shared ones included. */
};

/* Starts with the store, `visit` and `err` set. */
struct corral_comparison {
    struct corral_codec codec;
    /* It goes down into a folder by calling corral_compare_below(). */
    int (*visit)(struct corral_comparison *comparison, const struct corral_pair *pair);
    struct corral_error *err;
    bool everything; /* Visits the shared names too. */

    struct corral_buffer path;
    size_t depth;
};

#define CORRAL_AUTO_COMPARISON __attribute__((cleanup(corral_comparison_free)))

void corral_comparison_free(struct corral_comparison *comparison);

/* Visits the root, as ".". `third` may be NULL. */
int corral_compare(struct corral_comparison *comparison, const Corral__Checkpoint *before,
                   const Corral__Checkpoint *after, const Corral__Checkpoint *third)
    CORRAL_MUST_CHECK;

/* Visits the names in whichever entries of the pair are folders. */
int corral_compare_below(struct corral_comparison *comparison, const struct corral_pair *pair)
    CORRAL_MUST_CHECK;

/* Of the name that is being visited, from the root, which is ".". */
const char *corral_comparison_path(const struct corral_comparison *comparison);

static inline bool corral_pair_is_excluded(const struct corral_pair *pair)
{
    return (pair->before && !pair->before->mode) || (pair->after && !pair->after->mode);
}
