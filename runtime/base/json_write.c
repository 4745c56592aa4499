/*
 * Message to JSON text. A file name need not be UTF-8 but JSON must, so bad bytes become U+FFFD.
 */
#include <jansson.h>
#include <nettle/base64.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/text.h"

static json_t *write_message(struct corral_arena *arena, const ProtobufCMessage *message,
                             unsigned flags);

static json_t *write_bytes(struct corral_arena *arena, const ProtobufCBinaryData *bytes)
{
    char *text = corral_arena_alloc(arena, BASE64_ENCODE_RAW_LENGTH(bytes->len) + 1, 1);

    if (text && bytes->len > 0)
        base64_encode_raw(text, bytes->len, bytes->data);
    return json_string(text);
}

static json_t *write_value(struct corral_arena *arena, const ProtobufCFieldDescriptor *field,
                           const void *slot, unsigned flags)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        return write_message(arena, *(ProtobufCMessage *const *)slot, flags);
    case PROTOBUF_C_TYPE_STRING:
        return json_string(corral_text_repair(arena, *(char *const *)slot));
    case PROTOBUF_C_TYPE_BYTES:
        return write_bytes(arena, slot);
    case PROTOBUF_C_TYPE_ENUM:
        return json_string(corral_schema_word(field->descriptor, *(const int *)slot).text);
    case PROTOBUF_C_TYPE_BOOL:
        return json_boolean(*(const protobuf_c_boolean *)slot);
    case PROTOBUF_C_TYPE_INT32:
        return json_integer(*(const int32_t *)slot);
    case PROTOBUF_C_TYPE_UINT32:
        return json_integer(*(const uint32_t *)slot);
    default:
        return json_integer((json_int_t)CORRAL_MIN(*(const uint64_t *)slot, INT64_MAX));
    }
}

static bool is_left_out(const ProtobufCFieldDescriptor *field, struct corral_values values,
                        unsigned flags)
{
    const void *slot = values.first;
    bool sparse = flags & CORRAL_JSON_SPARSE;

    if (field->type == PROTOBUF_C_TYPE_BYTES && !(flags & CORRAL_JSON_BASE64))
        return true;
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return sparse && values.count == 0;
    if (values.count == 0 || field->type == PROTOBUF_C_TYPE_MESSAGE)
        return values.count == 0;
    if (field->type == PROTOBUF_C_TYPE_STRING)
        return **(char *const *)slot == '\0';
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        return ((const ProtobufCBinaryData *)slot)->len == 0;
    if (field->type == PROTOBUF_C_TYPE_UINT64)
        return sparse && *(const uint64_t *)slot == 0;
    return (sparse || field->type == PROTOBUF_C_TYPE_ENUM) && *(const uint32_t *)slot == 0;
}

static json_t *write_field(struct corral_arena *arena, const ProtobufCFieldDescriptor *field,
                           struct corral_values values, unsigned flags)
{
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return write_value(arena, field, values.first, flags);

    json_auto_t *list = json_array();
    for (size_t i = 0; i < values.count; i++) {
        json_t *item = write_value(arena, field, values.first + i * values.size, flags);

        if (json_array_append_new(list, item) < 0)
            return NULL;
    }
    return json_incref(list);
}

static json_t *write_message(struct corral_arena *arena, const ProtobufCMessage *message,
                             unsigned flags)
{
    json_auto_t *object = json_object();

    CORRAL_EACH_IN (field, message->descriptor->fields, message->descriptor->n_fields) {
        struct corral_values values = corral_schema_values(message, field);

        if (!is_left_out(field, values, flags) &&
            json_object_set_new(object, field->name, write_field(arena, field, values, flags)) < 0)
            return NULL;
    }
    return json_incref(object);
}

char *corral_json_write_except(struct corral_arena *arena, const ProtobufCMessage *message,
                               unsigned flags, const char *key)
{
    /* ASCII alone keeps C1 controls in a file name from reaching a terminal. */
    size_t style = JSON_ENSURE_ASCII | (flags & CORRAL_JSON_PRETTY ? JSON_INDENT(2) : 0);
    json_auto_t *root = write_message(arena, message, flags);

    if (key)
        json_object_del(root, key);

    CORRAL_AUTO_FREE char *text = json_dumps(root, style);
    if (!text)
        return NULL;

    char *document = corral_arena_printf(arena, "%s\n", text);
    return arena->failed ? NULL : document;
}

char *corral_json_write(struct corral_arena *arena, const ProtobufCMessage *message, unsigned flags)
{
    return corral_json_write_except(arena, message, flags, NULL);
}
