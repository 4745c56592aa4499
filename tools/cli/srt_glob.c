/*
 * The first thing that a glob cannot say is replaced by each of its alternatives in turn.
 */
#include "tools/cli/srt_glob.h"

#include <string.h>

enum { DEPTH_MAX = 16 };

struct speller {
    struct corral_arena *arena;
    struct corral_srt_globs *globs;
    size_t steps;
};

static bool spell(struct speller *speller, const char *done, const char *rest, int depth);

static bool choose(struct speller *speller, const char *done, const char *choice, const char *rest,
                   int depth)
{
    return spell(speller, corral_arena_printf(speller->arena, "%s%s", done, choice), rest,
                 depth + 1);
}

/* Fills `members` from the text between brackets. False if a range runs backwards. */
static bool read_set(const unsigned char *at, const unsigned char *end, bool members[256])
{
    while (at < end) {
        bool is_range = at + 2 < end && at[1] == '-';
        unsigned first = at[0], last = at[is_range ? 2 : 0];

        if (first > last)
            return false;
        while (first <= last)
            members[first++] = true;
        at += is_range ? 3 : 1;
    }
    return true;
}

static bool spell_set(struct speller *speller, const char *done, const char *open, int depth)
{
    const char *close = strchr(open, ']');
    bool members[256] = {0};

    if (!close || close == open + 1 ||
        !read_set((const unsigned char *)open + 1, (const unsigned char *)close, members))
        return choose(speller, done, "[", open + 1, depth);
    if (open[1] == '!' || open[1] == '^')
        return false;
    for (int c = 1; c < 256; c++)
        if (members[c] && (c > '~' || strchr("/*?\\", c) ||
                           !choose(speller, done, (char[]){(char)c, '\0'}, close + 1, depth)))
            return false;
    return true;
}

static bool spell(struct speller *speller, const char *done, const char *rest, int depth)
{
    const char *at = rest + strcspn(rest, "[");
    const char *stars = memmem(rest, (size_t)(at - rest), "**", 2);

    if (depth > DEPTH_MAX)
        return false;
    done = corral_arena_printf(speller->arena, "%s%.*s", done, (int)((stars ?: at) - rest), rest);
    if (stars) {
        const char *after = stars + strspn(stars, "*");

        if ((!*done || done[strlen(done) - 1] == '/') && (!*after || *after == '/'))
            return choose(speller, done, "**", after, depth);
        return choose(speller, done, "*", after, depth) &&
               choose(speller, done, "*/**/*", after, depth);
    }
    if (*at)
        return spell_set(speller, done, at, depth);
    CORRAL_APPEND(speller->arena, speller->globs->items, speller->globs->count, (char *)done);
    return ++speller->steps <= CORRAL_SRT_GLOBS_MAX;
}

bool corral_srt_spell_out(struct corral_arena *arena, const char *pattern,
                          struct corral_srt_globs *globs)
{
    return spell(&(struct speller){.arena = arena, .globs = globs}, "", pattern, 0);
}
