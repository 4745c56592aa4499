/*
 * An inode's number is given out again, so a mark takes in the time of birth too.
 */
#include "workspace/place.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/schema.h"
#include "base/text.h"
#include "workspace/hash.h"

enum { MOUNT_ID, PARENT_ID, DEVICE, ROOT, MOUNT_POINT, FIELDS };

/* 0 if nothing is there. */
static uint64_t mark_of(const char *path, struct statx *status)
{
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC,
              STATX_INO | STATX_BTIME | STATX_MNT_ID, status) < 0)
        return 0;

    const uint64_t facts[] = {status->stx_dev_major, status->stx_dev_minor, status->stx_ino,
                              (uint64_t)status->stx_btime.tv_sec, status->stx_btime.tv_nsec};
    return corral_hash_short(facts, sizeof(facts));
}

Corral__Place *corral_place_at(struct corral_arena *arena, const char *path)
{
    Corral__Place *place = corral_schema_new(arena, &corral__place__descriptor);
    struct statx status;

    if (!place)
        return NULL;
    place->path = corral_arena_strdup(arena, path);
    for (; *path && !corral_text_is(path, "/"); path = corral_path_parent(arena, path))
        CORRAL_APPEND(arena, place->marks, place->n_marks, mark_of(path, &status));
    return arena->failed ? NULL : place;
}

/* The kernel writes a space, a tab, a newline or a backslash as three octal digits. */
static void unescape(char *text)
{
    char *out = text;

    for (const char *in = text; *in; in++) {
        bool octal = in[0] == '\\' && strspn(in + 1, "01234567") >= 3;

        *out++ = (char)(octal ? (in[1] & 3) << 6 | (in[2] & 7) << 3 | (in[3] & 7) : in[0]);
        in += octal ? 3 : 0;
    }
    *out = '\0';
}

static void trace_mount(struct corral_arena *arena, Corral__Place *place, uint64_t mount_id,
                        char *line)
{
    char *fields[FIELDS];

    CORRAL_EACH (field, fields) {
        if (!(*field = strsep(&line, " ")))
            return;
        unescape(*field);
    }

    const char *point = corral_text_is(fields[MOUNT_POINT], "/") ? "" : fields[MOUNT_POINT];
    const char *root = corral_text_is(fields[ROOT], "/") ? "" : fields[ROOT];
    const char *rest = strtoull(fields[MOUNT_ID], NULL, 10) == mount_id
                           ? corral_text_after(place->path, point)
                           : NULL;

    if (rest || corral_path_below(fields[MOUNT_POINT], place->path))
        CORRAL_APPEND(arena, place->origins, place->n_origins,
                      corral_arena_printf(arena, "%s%s%s", fields[DEVICE], root, rest ?: ""));
}

void corral_place_trace(struct corral_arena *arena, Corral__Place *place)
{
    CORRAL_AUTO_FREE char *line = NULL;
    struct statx status;
    size_t capacity = 0;

    /* One that has been moved since is known by its marks alone. */
    if (place->n_origins || !place->n_marks || !place->marks[0] ||
        mark_of(place->path, &status) != place->marks[0])
        return;

    FILE *table = fopen("/proc/self/mountinfo", "re");
    if (!table)
        return;
    while (getline(&line, &capacity, table) > 0)
        trace_mount(arena, place, status.stx_mnt_id, line);
    fclose(table);
}

static bool starts(const char *whole, const char *part)
{
    const char *rest = corral_text_after(whole, part);

    return rest && (!*rest || *rest == '/');
}

static bool holds(const Corral__Place *outer, const Corral__Place *inner)
{
    CORRAL_EACH_IN (mark, inner->marks, inner->n_marks)
        if (*mark && outer->n_marks && *mark == outer->marks[0])
            return true;
    CORRAL_EACH_IN (above, outer->origins, outer->n_origins)
        CORRAL_EACH_IN (below, inner->origins, inner->n_origins)
            if (starts(*below, *above))
                return true;
    return corral_path_within(inner->path, outer->path);
}

bool corral_places_overlap(const Corral__Place *a, const Corral__Place *b)
{
    return holds(a, b) || holds(b, a);
}

bool corral_place_is_reached(const Corral__Place *place, const Corral__Presence *sandbox,
                             bool for_writing)
{
    for (size_t i = for_writing && !sandbox->writes_workspace; i < sandbox->n_places; i++)
        if (corral_places_overlap(place, sandbox->places[i]))
            return true;
    return false;
}
