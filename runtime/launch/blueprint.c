/*
 * Packs entries and their strings into one block.
 */
#include "launch/blueprint.h"

#include <string.h>

static uint32_t store(struct corral_blueprint *blueprint, const char *text)
{
    uint32_t offset = blueprint->size;
    char *start = (char *)blueprint + offset;

    blueprint->size += (uint32_t)(stpcpy(start, text ? text : "") + 1 - start);
    return offset;
}

struct corral_blueprint *corral_blueprint_flatten(struct corral_arena *arena,
                                                  const struct corral_blueprint *heading,
                                                  const struct corral_blueprint_step *steps,
                                                  size_t count)
{
    size_t table = sizeof(*heading) + count * sizeof(struct corral_tree_entry), size = table;

    CORRAL_EACH_IN (step, steps, count)
        size += strlen(step->path) + (step->text ? strlen(step->text) : 0) + 2;

    struct corral_blueprint *blueprint = corral_arena_alloc(arena, 1, size);
    if (!blueprint)
        return NULL;
    *blueprint = *heading;
    blueprint->size = (uint32_t)table;
    CORRAL_EACH_IN (step, steps, count) {
        struct corral_tree_entry *entry = &blueprint->entries[blueprint->count++];

        *entry = step->entry;
        entry->path = store(blueprint, step->path);
        entry->text = store(blueprint, step->text);
    }
    return blueprint;
}
