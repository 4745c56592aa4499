/*
 * Tries the whole path first, since its parents usually exist.
 */
#include "base/folder.h"

#include <sys/stat.h>

#include "base/path.h"

int corral_make_folders(struct corral_arena *arena, const char *path)
{
    int r = mkdir(path, 0700);

    if (r < 0 && errno == ENOENT && *path &&
        corral_make_folders(arena, corral_path_parent(arena, path)) == 0)
        r = mkdir(path, 0700);
    return r < 0 && errno != EEXIST ? -errno : 0;
}
