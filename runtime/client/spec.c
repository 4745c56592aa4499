/*
 * Each setting has an arena of its own, so that a spec that is changed again and again stays small.
 */
#include "client/spec.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"

#define SETTING(name, type, uses) [CORRAL_SPEC_##name] = {"CORRAL_SPEC_" #name, type, uses}
#define VALUE(spec, name) (&(spec)->values[CORRAL_SPEC_##name])
#define ROUTE(name) CORRAL__ROUTE__ROUTE_##name
#define SAME(name) \
    ((int)CORRAL_TXN_##name == (int)CORRAL__TRANSACTION_MODE__TRANSACTION_MODE_##name)

_Static_assert(SAME(KEEP) && SAME(ROLLBACK_ON_FAILURE) && SAME(DRY_RUN),
               "the public modes are the schema's");

enum type { NUMBER, STREAM, TEXT, LIST };
enum use {
    EXECUTION = CORRAL_BIT(0),
    SESSION = CORRAL_BIT(1),
    TRANSACTION = CORRAL_BIT(2),
    PRUNE = CORRAL_BIT(3),
};

static const struct setting {
    const char *name;
    enum type type;
    unsigned uses;
} settings[] = {
    SETTING(POLICY, TEXT, EXECUTION | SESSION),
    SETTING(SESSION, TEXT, EXECUTION | SESSION),
    SETTING(HOST_CWD, TEXT, EXECUTION | SESSION),
    SETTING(HOST_ENV, LIST, EXECUTION | SESSION),
    SETTING(ARGV, LIST, EXECUTION),
    SETTING(ENV, LIST, EXECUTION),
    SETTING(CWD, TEXT, EXECUTION),
    SETTING(STDIN, STREAM, EXECUTION),
    SETTING(STDOUT, STREAM, EXECUTION),
    SETTING(STDERR, STREAM, EXECUTION),
    SETTING(MAX_OUTPUT_BYTES, NUMBER, EXECUTION),
    SETTING(TIMEOUT_MS, NUMBER, EXECUTION),
    SETTING(GATE_TIMEOUT_MS, NUMBER, EXECUTION),
    SETTING(READ_ONLY, NUMBER, EXECUTION),
    SETTING(IDLE_TIMEOUT_MS, NUMBER, SESSION),
    SETTING(DETACHED, NUMBER, SESSION | TRANSACTION),
    SETTING(QUESTIONS, NUMBER, EXECUTION | SESSION),
    SETTING(WATCH_DECISIONS, NUMBER, EXECUTION | SESSION),
    SETTING(EXPLAIN, NUMBER, EXECUTION),
    SETTING(TXN, NUMBER, EXECUTION),
    SETTING(CHANGES, NUMBER, EXECUTION),
    SETTING(EXCLUDE, LIST, EXECUTION | TRANSACTION),
    SETTING(MAX_BYTES, NUMBER, EXECUTION | TRANSACTION),
    SETTING(MAX_FILE_BYTES, NUMBER, EXECUTION | TRANSACTION),
    SETTING(WORKSPACE, TEXT, TRANSACTION | PRUNE),
    SETTING(LABEL, TEXT, TRANSACTION),
    SETTING(ALL, NUMBER, PRUNE),
    SETTING(KEEP, NUMBER, PRUNE),
    SETTING(OLDER_THAN_MS, NUMBER, PRUNE),
    SETTING(CAP_BYTES, NUMBER, PRUNE),
};

struct value {
    bool is_set;
    struct corral_arena arena;
    int64_t number;
    char *text;
    ProtobufCMessage *policy;
    size_t count;
    char **list;
    ProtobufCBinaryData *words; /* The list again, for a field of bytes. */
};

struct corral_spec {
    struct value values[CORRAL_COUNT(settings)];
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
    free(spec);
}

/* Empties the setting and returns it, unless this or an earlier call is a mistake. */
static struct value *reset(struct corral_spec *spec, enum corral_setting setting, enum type type)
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

    struct value *value = &spec->values[setting];
    corral_arena_free(&value->arena);
    *value = (struct value){0};
    return value;
}

void corral_spec_set_number(struct corral_spec *spec, enum corral_setting setting, int64_t value)
{
    struct value *slot = reset(spec, setting, NUMBER);

    if (!slot)
        return;
    slot->is_set = true;
    slot->number = value;

    if (settings[setting].type == NUMBER && value < 0)
        corral_error_fill(&spec->mistake, CORRAL_ERROR_USAGE, ERANGE, "give 0 for the default",
                          "%s is negative", settings[setting].name);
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
    struct value *slot = reset(spec, setting, TEXT);

    if (!slot || !value)
        return;
    slot->is_set = true;
    if (setting == CORRAL_SPEC_POLICY)
        corral_spec_read_json(&slot->arena, &corral__policy__descriptor, value, &slot->policy,
                              &spec->mistake);
    else
        slot->text = corral_arena_strdup(&slot->arena, value);
}

void corral_spec_set_list(struct corral_spec *spec, enum corral_setting setting,
                          const char *const *value)
{
    struct value *slot = reset(spec, setting, LIST);

    if (!slot || !value)
        return;
    slot->is_set = true;
    while (value[slot->count])
        slot->count++;

    slot->list = corral_arena_alloc(&slot->arena, slot->count, sizeof(*slot->list));
    slot->words = corral_arena_alloc(&slot->arena, slot->count, sizeof(*slot->words));
    for (size_t i = 0; i < slot->count && !slot->arena.failed; i++) {
        slot->list[i] = corral_arena_strdup(&slot->arena, value[i]);
        slot->words[i] = (ProtobufCBinaryData){strlen(slot->list[i]), (uint8_t *)slot->list[i]};
    }
}

static int check(const struct corral_spec *spec, enum use use, struct corral_error *err)
{
    static const char *const uses[] = {[EXECUTION] = "an execution",
                                       [SESSION] = "a session",
                                       [TRANSACTION] = "a transaction",
                                       [PRUNE] = "a prune"};

    if (!spec)
        return CORRAL_FAIL_MEMORY(err);
    if (spec->mistake.kind) {
        *err = spec->mistake;
        return corral_error_code(err);
    }
    for (size_t i = 0; i < CORRAL_COUNT(settings); i++) {
        if (spec->values[i].is_set && !(settings[i].uses & use))
            return CORRAL_FAIL(err, USAGE, EINVAL, "use one spec for each purpose",
                               "%s does not apply to %s", settings[i].name, uses[use]);
        if (corral_arena_check(&spec->values[i].arena, err) < 0)
            return corral_error_code(err);
    }
    return 0;
}

static int begin_order(const struct corral_spec *spec, enum use use, struct corral_order *order,
                       struct corral_error *err)
{
    int r = check(spec, use, err);

    if (r < 0)
        return r;
    corral__request__init(&order->request);
    corral__context__init(&order->context);
    order->extras = (struct corral_extras){.takes_questions = VALUE(spec, QUESTIONS)->number != 0};

    order->context.cwd = VALUE(spec, HOST_CWD)->text ?: getcwd(order->cwd, sizeof(order->cwd));
    if (!order->context.cwd)
        return CORRAL_FAIL(err, SYSTEM, errno, "change directory, or set CORRAL_SPEC_HOST_CWD",
                           "cannot name the current directory");

    /* The protocol reads an empty list as the supervisor's own environment. */
    const struct value *env = VALUE(spec, HOST_ENV);
    if (env->is_set && env->count == 0)
        return CORRAL_FAIL(err, USAGE, EINVAL, "give at least PATH",
                           "CORRAL_SPEC_HOST_ENV is empty");
    order->context.env = env->list;
    order->context.n_env = env->count;
    return 0;
}

static Corral__Route route(const struct value *stream, struct corral_fds *fds)
{
    if (!stream->is_set)
        return ROUTE(UNSPECIFIED);

    switch (stream->number) {
    case CORRAL_ROUTE_NULL:
        return ROUTE(NULL);
    case CORRAL_ROUTE_MESSAGES:
        return ROUTE(MESSAGES);
    case CORRAL_ROUTE_STDOUT:
        return ROUTE(STDOUT);
    default:
        fds->items[fds->count++] = (int)stream->number;
        return ROUTE(DESCRIPTOR);
    }
}

/* NULL if the spec says nothing about it. */
static Corral__Coverage *fill_coverage(const struct corral_spec *spec, Corral__Coverage *coverage)
{
    corral__coverage__init(coverage);
    coverage->exclude = VALUE(spec, EXCLUDE)->list;
    coverage->n_exclude = VALUE(spec, EXCLUDE)->count;
    coverage->max_bytes = (uint64_t)VALUE(spec, MAX_BYTES)->number;
    coverage->max_file_bytes = (uint64_t)VALUE(spec, MAX_FILE_BYTES)->number;
    return coverage->n_exclude || coverage->max_bytes || coverage->max_file_bytes ? coverage : NULL;
}

static void fill_command(const struct corral_spec *spec, Corral__Command *command,
                         struct corral_fds *fds)
{
    corral__command__init(command);
    command->argv = VALUE(spec, ARGV)->words;
    command->n_argv = VALUE(spec, ARGV)->count;
    command->env = VALUE(spec, ENV)->list;
    command->n_env = VALUE(spec, ENV)->count;
    command->cwd = VALUE(spec, CWD)->text ?: "";
    command->timeout_ms = (uint64_t)VALUE(spec, TIMEOUT_MS)->number;
    command->max_output_bytes = (uint64_t)VALUE(spec, MAX_OUTPUT_BYTES)->number;
    command->explain = VALUE(spec, EXPLAIN)->number != 0;
    command->watch_decisions = VALUE(spec, WATCH_DECISIONS)->number != 0;
    command->txn = (Corral__TransactionMode)CORRAL_MIN(VALUE(spec, TXN)->number, INT_MAX);
    command->changes = VALUE(spec, CHANGES)->number != 0;
    command->stdin_route = route(VALUE(spec, STDIN), fds);
    command->stdout_route = route(VALUE(spec, STDOUT), fds);
    command->stderr_route = route(VALUE(spec, STDERR), fds);
}

int corral_spec_order_execution(const struct corral_spec *spec, struct corral_order *order,
                                struct corral_error *err)
{
    Corral__Prepare *prepare = &order->prepare;
    int r = begin_order(spec, EXECUTION, order, err);

    if (r < 0)
        return r;
    fill_command(spec, &order->command, &order->extras.fds);
    order->command.coverage = fill_coverage(spec, &order->coverage);

    corral__prepare__init(prepare);
    prepare->session = VALUE(spec, SESSION)->text ?: "";
    prepare->policy = (Corral__Policy *)VALUE(spec, POLICY)->policy;
    prepare->context = &order->context;
    prepare->command = &order->command;
    prepare->read_only = VALUE(spec, READ_ONLY)->number != 0;
    prepare->gate_timeout_ms = (uint64_t)VALUE(spec, GATE_TIMEOUT_MS)->number;

    order->request.body_case = CORRAL__REQUEST__BODY_PREPARE;
    order->request.prepare = prepare;
    return 0;
}

int corral_spec_order_session(const struct corral_spec *spec, struct corral_order *order,
                              struct corral_error *err)
{
    Corral__OpenSession *session = &order->open_session;
    int r = begin_order(spec, SESSION, order, err);

    if (r < 0)
        return r;

    corral__open_session__init(session);
    session->id = VALUE(spec, SESSION)->text ?: "";
    session->policy = (Corral__Policy *)VALUE(spec, POLICY)->policy;
    session->context = &order->context;
    session->idle_timeout_ms = (uint64_t)VALUE(spec, IDLE_TIMEOUT_MS)->number;
    session->detached = VALUE(spec, DETACHED)->number != 0;
    session->watch_decisions = VALUE(spec, WATCH_DECISIONS)->number != 0;
    if (session->detached && (session->watch_decisions || order->extras.takes_questions))
        return CORRAL_FAIL(err, USAGE, EINVAL, "ask for questions and decisions in its executions",
                           "a detached session has no events");

    order->request.body_case = CORRAL__REQUEST__BODY_OPEN_SESSION;
    order->request.open_session = session;
    return 0;
}

int corral_spec_read_workspace(const char *path, char **ret_workspace, struct corral_error *err)
{
    if (path && !*path)
        return CORRAL_FAIL(err, USAGE, EINVAL, "give an absolute path, or NULL for all of them",
                           "the workspace is empty");
    *ret_workspace = (char *)(path ?: "");
    return 0;
}

int corral_spec_order_transaction(const struct corral_spec *spec, struct corral_order *order,
                                  struct corral_error *err)
{
    Corral__BeginTransaction *begin = &order->begin_transaction;
    int r = check(spec, TRANSACTION, err);

    if (r < 0)
        return r;

    corral__begin_transaction__init(begin);
    begin->workspace = VALUE(spec, WORKSPACE)->text ?: getcwd(order->cwd, sizeof(order->cwd));
    if (!begin->workspace)
        return CORRAL_FAIL(err, SYSTEM, errno, "change directory, or set CORRAL_SPEC_WORKSPACE",
                           "cannot name the current directory");
    begin->coverage = fill_coverage(spec, &order->coverage);
    begin->label = VALUE(spec, LABEL)->text ?: "";
    begin->detached = VALUE(spec, DETACHED)->number != 0;

    order->request = *CORRAL_MESSAGE(BEGIN_TRANSACTION, begin_transaction, begin);
    return 0;
}

int corral_spec_order_prune(const struct corral_spec *spec, struct corral_order *order,
                            struct corral_error *err)
{
    Corral__Prune *prune = &order->prune;
    int r;

    corral__prune__init(prune);
    if ((r = check(spec, PRUNE, err)) < 0 ||
        (r = corral_spec_read_workspace(VALUE(spec, WORKSPACE)->text, &prune->workspace, err)) < 0)
        return r;
    prune->all = VALUE(spec, ALL)->number != 0;
    prune->keep = (uint32_t)CORRAL_MIN(VALUE(spec, KEEP)->number, UINT32_MAX);
    prune->older_than_ms = (uint64_t)VALUE(spec, OLDER_THAN_MS)->number;
    prune->cap_bytes = (uint64_t)VALUE(spec, CAP_BYTES)->number;

    order->request = *CORRAL_MESSAGE(PRUNE, prune, prune);
    return 0;
}
