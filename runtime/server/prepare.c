/*
 * The Prepare request: checks the command, finds it a sandbox, and connects its streams.
 */
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "server/files.h"
#include "server/hosted.h"
#include "server/keyring.h"
#include "server/spare.h"
#include "server/task.h"
#include "server/terminal.h"
#include "terminal/terms.h"

#define ROUTE(name) CORRAL__ROUTE__ROUTE_##name

enum { GATE_TIMEOUT_US = 5 * 60 * 1000000 };

struct order {
    struct corral_call *call;
    const Corral__Prepare *request;
    const Corral__Policy *policy;
    struct corral_ambient ambient;
    struct corral_command command;
    Corral__Route routes[3];
    struct corral_veil *veil;    /* If its output is to be masked. */
    struct corral_result denial; /* It has an outcome if the command was not admitted. */
};

int corral_call_words(struct corral_call *call, const ProtobufCBinaryData *words, size_t count,
                      char ***ret_argv)
{
    char **argv = corral_arena_alloc(&call->arena, count, sizeof(*argv));

    for (size_t i = 0; argv && i < count; i++) {
        const ProtobufCBinaryData *word = &words[i];

        if (word->len && memchr(word->data, '\0', word->len))
            return CORRAL_FAIL(&call->err, USAGE, EINVAL, "pass such data on standard input",
                               "command.argv[%zu] holds a NUL", i);
        argv[i] =
            word->len ? corral_arena_strndup(&call->arena, (char *)word->data, word->len) : "";
    }
    *ret_argv = argv;
    return argv ? corral_arena_check(&call->arena, &call->err) : CORRAL_FAIL_MEMORY(&call->err);
}

static int read_arguments(struct order *order)
{
    const Corral__Command *command = order->request->command;
    char **argv = NULL;

    if (!command || command->n_argv == 0)
        return CORRAL_FAIL(&order->call->err, USAGE, EINVAL, "name a program to run",
                           "the command is empty");

    int r = corral_call_words(order->call, command->argv, command->n_argv, &argv);
    order->command.argv = argv;
    order->command.argc = r == 0 ? command->n_argv : 0;
    return r;
}

static int read_environment(struct order *order)
{
    const Corral__Command *command = order->request->command;
    struct corral_error *err = &order->call->err;

    if (command->n_env > CORRAL_POLICY_ENV_MAX)
        return CORRAL_FAIL(err, LIMIT, E2BIG, "remove some of them",
                           "command.env has more than the limit of %d entries",
                           CORRAL_POLICY_ENV_MAX);
    for (size_t i = 0; i < command->n_env; i++) {
        if (!strchr(command->env[i], '='))
            return CORRAL_FAIL(err, USAGE, EINVAL,
                               "write NAME=VALUE, or pass NAME on in the policy",
                               "command.env[%zu] has no value", i);
        if (corral_policy_check_variable(command->env[i], err) < 0) {
            corral_error_locate(err, "command.env[%zu]", i);
            return corral_error_code(err);
        }
    }
    order->command.env = command->env;
    order->command.n_env = command->n_env;
    return 0;
}

static int read_terminal(struct order *order)
{
    const Corral__Command *command = order->request->command;
    struct corral_call *call = order->call;

    order->command.foreground = !command->background;
    if (command->background && (command->terminal || !order->command.pty_streams))
        return CORRAL_FAIL(&call->err, USAGE, EINVAL, "leave it out",
                           "command.background needs the route \"pty\"");
    if (command->terminal && order->command.pty_streams)
        return CORRAL_FAIL(&call->err, USAGE, EINVAL, "choose another route",
                           "a terminal's feed cannot have the route \"pty\"");
    if (command->terminal) {
        order->command.has_screen = true;
        order->command.pty_streams = CORRAL_BIT(3) - 1;
        return corral_terminal_admit(call, command->terminal);
    }
    if (order->command.pty_streams && command->redact)
        return CORRAL_FAIL(
            &call->err, UNSUPPORTED, ENOTSUP, "use command.terminal, or another route",
            "the route \"pty\" does not pass through Corral, so it cannot be redacted");
    if (order->command.pty_streams && !corral_connection_passes_descriptors(call->connection))
        return CORRAL_FAIL(&call->err, UNSUPPORTED, ENOTSUP,
                           "connect through a Unix socket, or use command.terminal",
                           "the route \"pty\" needs a connection that carries descriptors");
    return order->command.pty_streams ? corral_terminal_check_asked(call) : 0;
}

static int check_terminal_environment(const struct order *order, const struct corral_plan *plan)
{
    struct corral_terminal_env env = {
        .command = {order->command.env, order->command.n_env},
        .policy = {plan->effective.env, plan->effective.n_env},
        .planned = {plan->env, plan->n_env},
        .own_policy = !*order->request->session,
    };

    return order->command.has_screen ? corral_terms_check_environment(&env, &order->call->err) : 0;
}

static int read_routes(struct order *order)
{
    const Corral__Command *command = order->request->command;
    struct corral_call *call = order->call;
    size_t descriptors = 0;

    order->routes[STDIN_FILENO] = command->stdin_route ?: ROUTE(NULL);
    order->routes[STDOUT_FILENO] = command->stdout_route ?: ROUTE(MESSAGES);
    order->routes[STDERR_FILENO] = command->stderr_route ?: ROUTE(MESSAGES);
    if (command->terminal) {
        order->routes[STDIN_FILENO] = order->routes[STDERR_FILENO] = ROUTE(NULL);
        if (!command->terminal->feed)
            order->routes[STDOUT_FILENO] = ROUTE(NULL);
    }
    if (order->routes[STDOUT_FILENO] == ROUTE(PTY) && order->routes[STDERR_FILENO] == ROUTE(STDOUT))
        order->routes[STDERR_FILENO] = ROUTE(PTY);
    for (unsigned i = 0; i < 3; i++) {
        descriptors += order->routes[i] == ROUTE(DESCRIPTOR);
        order->command.pty_streams |= order->routes[i] == ROUTE(PTY) ? CORRAL_BIT(i) : 0;
    }

    if (command->stdin_route == ROUTE(STDOUT) || command->stdout_route == ROUTE(STDOUT))
        return CORRAL_FAIL(&call->err, USAGE, EINVAL, "choose another route",
                           "only standard error can follow standard output");
    if (descriptors != call->fds->count)
        return CORRAL_FAIL(&call->err, USAGE, EBADF,
                           "send the frame and its descriptors in one sendmsg(), on a Unix socket",
                           "the routes name %zu descriptors, and %zu came", descriptors,
                           call->fds->count);
    return 0;
}

/* An eventfd and its like have no file type, and relaying one could block the whole server. */
static int check_descriptors(struct corral_call *call)
{
    struct stat status;

    CORRAL_EACH_IN (fd, call->fds->items, call->fds->count)
        if (fstat(*fd, &status) < 0 || !(status.st_mode & S_IFMT))
            return CORRAL_FAIL(&call->err, USAGE, EBADF,
                               "pass a file, a pipe, a socket or a terminal",
                               "a descriptor that came with the request is not a stream of bytes");
    return 0;
}

static void read_provenance(const Corral__Prepare *request, const struct corral_server *server,
                            struct corral_command *command)
{
    const Corral__Context *context = request->context;
    const Corral__Policy *policy = request->policy;

    if (request->command) {
        command->origin = request->command->origin;
        command->scope = request->command->scope;
        corral_trace_offer(&command->trace, (const char *const *)request->command->env,
                           request->command->n_env);
    }
    if (policy)
        corral_trace_offer(&command->trace, (const char *const *)policy->env, policy->n_env);
    if (context && context->n_env)
        corral_trace_offer(&command->trace, (const char *const *)context->env, context->n_env);
    else
        corral_trace_offer(&command->trace, server->ambient.env, SIZE_MAX);
}

static int read_order(struct order *order)
{
    const Corral__Prepare *request = order->request;
    struct corral_command *command = &order->command;
    struct corral_call *call = order->call;
    int r;

    if (*request->session && request->policy)
        return CORRAL_FAIL(&call->err, USAGE, EINVAL, "give the policy when opening the session",
                           "an execution in a session cannot have a policy of its own");
    if (*request->session && request->n_secrets)
        return CORRAL_FAIL(&call->err, USAGE, EINVAL,
                           "give them when opening the session, or put them into it",
                           "an execution in a session cannot have secrets of its own");
    if (!*request->session && request->read_only)
        return CORRAL_FAIL(&call->err, USAGE, EINVAL, "use the profile \"read-only\"",
                           "read_only narrows a session, and none is named");

    read_provenance(request, call->server, command);
    if ((r = corral_command_check_provenance(command, &call->err)) < 0 ||
        (r = read_arguments(order)) < 0 || (r = read_environment(order)) < 0 ||
        (r = read_routes(order)) < 0 || (r = check_descriptors(call)) < 0 ||
        (r = read_terminal(order)) < 0 ||
        (r = corral_call_duration(call, "timeout_ms", request->command->timeout_ms,
                                  &command->timeout_us)) < 0 ||
        (r = corral_call_duration(call, "gate_timeout_ms", request->gate_timeout_ms,
                                  &command->gate_timeout_us)) < 0 ||
        (r = corral_call_policy(call, &order->policy, request->context, &order->ambient)) < 0 ||
        (r = corral_call_secrets(call, request->secrets, request->n_secrets, &order->policy,
                                 &order->ambient)) < 0)
        return r;
    command->gate_timeout_us = command->gate_timeout_us ?: GATE_TIMEOUT_US;
    command->explain = request->command->explain;
    command->txn = request->command->txn;
    command->changes = request->command->changes;
    command->coverage = request->command->coverage;

    if (call->connection->n_tasks >= call->server->quotas.executions)
        return CORRAL_FAIL(&call->err, LIMIT, EAGAIN, "wait for some to finish, or abort some",
                           "%zu executions are unfinished, which is the limit",
                           call->connection->n_tasks);
    return 0;
}

static int admit(struct order *order, const struct corral_plan *plan)
{
    const char *cwd = order->request->command->cwd;
    struct corral_call *call = order->call;
    int r = corral_plan_cwd(plan, &call->arena, *cwd ? cwd : NULL, order->ambient.cwd,
                            &order->command.cwd, &call->err);

    if (r == 0 && (r = corral_command_admit(&order->command, plan, &call->arena, &call->err)) < 0) {
        corral_result_init_refused(&order->denial, plan, &call->err);
        corral_result_add_admission(&order->denial, order->command.admission);
    }
    return r;
}

static int enter_session(struct order *order, struct corral_task *task)
{
    struct corral_call *call = order->call;
    struct corral_hosted *hosted;
    int r = corral_hosted_find(call, order->request->session, &hosted);

    if (r < 0)
        return r;
    if (hosted->session->state != CORRAL_SESSION_READY)
        return CORRAL_FAIL(
            &call->err, STATE, ESHUTDOWN, "use a session between its opening and its closing",
            "the session \"%s\" is %s", hosted->id,
            hosted->session->state == CORRAL_SESSION_STARTING ? "not ready yet" : "closing");

    if ((r = admit(order, corral_session_policy(hosted->session))) < 0)
        return r;

    task->hosted = hosted;
    corral_hosted_hold(hosted);
    if (!order->request->read_only)
        return 0;
    return corral_session_open_read_only(hosted->session, &corral_task_session_events, task,
                                         &task->sandbox, &call->err);
}

static int make_sandbox(struct order *order, struct corral_task *task)
{
    struct corral_call *call = order->call;
    CORRAL_AUTO_PLAN struct corral_plan *plan = NULL;
    struct corral_ambient *ambient = &order->ambient;
    /* A spare would hold values that nobody has asked for yet, and that may change meanwhile. */
    bool keeps_ready = order->policy->keep_ready && !corral_policy_sends_secrets(order->policy);
    int r;

    /* No folder is made and no spare is spent until the command has been admitted. */
    ambient->program = order->command.argv[0];
    ambient->launching = false;
    struct corral_session *spare =
        keeps_ready ? corral_spare_find(call->connection, order->policy, ambient) : NULL;
    if ((!spare && (r = corral_plan_make(order->policy, ambient, &plan, &call->err)) < 0) ||
        (r = admit(order, spare ? spare->plan : plan)) < 0)
        return r;

    if (keeps_ready)
        corral_spare_renew(call->connection, order->policy, ambient, spare);
    if (spare) {
        task->sandbox = spare;
        task->was_ready = spare->state == CORRAL_SESSION_READY;
        spare->events = &corral_task_session_events;
        spare->owner = task;
        return 0;
    }

    if ((r = corral_plan_make_folders(order->policy, ambient, &plan, &call->err)) < 0)
        return r;
    return corral_session_open(&call->server->supervisor, &plan, &corral_task_session_events, task,
                               &task->sandbox, &call->err);
}

/* Fills `own_fds` with the target's ends of the pipes that carry messages. */
static int connect_streams(struct order *order, struct corral_task *task,
                           const struct corral_identity *identity, struct corral_fds *own_fds)
{
    struct corral_call *call = order->call;
    struct corral_veil *veil = order->command.has_screen ? NULL : order->veil; /* The aide masks. */
    struct corral_ration *ration =
        order->command.has_screen ? NULL : &task->ration; /* And counts. */
    int host_fds[3], *target_fds = order->command.stream_fds, r;

    for (size_t i = 0, next = 0; i < 3; i++)
        host_fds[i] = order->routes[i] == ROUTE(DESCRIPTOR) ? call->fds->items[next++] : -1;
    if ((r = corral_streams_open(&task->streams, &call->server->supervisor.loop, host_fds, identity,
                                 veil, ration, &call->err)) < 0)
        return r;

    for (int i = STDIN_FILENO; i <= STDERR_FILENO; i++) {
        int ends[2];

        target_fds[i] = order->routes[i] == ROUTE(STDOUT) ? target_fds[STDOUT_FILENO]
                                                          : task->streams.target_fds[i];
        if (order->routes[i] != ROUTE(MESSAGES))
            continue;
        if ((r = corral_streams_pipe(identity, ends)) < 0)
            return CORRAL_FAIL_SYSTEM(&call->err, -r, "cannot create a pipe");

        target_fds[i] = own_fds->items[own_fds->count++] = ends[i != STDIN_FILENO];
        if (i == STDIN_FILENO)
            corral_input_connect(&task->input, ends[1]);
        else
            corral_output_connect(&task->outputs[i - 1], ends[0],
                                  order->request->command->max_output_bytes);
        if (i != STDIN_FILENO &&
            corral_ration_censor(ration, veil, &task->outputs[i - 1].censor) < 0)
            return CORRAL_FAIL_MEMORY(&call->err);
    }
    return 0;
}

/* The host reads such a terminal itself, and even one that is only for input can be written to. */
static int set_ration(struct order *order, struct corral_task *task, const struct corral_plan *plan)
{
    task->ration.bytes = plan->limits.output_bytes;
    if (!task->ration.bytes || !order->command.pty_streams || order->command.has_screen)
        return 0;
    return CORRAL_FAIL(
        &order->call->err, UNSUPPORTED, ENOTSUP,
        "give its streams another route, or start it as a terminal with a screen",
        "the policy limits output, which cannot be counted on the host's own terminal");
}

static int start(struct order *order, struct corral_task *task)
{
    __attribute__((cleanup(corral_fds_close))) struct corral_fds own_fds = {0};
    struct corral_call *call = order->call;
    int r = *order->request->session ? enter_session(order, task) : make_sandbox(order, task);

    if (r < 0)
        return r;

    struct corral_session *session = task->sandbox ? task->sandbox : task->hosted->session;
    corral_trace_offer(&order->command.trace, (const char *const *)session->plan->env,
                       session->plan->n_env);
    if ((r = check_terminal_environment(order, corral_session_policy(session))) < 0 ||
        (r = set_ration(order, task, session->plan)) < 0 ||
        (r = corral_session_veil_if(session, order->request->command->redact, &order->veil,
                                    &call->err)) < 0 ||
        (r = connect_streams(order, task, &session->plan->identity, &own_fds)) < 0 ||
        (r = corral_execution_start(session, &order->command, task->sandbox != NULL,
                                    &corral_task_execution_events, task, &task->execution,
                                    &call->err)) < 0 ||
        !order->command.has_screen)
        return r;
    return corral_terminal_new(task, order->request->command->terminal, order->veil,
                               order->command.stream_fds[STDOUT_FILENO], &call->err);
}

static int prepare(struct order *order)
{
    const Corral__Prepare *request = order->request;
    struct corral_call *call = order->call;
    int r = read_order(order);

    if (r < 0)
        return r;

    struct corral_task *task = corral_task_new(call->connection, call->request->id);
    if (!task)
        return CORRAL_FAIL_MEMORY(&call->err);

    task->commits_itself = request->commit;
    task->watches = request->command->watch_decisions;
    if ((r = start(order, task)) < 0) {
        corral_task_free(task);
        return r;
    }
    corral_call_defer(call, CORRAL_PROMISE_PREPARE, task);
    corral_task_begin(task);
    return 0;
}

/* Nothing in the request need be valid. */
void corral_prepare_log_refusal(struct corral_call *call, const Corral__Prepare *request,
                                struct corral_result *refusal)
{
    static const Corral__Command none = CORRAL__COMMAND__INIT;
    const Corral__Command *asked = request->command ?: &none;
    const struct corral_hosted *hosted = corral_hosted_named(call->server, request->session);
    const Corral__Policy *policy = hosted ? &hosted->session->plan->effective : request->policy;
    struct corral_command command = {.unaudited = policy && policy->no_audit};
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    char **argv = NULL;

    CORRAL_EACH_IN (word, asked->argv, CORRAL_MIN(asked->n_argv, CORRAL_LINE_MAX))
        CORRAL_APPEND(&arena, argv, command.argc,
                      word->len ? corral_arena_strndup(&arena, (char *)word->data, word->len) : "");
    command.argv = argv;
    command.cwd = *asked->cwd                                  ? asked->cwd
                  : request->context && *request->context->cwd ? request->context->cwd
                                                               : call->server->ambient.cwd;
    read_provenance(request, call->server, &command);
    CORRAL_AUTO_VEIL struct corral_veil *veil =
        corral_veil_new(&call->server->supervisor, hosted ? &hosted->session->keyring : NULL);
    corral_veil_fix(veil);
    corral_call_veil_offered(call, veil, request->secrets, request->n_secrets, request->policy,
                             request->context);
    corral_chronicle_refusal(&call->server->supervisor, veil, &command, request->session,
                             policy ? policy->workspace : NULL, refusal);
}

int corral_handle_prepare(struct corral_call *call)
{
    const Corral__Prepare *request = call->request->prepare;
    struct order order = {.call = call, .request = request, .policy = request->policy};
    struct corral_result *refusal = &order.denial;

    if (prepare(&order) == 0)
        return 0;

    if (!refusal->record.outcome)
        corral_result_init_refused(refusal, NULL, &call->err);
    corral_prepare_log_refusal(call, request, refusal);
    corral_reply_error(call->connection, call->request->id, &refusal->error, &refusal->record);
    corral_arena_free(&refusal->arena);
    return 0;
}
