/*
 * Each setting has an arena of its own, so that a spec that is changed again and again stays small.
 */
#include "client/spec.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/safe.h"

#define SETTING(name, type, uses) [CORRAL_SPEC_##name] = {"CORRAL_SPEC_" #name, type, uses}
#define FOR(use) CORRAL_USE_##use

enum type { NUMBER, STREAM, TEXT, LIST };

static const struct setting {
    const char *name;
    enum type type;
    unsigned uses;
} settings[] = {
    SETTING(POLICY, TEXT, FOR(EXECUTION) | FOR(SESSION)),
    SETTING(SESSION, TEXT, FOR(EXECUTION) | FOR(SESSION)),
    SETTING(HOST_CWD, TEXT, FOR(EXECUTION) | FOR(SESSION)),
    SETTING(HOST_ENV, LIST, FOR(EXECUTION) | FOR(SESSION)),
    SETTING(ARGV, LIST, FOR(EXECUTION)),
    SETTING(ENV, LIST, FOR(EXECUTION)),
    SETTING(CWD, TEXT, FOR(EXECUTION)),
    SETTING(STDIN, STREAM, FOR(EXECUTION)),
    SETTING(STDOUT, STREAM, FOR(EXECUTION)),
    SETTING(STDERR, STREAM, FOR(EXECUTION)),
    SETTING(MAX_OUTPUT_BYTES, NUMBER, FOR(EXECUTION)),
    SETTING(TIMEOUT_MS, NUMBER, FOR(EXECUTION) | FOR(WAIT)),
    SETTING(GATE_TIMEOUT_MS, NUMBER, FOR(EXECUTION)),
    SETTING(READ_ONLY, NUMBER, FOR(EXECUTION)),
    SETTING(IDLE_TIMEOUT_MS, NUMBER, FOR(SESSION)),
    SETTING(DETACHED, NUMBER, FOR(SESSION) | FOR(TRANSACTION)),
    SETTING(QUESTIONS, NUMBER, FOR(EXECUTION) | FOR(SESSION)),
    SETTING(WATCH_DECISIONS, NUMBER, FOR(EXECUTION) | FOR(SESSION)),
    SETTING(EXPLAIN, NUMBER, FOR(EXECUTION)),
    SETTING(TXN, NUMBER, FOR(EXECUTION)),
    SETTING(CHANGES, NUMBER, FOR(EXECUTION)),
    SETTING(EXCLUDE, LIST, FOR(EXECUTION) | FOR(TRANSACTION)),
    SETTING(MAX_BYTES, NUMBER, FOR(EXECUTION) | FOR(TRANSACTION)),
    SETTING(MAX_FILE_BYTES, NUMBER, FOR(EXECUTION) | FOR(TRANSACTION)),
    SETTING(WORKSPACE, TEXT, FOR(TRANSACTION) | FOR(PRUNE)),
    SETTING(LABEL, TEXT, FOR(TRANSACTION)),
    SETTING(ALL, NUMBER, FOR(PRUNE)),
    SETTING(KEEP, NUMBER, FOR(PRUNE)),
    SETTING(OLDER_THAN_MS, NUMBER, FOR(PRUNE)),
    SETTING(CAP_BYTES, NUMBER, FOR(PRUNE)),
    SETTING(MAX_TERMINALS, NUMBER, FOR(CLIENT)),
    SETTING(TERMINAL, NUMBER, FOR(EXECUTION)),
    SETTING(ROWS, NUMBER, FOR(TERMINAL)),
    SETTING(COLUMNS, NUMBER, FOR(TERMINAL)),
    SETTING(FEED, NUMBER, FOR(TERMINAL)),
    SETTING(SHARED, NUMBER, FOR(TERMINAL)),
    SETTING(TERMINAL_ID, TEXT, FOR(TERMINAL)),
    SETTING(REGION_ROW, NUMBER, FOR(CAPTURE) | FOR(WAIT)),
    SETTING(REGION_COLUMN, NUMBER, FOR(CAPTURE) | FOR(WAIT)),
    SETTING(REGION_ROWS, NUMBER, FOR(CAPTURE) | FOR(WAIT)),
    SETTING(REGION_COLUMNS, NUMBER, FOR(CAPTURE) | FOR(WAIT)),
    SETTING(CELLS, NUMBER, FOR(CAPTURE) | FOR(WAIT)),
    SETTING(SCROLLBACK_LINES, NUMBER, FOR(CAPTURE) | FOR(WAIT)),
    SETTING(RAW_BYTES, NUMBER, FOR(CAPTURE) | FOR(WAIT)),
    SETTING(SVG, NUMBER, FOR(CAPTURE) | FOR(WAIT)),
    SETTING(AFTER_REVISION, NUMBER, FOR(WAIT)),
    SETTING(QUIET_MS, NUMBER, FOR(WAIT)),
    SETTING(TEXT, TEXT, FOR(WAIT)),
    SETTING(PATTERN, TEXT, FOR(WAIT)),
    SETTING(EXIT, NUMBER, FOR(WAIT)),
    SETTING(ORIGIN, TEXT, FOR(EXECUTION)),
    SETTING(SCOPE, TEXT, FOR(EXECUTION)),
    SETTING(REDACT, NUMBER, FOR(EXECUTION)),
};

struct kept_secret {
    Corral__SecretValue message;
    Corral__Secret secret;
    struct corral_safe value;
};

struct corral_spec {
    struct corral_value values[CORRAL_COUNT(settings)];
    struct corral_arena arena;     /* For the secrets, all but their values. */
    Corral__SecretValue **secrets; /* Each is that of a kept_secret. */
    size_t n_secrets;
    struct corral_error mistake;
};

struct corral_spec *corral_spec_new(void)
{
    return calloc(1, sizeof(struct corral_spec));
}

void corral_spec_free(struct corral_spec *spec)
{
    if (!spec)
        return;
    CORRAL_EACH (value, spec->values)
        corral_arena_free(&value->arena);
    CORRAL_EACH_IN (secret, spec->secrets, spec->n_secrets)
        corral_safe_free(&CORRAL_OWNER(*secret, struct kept_secret, message)->value);
    corral_arena_free(&spec->arena);
    free(spec);
}

/* Empties the setting and returns it, unless this or an earlier call is a mistake. */
static struct corral_value *reset(struct corral_spec *spec, enum corral_setting setting,
                                  enum type type)
{
    static const char *const setters[] = {
        [NUMBER] = "number", [STREAM] = "number", [TEXT] = "text", [LIST] = "list"};

    if (!spec || spec->mistake.kind)
        return NULL;
    if ((size_t)setting >= CORRAL_COUNT(settings) || !settings[setting].name) {
        corral_error_fill(&spec->mistake, CORRAL_ERROR_UNSUPPORTED, ENOTSUP,
                          "upgrade libcorral, or do without it",
                          "this version of libcorral has no setting %d", (int)setting);
        return NULL;
    }

    enum type wanted = settings[setting].type;
    if (type != (wanted == STREAM ? NUMBER : wanted)) {
        corral_error_fill(&spec->mistake, CORRAL_ERROR_USAGE, EINVAL, NULL,
                          "%s was given a value of the wrong type", settings[setting].name);
        corral_error_advise(&spec->mistake, "use corral_spec_set_%s()", setters[wanted]);
        return NULL;
    }

    struct corral_value *value = &spec->values[setting];
    corral_arena_free(&value->arena);
    *value = (struct corral_value){0};
    return value;
}

void corral_spec_set_number(struct corral_spec *spec, enum corral_setting setting, int64_t value)
{
    struct corral_value *slot = reset(spec, setting, NUMBER);

    if (!slot)
        return;
    slot->is_set = true;
    slot->number = value;

    if (settings[setting].type == NUMBER && value < 0)
        corral_error_fill(&spec->mistake, CORRAL_ERROR_USAGE, ERANGE,
                          "leave it unset for the default", "%s is negative",
                          settings[setting].name);
    else if (settings[setting].type == STREAM &&
             (value == -1 || value < CORRAL_ROUTE_STDOUT || value > INT_MAX))
        corral_error_fill(&spec->mistake, CORRAL_ERROR_USAGE, EBADF,
                          "give an open descriptor, or a CORRAL_ROUTE_ value",
                          "%s cannot be %" PRId64, settings[setting].name, value);
}

int corral_spec_read_json(struct corral_arena *arena, const ProtobufCMessageDescriptor *type,
                          const char *json, ProtobufCMessage **ret_message,
                          struct corral_error *err)
{
    int r = corral_json_read(arena, type, json, strlen(json), ret_message, err);

    if (r < 0 && err->kind == CORRAL_ERROR_USAGE)
        err->kind = CORRAL_ERROR_POLICY;
    return r;
}

void corral_spec_set_text(struct corral_spec *spec, enum corral_setting setting, const char *value)
{
    struct corral_value *slot = reset(spec, setting, TEXT);

    if (!slot || !value)
        return;
    slot->is_set = true;
    if (setting == CORRAL_SPEC_POLICY)
        corral_spec_read_json(&slot->arena, &corral__policy__descriptor, value, &slot->policy,
                              &spec->mistake);
    else
        slot->text = corral_arena_strdup(&slot->arena, value);
}

size_t corral_spec_length(const char *const *list)
{
    size_t length = 0;

    while (list && list[length])
        length++;
    return length;
}

void corral_spec_set_list(struct corral_spec *spec, enum corral_setting setting,
                          const char *const *value)
{
    struct corral_value *slot = reset(spec, setting, LIST);

    if (!slot || !value)
        return;
    slot->is_set = true;
    slot->count = corral_spec_length(value);

    slot->list = corral_arena_alloc(&slot->arena, slot->count, sizeof(*slot->list));
    slot->words = corral_arena_alloc(&slot->arena, slot->count, sizeof(*slot->words));
    for (size_t i = 0; i < slot->count && !slot->arena.failed; i++) {
        slot->list[i] = corral_arena_strdup(&slot->arena, value[i]);
        slot->words[i] = (ProtobufCBinaryData){strlen(slot->list[i]), (uint8_t *)slot->list[i]};
    }
}

void corral_spec_add_secret(struct corral_spec *spec, const char *name, const char *const *hosts,
                            const void *value, size_t size, unsigned flags)
{
    if (!spec || spec->mistake.kind ||
        corral_failure_check_flags(flags, CORRAL_SECRET_ASK, &spec->mistake) < 0)
        return;

    struct corral_arena *arena = &spec->arena;
    struct kept_secret *kept = corral_arena_alloc(arena, 1, sizeof(*kept));
    if (!kept)
        return;

    corral__secret__init(&kept->secret);
    kept->secret.name = corral_arena_strdup(arena, name ?: "");
    kept->secret.ask = (flags & CORRAL_SECRET_ASK) != 0;
    for (; hosts && *hosts; hosts++) {
        char *host = corral_arena_strdup(arena, *hosts);

        CORRAL_APPEND(arena, kept->secret.hosts, kept->secret.n_hosts, host);
    }

    corral__secret_value__init(&kept->message);
    kept->message.secret = &kept->secret;
    CORRAL_APPEND(arena, spec->secrets, spec->n_secrets, &kept->message);
    if (!arena->failed && value && corral_safe_new(value, size, &kept->value, &spec->mistake) == 0)
        kept->message.value = (ProtobufCBinaryData){size, kept->value.data};
}

Corral__SecretValue **corral_spec_secrets(const struct corral_spec *spec, size_t *ret_count)
{
    *ret_count = spec->n_secrets;
    return spec->secrets;
}

int corral_spec_check(const struct corral_spec *spec, enum corral_use use, struct corral_error *err)
{
    static const char *const names[] = {
        [FOR(EXECUTION)] = "an execution",
        [FOR(SESSION)] = "a session",
        [FOR(TRANSACTION)] = "a transaction",
        [FOR(PRUNE)] = "a prune",
        [FOR(CLIENT)] = "a client",
        [FOR(CAPTURE)] = "a capture",
        [FOR(WAIT)] = "a wait",
    };

    if (!spec)
        return CORRAL_FAIL_MEMORY(err);
    if (spec->mistake.kind) {
        *err = spec->mistake;
        return corral_error_code(err);
    }
    for (size_t i = 0; i < CORRAL_COUNT(settings); i++) {
        bool is_terminals = use == FOR(EXECUTION) && settings[i].uses == FOR(TERMINAL);

        if (spec->values[i].is_set && is_terminals && !CORRAL_VALUE(spec, TERMINAL)->number)
            return CORRAL_FAIL(err, USAGE, EINVAL, "set CORRAL_SPEC_TERMINAL to 1",
                               "%s applies only to a terminal", settings[i].name);
        if (spec->values[i].is_set && !is_terminals && !(settings[i].uses & use))
            return CORRAL_FAIL(err, USAGE, EINVAL, "use one spec for each purpose",
                               "%s does not apply to %s", settings[i].name, names[use]);
        if (corral_arena_check(&spec->values[i].arena, err) < 0)
            return corral_error_code(err);
    }
    if (spec->n_secrets > 0 && !(use & (FOR(EXECUTION) | FOR(SESSION))))
        return CORRAL_FAIL(err, USAGE, EINVAL, "use one spec for each purpose",
                           "a secret does not apply to %s", names[use]);
    return corral_arena_check(&spec->arena, err);
}

const struct corral_value *corral_spec_value(const struct corral_spec *spec,
                                             enum corral_setting setting)
{
    return &spec->values[setting];
}

int corral_spec_read_workspace(const char *path, char **ret_workspace, struct corral_error *err)
{
    if (path && !*path)
        return CORRAL_FAIL(err, USAGE, EINVAL, "give an absolute path, or NULL for all of them",
                           "the workspace is empty");
    *ret_workspace = (char *)(path ?: "");
    return 0;
}
