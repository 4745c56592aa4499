/*
 * A question goes to one connection, and only that one can answer it.
 */
#include "server/files.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "server/hosted.h"
#include "server/recheck.h"
#include "server/subscription.h"
#include "server/task.h"

/* Who hears about something that happened in a sandbox. */
struct listener {
    struct corral_connection *connection; /* NULL if nobody does. */
    Corral__Scope scope;
    bool watches;
};

static struct corral_server *server_of(const struct corral_session *session)
{
    return CORRAL_OWNER(session->supervisor, struct corral_server, supervisor);
}

static struct corral_connection *connection_of(struct corral_link *link)
{
    return CORRAL_OWNER(link, struct corral_connection, link);
}

static struct listener listener_for(const struct corral_session *session,
                                    const struct corral_execution *execution)
{
    bool own_sandbox = session->events == &corral_task_session_events;
    const struct corral_task *task = own_sandbox ? session->owner
                                     : execution ? execution->owner
                                                 : NULL;
    const struct corral_hosted *hosted = own_sandbox ? task->hosted : session->owner;
    struct listener listener = {task ? task->connection : hosted->owner, CORRAL__SCOPE__INIT};

    listener.scope.session = hosted ? (char *)hosted->id : "";
    listener.scope.execution = task ? task->id : 0;
    listener.watches = (task && task->watches) ||
                       (hosted && hosted->watches && hosted->owner == listener.connection);
    if (listener.connection && listener.connection->state != CORRAL_CONNECTION_OPEN)
        listener.connection = NULL;
    return listener;
}

static bool on_asked(struct corral_session *session, struct corral_execution *execution,
                     const Corral__Question *question)
{
    struct listener listener = listener_for(session, execution);
    struct corral_connection *connection = listener.connection;
    Corral__Asked event = CORRAL__ASKED__INIT;

    /* A host that is not reading cannot answer either. */
    if (!connection || connection->n_questions == CORRAL_COUNT(connection->questions))
        return false;
    connection->questions[connection->n_questions++] = question->id;

    event.scope = &listener.scope;
    event.question = (Corral__Question *)question;
    corral_reply(connection, 0, CORRAL_REPLY(ASKED, asked, &event));
    /* Whoever answers sees what is asked for. Onlookers see what the log would. */
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    Corral__Question masked = *question;
    corral_expurgate_message(corral_veil_detector(corral_session_veil(session)), &arena,
                             &masked.base);
    corral_observe(server_of(session), listener.scope.session, execution,
                   CORRAL_OBSERVED(ASKED, asked, &masked));
    return true;
}

static bool forget_question(struct corral_connection *connection, uint32_t id)
{
    CORRAL_EACH_IN (question, connection->questions, connection->n_questions) {
        if (*question == id) {
            *question = connection->questions[--connection->n_questions];
            return true;
        }
    }
    return false;
}

static void on_withdrawn(struct corral_session *session, struct corral_execution *execution,
                         uint32_t question)
{
    Corral__Withdrawn event = CORRAL__WITHDRAWN__INIT;

    /* The execution may have finished since, so it is found by who was asked. */
    (void)execution;
    event.question = question;
    CORRAL_LIST_EACH (link, &server_of(session)->connections)
        if (forget_question(connection_of(link), question))
            corral_reply(connection_of(link), 0, CORRAL_REPLY(WITHDRAWN, withdrawn, &event));
}

static void on_decided(struct corral_session *session, struct corral_execution *execution,
                       const Corral__Decision *decision)
{
    struct listener listener = listener_for(session, execution);
    struct corral_connection *connection = listener.connection;
    Corral__Decided event = CORRAL__DECIDED__INIT;

    corral_observe(server_of(session), listener.scope.session, execution,
                   CORRAL_OBSERVED(DECIDED, decided, (Corral__Decision *)decision));
    if (!connection || !listener.watches)
        return;
    if (corral_buffer_size(&connection->out.buffer) > CORRAL_DECISIONS_QUEUED_MAX) {
        connection->skipped_decisions++;
        return;
    }

    event.scope = &listener.scope;
    event.decision = (Corral__Decision *)decision;
    event.skipped = connection->skipped_decisions;
    connection->skipped_decisions = 0;
    corral_reply(connection, 0, CORRAL_REPLY(DECIDED, decided, &event));
}

static void on_done(struct corral_session *session, uint64_t tag, const Corral__FileOutcome *done,
                    int fd)
{
    Corral__FileOutcome outcome = *done;

    CORRAL_LIST_EACH (at, &server_of(session)->connections) {
        CORRAL_LIST_EACH (link, &connection_of(at)->promises) {
            struct corral_promise *promise = CORRAL_OWNER(link, struct corral_promise, link);

            if (promise->kind != CORRAL_PROMISE_FILE || promise->subject != session ||
                promise->mark != tag)
                continue;
            if (fd >= 0 && corral_connection_attach(connection_of(at), &fd) < 0) {
                outcome.failure = CORRAL__FILE_FAILURE__FILE_FAILURE_DELIVERY_FAILED;
                outcome.errnum = ETOOMANYREFS;
            }
            corral_promise_keep(connection_of(at), promise, CORRAL_REPLY(FILE, file, &outcome));
        }
    }
    corral_fd_close(&fd);
}

const struct corral_audience corral_server_audience = {on_asked, on_withdrawn, on_decided, on_done,
                                                       corral_recheck_on_done};

void corral_files_end_in(struct corral_session *session)
{
    struct corral_error why;

    corral_error_fill(&why, CORRAL_ERROR_STATE, ESHUTDOWN, "look at the file to see what was done",
                      "the sandbox ended before the outcome was known");
    CORRAL_LIST_EACH (link, &server_of(session)->connections)
        corral_promise_break_all(connection_of(link), CORRAL_PROMISE_FILE, session, &why);
}

void corral_files_refuse_all(struct corral_connection *connection)
{
    CORRAL_LIST_EACH (link, &connection->server->sessions) {
        struct corral_broker *broker =
            CORRAL_OWNER(link, struct corral_hosted, link)->session->brokerage.broker;

        CORRAL_EACH_IN (question, connection->questions, broker ? connection->n_questions : 0)
            corral_broker_answer(broker, *question, CORRAL__CONSENT__CONSENT_UNSPECIFIED);
    }
    connection->n_questions = 0;
}

struct corral_sandboxes corral_server_sandboxes(struct corral_server *server,
                                                struct corral_arena *arena)
{
    struct corral_sandboxes all = {0};

    CORRAL_LIST_EACH (link, &server->sessions) {
        struct corral_session *session = CORRAL_OWNER(link, struct corral_hosted, link)->session;

        if (session->state <= CORRAL_SESSION_READY)
            CORRAL_APPEND(arena, all.items, all.count, session);
    }
    CORRAL_LIST_EACH (at, &server->connections) {
        CORRAL_LIST_EACH (link, &connection_of(at)->tasks) {
            struct corral_session *session = CORRAL_OWNER(link, struct corral_task, link)->sandbox;

            if (session && session->state <= CORRAL_SESSION_READY)
                CORRAL_APPEND(arena, all.items, all.count, session);
        }
    }
    return all;
}

int corral_call_scope(struct corral_call *call, const Corral__Scope *scope,
                      struct corral_session **ret_session)
{
    struct corral_hosted *hosted = NULL;
    struct corral_session *session = NULL;

    if (scope && *scope->session && corral_hosted_find(call, scope->session, &hosted) < 0)
        return corral_error_code(&call->err);
    if (hosted) {
        session = hosted->session;
    } else if (scope && scope->execution) {
        const struct corral_task *task = corral_task_find(call->connection, scope->execution);

        if (!task)
            return CORRAL_FAIL(&call->err, NOT_FOUND, ENOENT,
                               "name it by the id of its prepare request",
                               "there is no unfinished execution %" PRIu32, scope->execution);
        session = task->sandbox ? task->sandbox : task->hosted->session;
    }

    if (session && session->state != CORRAL_SESSION_READY)
        return CORRAL_FAIL(&call->err, STATE, ESHUTDOWN,
                           "use a sandbox between its start and its end", "the sandbox is %s",
                           session->state == CORRAL_SESSION_STARTING ? "not ready yet" : "ending");
    *ret_session = session;
    return 0;
}

int corral_handle_answer(struct corral_call *call)
{
    const Corral__Answer *answer = call->request->answer;
    struct corral_sandboxes all = corral_server_sandboxes(call->server, &call->arena);
    bool open = false;

    if (!answer->consent)
        return CORRAL_FAIL(&call->err, USAGE, EINVAL, "set it to no, once or session",
                           "the answer has no consent");

    CORRAL_EACH_IN (question, call->connection->questions, call->connection->n_questions)
        if (*question == answer->question)
            CORRAL_EACH_IN (session, all.items, all.count)
                if ((*session)->brokerage.broker)
                    open |= corral_broker_answer((*session)->brokerage.broker, answer->question,
                                                 answer->consent);

    if (!open)
        return CORRAL_FAIL(&call->err, NOT_FOUND, ENOENT, "it may have been answered, or withdrawn",
                           "there is no open question %" PRIu32, answer->question);
    forget_question(call->connection, answer->question);
    return corral_call_reply(call, corral_reply_done());
}

int corral_call_expand(struct corral_call *call, const struct corral_plan *plan, char **path)
{
    *path = (char *)corral_plan_expand(plan, &call->arena, *path);
    if (**path != '/' || strlen(*path) >= PATH_MAX)
        return CORRAL_FAIL(&call->err, USAGE, EINVAL,
                           "start it with /, ~/ or ${workspace}/, and keep it under 4096 bytes",
                           "\"%.200s\" cannot be used as a path", *path);
    return 0;
}

/* Before anything is opened, so that nothing is created that could not be handed over. */
static int refuse_delivery(struct corral_call *call)
{
    Corral__FileOutcome outcome = CORRAL__FILE_OUTCOME__INIT;

    outcome.failure = CORRAL__FILE_FAILURE__FILE_FAILURE_UNSUPPORTED;
    outcome.errnum = ENOTSUP;
    return corral_call_reply(call, CORRAL_REPLY(FILE, file, &outcome));
}

int corral_handle_use_file(struct corral_call *call)
{
    Corral__FileRequest *request = call->request->use_file->request;
    struct corral_session *session;
    struct corral_broker *broker;
    int r = corral_call_scope(call, call->request->use_file->scope, &session);

    if (r < 0)
        return r;
    if (!session || !request)
        return CORRAL_FAIL(&call->err, USAGE, EINVAL,
                           "name a session or an execution, and an operation",
                           "a file is used under some sandbox's rules");
    if (request->operation_case == CORRAL__FILE_REQUEST__OPERATION_OPEN &&
        !corral_connection_passes_descriptors(call->connection))
        return refuse_delivery(call);

    uint64_t tag = ++session->brokerage.last_tag;
    if ((r = corral_call_expand(call, session->plan, &request->path)) < 0 ||
        (request->operation_case == CORRAL__FILE_REQUEST__OPERATION_RENAME &&
         (r = corral_call_expand(call, session->plan, &request->rename->destination)) < 0) ||
        (r = corral_session_broker(session, &broker, &call->err)) < 0 ||
        (r = corral_broker_request(broker, request, tag, &call->err)) < 0)
        return r;
    corral_call_defer(call, CORRAL_PROMISE_FILE, session)->mark = tag;
    return 0;
}

int corral_handle_secret_answers(struct corral_call *call)
{
    const Corral__Request *request = call->request;
    bool clear = request->body_case == CORRAL__REQUEST__BODY_CLEAR_SECRET_ANSWERS;
    char **paths = clear ? request->clear_secret_answers->paths : NULL;
    size_t n_paths = clear ? request->clear_secret_answers->n_paths : 0;
    Corral__SecretAnswers answers = CORRAL__SECRET_ANSWERS__INIT;
    struct corral_hosted *hosted;
    int r = corral_hosted_find(call,
                               clear ? request->clear_secret_answers->session
                                     : request->list_secret_answers->session,
                               &hosted);

    for (size_t i = 0; r >= 0 && i < n_paths; i++)
        r = corral_call_expand(call, hosted->session->plan, &paths[i]);
    if (r < 0)
        return r;
    if (hosted->session->brokerage.broker)
        answers = corral_broker_secret_answers(hosted->session->brokerage.broker, paths, n_paths,
                                               clear, &call->arena);
    return corral_arena_check(&call->arena, &call->err)
               ?: corral_call_reply(call, CORRAL_REPLY(SECRET_ANSWERS, secret_answers, &answers));
}
