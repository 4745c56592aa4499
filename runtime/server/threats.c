/*
 * A new list is built beside the one in force, and takes its place only when it is whole.
 */
#include "server/threats.h"

#include <inttypes.h>
#include <string.h>

#include "policy/host_name.h"
#include "server/job.h"
#include "server/recheck.h"

enum { NAMES_MAX = 1024 };

int corral_handle_set_strict_network(struct corral_call *call)
{
    call->server->supervisor.strict_network = call->request->set_strict_network->strict;
    corral_recheck_start(call->server, NULL);
    return corral_recheck_then_reply(call, NULL, corral_reply_done());
}

static Corral__Threats describe(const struct corral_threats *threats)
{
    Corral__Threats answer = CORRAL__THREATS__INIT;

    answer.count = threats ? corral_threats_count(threats) : 0;
    answer.skipped = threats ? corral_threats_skipped(threats) : 0;
    return answer;
}

/* Takes the list, which may be NULL. */
static void install(struct corral_connection *connection, struct corral_promise *promise,
                    struct corral_threats **threats)
{
    struct corral_supervisor *supervisor = &connection->server->supervisor;
    Corral__Threats answer = describe(*threats);

    corral_threats_free(&supervisor->threats);
    supervisor->threats = *threats;
    *threats = NULL;
    corral_recheck_start(connection->server, NULL);
    corral_recheck_then(connection, promise, NULL, CORRAL_REPLY(THREATS, threats, &answer));
}

int corral_handle_clear_threats(struct corral_call *call)
{
    install(call->connection, corral_call_defer(call, CORRAL_PROMISE_RECHECK, NULL),
            &(struct corral_threats *){NULL});
    return 0;
}

/* On the job's thread. */
static int read_files(struct corral_job *job)
{
    const Corral__LoadThreats *request = job->request->load_threats;

    if (!(job->threats = corral_threats_new()))
        return CORRAL_FAIL_MEMORY(job->undo.err);
    CORRAL_EACH_IN (path, request->paths, request->n_paths)
        if (corral_network_read_threats(job->threats, *path, job->undo.err) < 0)
            return corral_error_code(job->undo.err);
    return 0;
}

static void on_read(struct corral_job *job, struct corral_promise *promise)
{
    install(job->connection, promise, &job->threats);
}

static int load_files(struct corral_call *call)
{
    static const struct corral_job_kind kind = {read_files, .needs_host = true,
                                                .conclude = on_read};
    const Corral__LoadThreats *request = call->request->load_threats;

    if (request->text.len || request->offset || request->more)
        return CORRAL_FAIL(&call->err, USAGE, EINVAL, "give one or the other",
                           "the request has both paths and text");
    if (request->n_paths > CORRAL_POLICY_THREAT_LISTS_MAX)
        return CORRAL_FAIL(&call->err, LIMIT, E2BIG, "join some of the files",
                           "there are more than the limit of %d paths",
                           CORRAL_POLICY_THREAT_LISTS_MAX);
    CORRAL_EACH_IN (path, request->paths, request->n_paths)
        if (**path != '/')
            return CORRAL_FAIL(&call->err, USAGE, EINVAL, "give an absolute path",
                               "the threat list \"%.200s\" is relative", *path);
    return corral_job_start(call, &kind);
}

/* The offset keeps the pieces after one that failed from passing for a whole list. */
static int take_piece(struct corral_call *call)
{
    const Corral__LoadThreats *request = call->request->load_threats;
    struct corral_connection *connection = call->connection;
    int r = 0;

    if (request->offset == 0) {
        corral_threats_free(&connection->threats);
        connection->threats_size = 0;
        if (!request->text.len && !request->more)
            return CORRAL_FAIL(&call->err, USAGE, EINVAL,
                               "give paths or text, or use clear_threats",
                               "the request has no list");
        if (!(connection->threats = corral_threats_new()))
            return CORRAL_FAIL_MEMORY(&call->err);
    }
    if (!connection->threats || request->offset != connection->threats_size)
        return CORRAL_FAIL(&call->err, STATE, ESPIPE, "send the list again from the offset 0",
                           "no unfinished threat list has %" PRIu64 " bytes", request->offset);

    connection->threats_size += request->text.len;
    if (request->text.len)
        r = corral_threats_add(connection->threats, (const char *)request->text.data,
                               request->text.len, &call->err);
    return r < 0 || request->more ? r : corral_threats_add(connection->threats, "", 0, &call->err);
}

int corral_handle_load_threats(struct corral_call *call)
{
    struct corral_connection *connection = call->connection;
    Corral__Threats present = describe(call->server->supervisor.threats);

    if (call->request->load_threats->n_paths)
        return load_files(call);
    if (take_piece(call) < 0) {
        corral_threats_free(&connection->threats);
        return corral_error_code(&call->err);
    }
    if (call->request->load_threats->more)
        return corral_call_reply(call, CORRAL_REPLY(THREATS, threats, &present));
    install(connection, corral_call_defer(call, CORRAL_PROMISE_RECHECK, NULL),
            &connection->threats);
    return 0;
}

int corral_handle_get_threats(struct corral_call *call)
{
    const Corral__GetThreats *request = call->request->get_threats;
    const struct corral_threats *threats = call->server->supervisor.threats;
    Corral__Threats answer = describe(threats);
    struct corral_host_name name;

    if (request->n_names > NAMES_MAX)
        return CORRAL_FAIL(&call->err, LIMIT, E2BIG, "ask in several requests",
                           "there are more than the limit of %d names", NAMES_MAX);
    CORRAL_EACH_IN (text, request->names, request->n_names) {
        if (corral_host_name_parse(*text, strlen(*text), &name, &call->err) < 0)
            return corral_error_code(&call->err);
        CORRAL_APPEND(
            &call->arena, answer.listed, answer.n_listed,
            corral_arena_strdup(&call->arena, corral_threats_find(threats, name.text) ?: ""));
    }

    int r = corral_arena_check(&call->arena, &call->err);
    return r < 0 ? r : corral_call_reply(call, CORRAL_REPLY(THREATS, threats, &answer));
}
