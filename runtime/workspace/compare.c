/*
 * Listings are sorted, so this is a merge. Memory is the listings on the way down, and no more.
 */
#include "workspace/compare.h"

#include <string.h>

#include "base/text.h"

enum { BEFORE, AFTER, THIRD, SIDES };

struct sides {
    struct corral_buffer listings[SIDES];
};

static void free_sides(struct sides *sides)
{
    CORRAL_EACH (listing, sides->listings)
        corral_buffer_free(listing);
}

void corral_comparison_free(struct corral_comparison *comparison)
{
    corral_codec_free(&comparison->codec);
    corral_buffer_free(&comparison->path);
}

const char *corral_comparison_path(const struct corral_comparison *comparison)
{
    return comparison->path.end ? (char *)comparison->path.data + 1 : ".";
}

static bool is_shared(const struct corral_pair *pair)
{
    return corral_entry_identical(pair->before, pair->after) &&
           (!pair->before || !pair->after ||
            corral_hash_equal(&pair->before->content, &pair->after->content));
}

static int visit_name(struct corral_comparison *comparison, const struct corral_pair *pair)
{
    struct corral_buffer *path = &comparison->path;
    size_t end = path->end;
    char *room = (char *)corral_buffer_reserve(path, strlen(pair->name) + 2);

    if (!room)
        return CORRAL_FAIL_MEMORY(comparison->err);
    if (comparison->depth >= CORRAL_DEPTH_MAX || corral_text_is(pair->name, "."))
        return CORRAL_FAIL(comparison->err, DAMAGED, EBADMSG, NULL,
                           "the store holds a tree that Corral cannot have made");

    *room = '/';
    path->end += (size_t)(stpcpy(room + 1, pair->name) - room);
    comparison->depth++;
    int r = comparison->visit(comparison, pair);
    comparison->depth--;
    path->data[path->end = end] = '\0';
    return r;
}

/* Takes the first name from the fronts of the listings. Its name is NULL when they have run out. */
static struct corral_pair take_pair(const struct sides *sides, const struct corral_entry **fronts)
{
    const struct corral_entry *taken[SIDES] = {0};
    const char *name = NULL;

    for (int i = 0; i < SIDES; i++)
        if (fronts[i] && (!name || strcmp(corral_entry_name(fronts[i]), name) < 0))
            name = corral_entry_name(fronts[i]);
    for (int i = 0; name && i < SIDES; i++) {
        if (fronts[i] && corral_text_is(corral_entry_name(fronts[i]), name)) {
            taken[i] = fronts[i];
            fronts[i] = corral_listing_next(&sides->listings[i], fronts[i]);
        }
    }
    return (struct corral_pair){taken[BEFORE], taken[AFTER], taken[THIRD], name};
}

int corral_compare_below(struct corral_comparison *comparison, const struct corral_pair *pair)
{
    __attribute__((cleanup(free_sides))) struct sides sides = {0};
    const struct corral_entry *fronts[SIDES] = {pair->before, pair->after, pair->third};
    struct corral_pair next;
    int r = 0;

    for (int i = 0; i < SIDES; i++) {
        if (corral_entry_is_folder(fronts[i]) &&
            (r = corral_listing_load(&comparison->codec, &fronts[i]->content, &sides.listings[i],
                                     comparison->err)) < 0)
            return r;
        fronts[i] = corral_listing_next(&sides.listings[i], NULL);
    }
    for (size_t number = 0; r >= 0 && (next = take_pair(&sides, fronts)).name; number++) {
        next.number = number;
        if (comparison->everything || !is_shared(&next))
            r = visit_name(comparison, &next);
    }
    return r;
}

int corral_compare(struct corral_comparison *comparison, const Corral__Checkpoint *before,
                   const Corral__Checkpoint *after, const Corral__Checkpoint *third)
{
    __attribute__((cleanup(free_sides))) struct sides sides = {0};
    const Corral__Checkpoint *checkpoints[SIDES] = {before, after, third};
    const struct corral_entry *roots[SIDES] = {0};

    for (int i = 0; i < SIDES; i++)
        if (checkpoints[i] &&
            corral_listing_load_one(&comparison->codec, checkpoints[i]->digest, &sides.listings[i],
                                    &roots[i], comparison->err) < 0)
            return corral_error_code(comparison->err);
    return comparison->visit(comparison,
                             &(struct corral_pair){roots[BEFORE], roots[AFTER], roots[THIRD], "."});
}
