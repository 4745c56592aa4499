/*
 * Trusts nothing about a path.
 */
#include "client/record.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"

/* An enum's word, kept so that asking again takes no more memory. */
struct corral_spelling {
    struct corral_spelling *next;
    struct corral_word word;
};

/* Where a path leads: to one value, to none if it is not set, or to a whole list. */
struct target {
    const ProtobufCFieldDescriptor *field;
    struct corral_values values;
    bool is_list;
};

void corral_record_fill(struct corral_record *record, struct corral_arena *arena,
                        const ProtobufCMessage *message)
{
    *record = (struct corral_record){message, PTHREAD_MUTEX_INITIALIZER, *arena};
    *arena = (struct corral_arena){0};
}

void corral_record_clear(struct corral_record *record)
{
    corral_arena_free(&record->arena);
    *record = (struct corral_record){0};
}

static const ProtobufCFieldDescriptor *take_name(const ProtobufCMessageDescriptor *type,
                                                 const char **path)
{
    size_t length = strcspn(*path, ".[");

    CORRAL_EACH_IN (field, type->fields, type->n_fields) {
        if (corral_text_after(*path, field->name) == *path + length) {
            *path += length;
            return field;
        }
    }
    return NULL;
}

static bool take_index(struct target *target, const char **path)
{
    char *end;

    if (!target->is_list || !isdigit((unsigned char)(*path)[1]))
        return false;

    size_t index = strtoul(*path + 1, &end, 10);
    if (*end != ']' || index >= target->values.count)
        return false;
    target->values.first += index * target->values.size;
    target->is_list = false;
    *path = end + 1;
    return true;
}

/* The message is NULL if it is not set. The path is still checked against its type. */
static bool follow(const ProtobufCMessageDescriptor *type, const ProtobufCMessage *message,
                   const char *path, struct target *ret_target)
{
    struct target target = {.field = take_name(type, &path)};

    if (!target.field)
        return false;
    target.is_list = target.field->label == PROTOBUF_C_LABEL_REPEATED;
    if (message)
        target.values = corral_schema_values(message, target.field);
    if (*path == '[' && !take_index(&target, &path))
        return false;

    if (!*path) {
        *ret_target = target;
        return true;
    }
    if (*path != '.' || target.is_list || target.field->type != PROTOBUF_C_TYPE_MESSAGE)
        return false;
    message = target.values.count ? *(ProtobufCMessage **)target.values.first : NULL;
    return follow(target.field->descriptor, message, path + 1, ret_target);
}

static bool find(const struct corral_record *record, const char *path, struct target *ret_target)
{
    return record && follow(record->message->descriptor, record->message, path, ret_target);
}

static const char *spell(struct corral_record *record, struct corral_word word)
{
    CORRAL_HOLD(&record->lock);
    struct corral_spelling *spelling = record->spellings;

    while (spelling && !corral_text_is(spelling->word.text, word.text))
        spelling = spelling->next;
    if (!spelling && (spelling = corral_arena_alloc(&record->arena, 1, sizeof(*spelling)))) {
        *spelling = (struct corral_spelling){record->spellings, word};
        record->spellings = spelling;
    }
    return spelling ? spelling->word.text : NULL;
}

const char *corral_record_text(struct corral_record *record, const char *path)
{
    struct target target;

    if (!find(record, path, &target) || target.is_list)
        return NULL;

    const void *value = target.values.count ? target.values.first : NULL;
    if (target.field->type == PROTOBUF_C_TYPE_STRING)
        return value ? *(char *const *)value : "";
    if (target.field->type != PROTOBUF_C_TYPE_ENUM)
        return NULL;

    int number = value ? *(const int *)value : 0;
    return number ? spell(record, corral_schema_word(target.field->descriptor, number)) : "";
}

int64_t corral_record_number(struct corral_record *record, const char *path)
{
    struct target target;

    if (!find(record, path, &target))
        return -1;
    if (target.is_list)
        return (int64_t)target.values.count;

    const void *value = target.values.count ? target.values.first : NULL;
    switch (target.field->type) {
    case PROTOBUF_C_TYPE_BOOL:
    case PROTOBUF_C_TYPE_ENUM:
    case PROTOBUF_C_TYPE_INT32:
        return value ? *(const int32_t *)value : 0;
    case PROTOBUF_C_TYPE_UINT32:
        return value ? *(const uint32_t *)value : 0;
    case PROTOBUF_C_TYPE_UINT64:
        return value ? (int64_t)CORRAL_MIN(*(const uint64_t *)value, INT64_MAX) : 0;
    default:
        return -1;
    }
}

const void *corral_record_bytes(struct corral_record *record, const char *path, size_t *ret_size)
{
    struct target target;

    if (!find(record, path, &target) || target.is_list ||
        target.field->type != PROTOBUF_C_TYPE_BYTES)
        return NULL;

    const ProtobufCBinaryData *value =
        target.values.count ? (const void *)target.values.first : NULL;
    *ret_size = value ? value->len : 0;
    return *ret_size ? (const void *)value->data : "";
}

const char *corral_record_json(struct corral_record *record)
{
    if (!record)
        return NULL;

    CORRAL_HOLD(&record->lock);
    /* An empty list would say that nothing changed, when nobody looked. */
    bool unlooked = record->message->descriptor == &corral__result__descriptor &&
                    !((const Corral__Result *)record->message)->attribution;
    if (!record->json)
        record->json = corral_json_write_except(&record->arena, record->message, 0,
                                                unlooked ? "changes" : NULL);
    return record->json;
}
