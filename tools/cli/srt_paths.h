/*
 * srt's four lists of paths, read into entries that can be compared. It looks at the machine, as
 * srt does: for where links lead, and for whether what looks like a pattern is a name.
 */
#pragma once

#include "tools/cli/srt.h"

enum corral_srt_list {
    CORRAL_SRT_ALLOW_READ,
    CORRAL_SRT_ALLOW_WRITE,
    CORRAL_SRT_DENY_READ,
    CORRAL_SRT_DENY_WRITE,
    CORRAL_SRT_CREDENTIAL, /* Hidden, and nothing opens it again. */
};

struct corral_srt_path {
    enum corral_srt_list list;
    const char *place;   /* NULL for what srt adds by itself. */
    char *spelled;       /* For the policy. */
    const char *base;    /* Where it leads here, as far as its first wildcard. */
    const char *pattern; /* The rest, or NULL. */
};

struct corral_srt_paths {
    struct corral_srt_path *items;
    size_t count;
};

/* "/" becomes the folders in it, since no rule can name it. */
void corral_srt_add_path(struct corral_srt *srt, struct corral_srt_paths *paths,
                         enum corral_srt_list list, const char *place, const char *text,
                         bool literal);

/* Adds what that entry's pattern matches behind links. False if the search was cut short. */
bool corral_srt_follow_links(struct corral_srt *srt, struct corral_srt_paths *paths, size_t index);

/* Adds the settings' own entries. */
int corral_srt_read_paths(struct corral_srt *srt, struct corral_srt_paths *paths) CORRAL_MUST_CHECK;

/* How much of the path the list's closest entry takes up, or 0 if none covers it. */
size_t corral_srt_depth(const struct corral_srt_paths *paths, enum corral_srt_list list,
                        const char *path);

static inline bool corral_srt_is_relative(const struct corral_srt_path *path)
{
    return path->spelled[0] == '$';
}
