/*
 * runtime/CMakeLists.txt writes presets.def, with a line for each file. Merging follows the schema,
 * so a preset can hold any key that a policy can.
 */
#include "policy/presets.h"

#include <string.h>

#include "base/embed.h"
#include "base/json.h"
#include "base/text.h"

#define PRESET(symbol, name, file) \
    CORRAL_EMBED(symbol, file);    \
    extern const char symbol[];    \
    extern const uint32_t symbol##_size;
#include "presets.def"
#undef PRESET

static const struct source {
    const char *name, *text;
    const uint32_t *size;
} sources[] = {
#define PRESET(symbol, name, file) {name, symbol, &symbol##_size},
#include "presets.def"
#undef PRESET
};

const char *corral_preset_name(size_t index)
{
    return index < CORRAL_COUNT(sources) ? sources[index].name : NULL;
}

static const struct source *find(const char *name, struct corral_error *err)
{
    struct corral_guess guess = {.word = name};

    CORRAL_EACH (source, sources) {
        if (corral_text_is(name, source->name))
            return source;
        corral_guess_offer(&guess, source->name);
    }
    corral_error_fill(err, CORRAL_ERROR_POLICY, EINVAL, NULL, "unknown preset \"%.64s\"", name);
    corral_error_advise(err, "the nearest is \"%s\"; `corral policy presets` lists them all",
                        guess.nearest);
    return NULL;
}

int corral_preset_check(const char *name, struct corral_error *err)
{
    return find(name, err) ? 0 : corral_error_code(err);
}

int corral_preset_read(struct corral_arena *arena, const char *name, Corral__Preset **ret_preset,
                       struct corral_error *err)
{
    const struct source *source = find(name, err);
    ProtobufCMessage *message;

    if (!source || corral_json_read(arena, &corral__preset__descriptor, source->text, *source->size,
                                    &message, err) < 0)
        return corral_error_code(err);
    *ret_preset = (Corral__Preset *)message;
    (*ret_preset)->name = (char *)source->name;
    return 0;
}

static void join(struct corral_arena *arena, ProtobufCMessage *lower, struct corral_values last,
                 const ProtobufCFieldDescriptor *field)
{
    struct corral_values first = corral_schema_values(lower, field);
    char *both = corral_arena_alloc(arena, first.count + last.count, last.size);

    if (!both)
        return;
    if (first.count)
        memcpy(both, first.first, first.count * last.size);
    memcpy(both + first.count * last.size, last.first, last.count * last.size);
    *(char **)((char *)lower + field->offset) = both;
    *(size_t *)((char *)lower + field->quantifier_offset) = first.count + last.count;
}

static bool is_set(const ProtobufCFieldDescriptor *field, struct corral_values value)
{
    static const char zero[sizeof(uint64_t)];

    if (field->type == PROTOBUF_C_TYPE_STRING)
        return **(char **)value.first;
    return memcmp(value.first, zero, value.size) != 0;
}

/* Changes only `lower` and the messages that it had before. A policy holds no oneof and no bytes.
 */
static void lay_over(struct corral_arena *arena, ProtobufCMessage *lower,
                     const ProtobufCMessage *upper)
{
    CORRAL_EACH_IN (field, upper->descriptor->fields, upper->descriptor->n_fields) {
        struct corral_values below = corral_schema_values(lower, field);
        struct corral_values above = corral_schema_values(upper, field);

        if (!above.count)
            continue;
        if (field->label == PROTOBUF_C_LABEL_REPEATED)
            join(arena, lower, above, field);
        else if (field->type == PROTOBUF_C_TYPE_MESSAGE && below.count)
            lay_over(arena, *(ProtobufCMessage **)below.first, *(ProtobufCMessage **)above.first);
        else if (is_set(field, above))
            memcpy(below.first, above.first, above.size);
    }
}

static bool names(const Corral__Policy *policy, const char *name)
{
    CORRAL_EACH_IN (named, policy->presets, policy->n_presets)
        if (corral_text_is(*named, name))
            return true;
    return false;
}

int corral_presets_expand(struct corral_arena *arena, const Corral__Policy *policy,
                          Corral__Policy **ret_policy, struct corral_error *err)
{
    /* Before anything moves, so that a refusal gives the place as it was written. */
    if (corral_policy_validate(policy, err) < 0)
        return corral_error_code(err);
    if (!policy->n_presets) {
        *ret_policy = (Corral__Policy *)policy;
        return 0;
    }

    Corral__Policy *whole = corral_schema_new(arena, &corral__policy__descriptor);
    if (!whole)
        return CORRAL_FAIL_MEMORY(err);

    /* In our order and once each, so that how they were named does not change the digest. */
    CORRAL_EACH (source, sources) {
        Corral__Preset *preset;

        if (!names(policy, source->name))
            continue;
        if (corral_preset_read(arena, source->name, &preset, err) < 0)
            return corral_error_code(err);
        lay_over(arena, &whole->base, &preset->policy->base);
    }
    lay_over(arena, &whole->base, &policy->base);
    whole->n_presets = 0;

    if (corral_arena_check(arena, err) < 0)
        return corral_error_code(err);
    if (corral_policy_validate(whole, err) < 0) {
        corral_error_locate(err, "with its presets added");
        return corral_error_code(err);
    }
    *ret_policy = whole;
    return 0;
}
