/*
 * The settings that a caller has made.
 *
 * The supervisor judges the values. What is checked here is only what it could not see: a setting
 * that has no place in the request is refused, so that a restriction is never dropped in silence.
 */
#pragma once

#include <corral.h>

#include "client/failure.h"
#include "client/request.h"

#define CORRAL_VALUE(spec, name) corral_spec_value(spec, CORRAL_SPEC_##name)
/* For a field of 32 bits. A larger number must not wrap round to one that would be accepted. */
#define CORRAL_VALUE_32(spec, name) \
    ((uint32_t)CORRAL_MIN(CORRAL_VALUE(spec, name)->number, UINT32_MAX))

enum corral_use {
    CORRAL_USE_EXECUTION = CORRAL_BIT(0),
    CORRAL_USE_SESSION = CORRAL_BIT(1),
    CORRAL_USE_TRANSACTION = CORRAL_BIT(2),
    CORRAL_USE_PRUNE = CORRAL_BIT(3),
    CORRAL_USE_CLIENT = CORRAL_BIT(4),
    CORRAL_USE_CAPTURE = CORRAL_BIT(5),
    CORRAL_USE_WAIT = CORRAL_BIT(6),
    CORRAL_USE_TERMINAL = CORRAL_BIT(7), /* Not a use by itself: an execution that has one. */
};

struct corral_value {
    bool is_set;
    struct corral_arena arena;
    int64_t number;
    char *text;
    ProtobufCMessage *policy;
    size_t count;
    char **list;
    ProtobufCBinaryData *words; /* The list again, for a field of bytes. */
};

/* Reports the first mistake, or a setting that does not apply. It comes before any value is read.
 */
int corral_spec_check(const struct corral_spec *spec, enum corral_use use, struct corral_error *err)
    CORRAL_MUST_CHECK;
const struct corral_value *corral_spec_value(const struct corral_spec *spec,
                                             enum corral_setting setting);

/* They stay the spec's. */
Corral__SecretValue **corral_spec_secrets(const struct corral_spec *spec, size_t *ret_count);

/* Of a list that ends with NULL, or is NULL. */
size_t corral_spec_length(const char *const *list);

/* Reads a policy, or a part of one. What is wrong with it is a failure of that kind. */
int corral_spec_read_json(struct corral_arena *arena, const ProtobufCMessageDescriptor *type,
                          const char *json, ProtobufCMessage **ret_message,
                          struct corral_error *err);

/* An empty one would choose every workspace, so it is refused. The path may be NULL. */
int corral_spec_read_workspace(const char *path, char **ret_workspace, struct corral_error *err)
    CORRAL_MUST_CHECK;
