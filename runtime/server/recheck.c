/*
 * A sandbox that ends in the middle of a recheck says so, so no promise outlasts its subject.
 */
#include "server/recheck.h"

#include "base/message.h"
#include "server/hosted.h"
#include "server/task.h"

static bool recheck(struct corral_session *session)
{
    corral_crossing_recheck(session);
    return false;
}

static bool is_rechecking(struct corral_session *session)
{
    return corral_crossing_is_rechecking(&session->crossing);
}

/* It takes no memory, so no sandbox can be missed. Returns whether `visit` was true of any. */
static bool each(struct corral_server *server, struct corral_session *only,
                 bool (*visit)(struct corral_session *))
{
    bool any = false;

    if (only)
        return visit(only);
    CORRAL_LIST_EACH (link, &server->sessions) {
        struct corral_session *session = CORRAL_OWNER(link, struct corral_hosted, link)->session;

        any |= session && visit(session);
    }
    CORRAL_LIST_EACH (at, &server->connections) {
        CORRAL_LIST_EACH (link, &CORRAL_OWNER(at, struct corral_connection, link)->tasks) {
            struct corral_session *session = CORRAL_OWNER(link, struct corral_task, link)->sandbox;

            any |= session && visit(session);
        }
    }
    return any;
}

void corral_recheck_start(struct corral_server *server, struct corral_session *session)
{
    each(server, session, recheck);
}

void corral_recheck_then(struct corral_connection *connection, struct corral_promise *promise,
                         struct corral_session *session, Corral__Reply reply)
{
    struct corral_error err;

    if (!each(connection->server, session, is_rechecking)) {
        corral_promise_keep(connection, promise, reply);
        return;
    }

    promise->kind = CORRAL_PROMISE_RECHECK;
    promise->subject = session;
    if (!(promise->reply = corral_message_copy(&promise->arena, &reply.base))) {
        (void)CORRAL_FAIL_MEMORY(&err);
        Corral__Error record = corral_error_record(&err);
        corral_promise_keep(connection, promise, CORRAL_REPLY(ERROR, error, &record));
    }
}

int corral_recheck_then_reply(struct corral_call *call, struct corral_session *session,
                              Corral__Reply reply)
{
    corral_recheck_then(call->connection, corral_call_defer(call, CORRAL_PROMISE_RECHECK, session),
                        session, reply);
    return 0;
}

void corral_recheck_on_done(struct corral_session *session)
{
    struct corral_server *server =
        CORRAL_OWNER(session->supervisor, struct corral_server, supervisor);

    if (is_rechecking(session))
        return;

    bool all = !each(server, NULL, is_rechecking);
    CORRAL_LIST_EACH (at, &server->connections) {
        struct corral_connection *connection = CORRAL_OWNER(at, struct corral_connection, link);

        CORRAL_LIST_EACH (link, &connection->promises) {
            struct corral_promise *promise = CORRAL_OWNER(link, struct corral_promise, link);

            if (promise->kind == CORRAL_PROMISE_RECHECK && (all || promise->subject == session))
                corral_promise_keep(connection, promise, *promise->reply);
        }
    }
}
