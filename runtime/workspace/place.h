/*
 * Whether two folders overlap, however each is spelled: by path, through a bind mount, or under the
 * name that it has been moved to since.
 */
#pragma once

#include "base/arena.h"
#include "corral/store.pb-c.h"

/* The path is canonical, and need not exist. NULL if memory ran out. */
Corral__Place *corral_place_at(struct corral_arena *arena, const char *path);

/*
 * Adds the origins, without which a bind mount of a folder below the other goes unseen. That means
 * reading the mount table, so a launch leaves it until there is something to compare with.
 */
void corral_place_trace(struct corral_arena *arena, Corral__Place *place);

bool corral_places_overlap(const Corral__Place *a, const Corral__Place *b);

/* Whether any of the sandbox's places overlaps it, counting only those that it can write if asked.
 */
bool corral_place_is_reached(const Corral__Place *place, const Corral__Presence *sandbox,
                             bool for_writing);
