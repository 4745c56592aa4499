/*
 * srt follows links when it expands a pattern that hides, and a glob does not. So this walks the
 * tree as srt would, and hides by its own path each match that lies behind a link.
 */
#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "policy/glob.h"
#include "tools/cli/srt_paths.h"

enum { NAMES_MAX = 2000000, LEVELS_MAX = 128 };

struct walk {
    struct corral_srt *srt;
    struct corral_srt_paths *paths;
    struct corral_srt_path glob;
    size_t names;
    char path[PATH_MAX]; /* As the pattern sees it, with links not followed. */
};

static bool search(struct walk *walk, size_t level, bool linked);

static bool hide(struct walk *walk, const char *path)
{
    if (!corral_text_valid(path, strlen(path)))
        return false;
    corral_srt_add_path(walk->srt, walk->paths, walk->glob.list, walk->glob.place,
                        corral_arena_strdup(walk->srt->arena, path), true);
    return true;
}

static bool visit(struct walk *walk, const char *folder, unsigned char type, size_t level,
                  bool linked)
{
    const char *below = walk->path + strlen(walk->glob.base) + 1;
    bool may_be_link = type == DT_LNK || type == DT_UNKNOWN;
    bool matches = corral_glob_matches(walk->glob.pattern, below, strlen(below));
    CORRAL_AUTO_FREE char *real =
        may_be_link || (matches && linked) ? realpath(walk->path, NULL) : NULL;

    linked |= real && !corral_text_is(real, walk->path);
    if (matches)
        return !linked || !real || hide(walk, real);

    /* A link that leads back up the tree is not followed. */
    if (may_be_link
            ? !real || corral_path_within(folder, real) || corral_path_within(walk->glob.base, real)
            : type != DT_DIR)
        return true;
    return level == corral_glob_depth(walk->glob.pattern) || search(walk, level + 1, linked);
}

static bool search(struct walk *walk, size_t level, bool linked)
{
    CORRAL_AUTO_FREE char *folder = realpath(walk->path, NULL);
    size_t length = strlen(walk->path);
    DIR *listing = folder ? opendir(folder) : NULL;
    bool complete = level <= LEVELS_MAX;

    /* What cannot be listed might hold a match. */
    if (!listing)
        return !folder || errno == ENOTDIR || (errno == EACCES && hide(walk, folder));

    for (struct dirent *found; complete && (found = readdir(listing));) {
        if (corral_text_is(found->d_name, ".") || corral_text_is(found->d_name, ".."))
            continue;
        complete = ++walk->names <= NAMES_MAX && length + strlen(found->d_name) + 1 < PATH_MAX;
        if (complete) {
            stpcpy(stpcpy(walk->path + length, "/"), found->d_name);
            complete = visit(walk, folder, found->d_type, level, linked);
        }
    }
    closedir(listing);
    return complete;
}

bool corral_srt_follow_links(struct corral_srt *srt, struct corral_srt_paths *paths, size_t index)
{
    struct walk walk = {.srt = srt, .paths = paths, .glob = paths->items[index]};

    if (!walk.glob.pattern)
        return true;
    return memccpy(walk.path, walk.glob.base, '\0', sizeof(walk.path)) && search(&walk, 1, false);
}
