/*
 * Turns the input into well-formed requests in any order, on real sandboxes, and checks that:
 *   - every request is answered exactly once, with its own kind of reply or with an error;
 *   - an execution goes Prepared, Started, Output, Finished, and starts only after a commit;
 *   - every Prepared gets one Finished, and every session one SessionClosed;
 *   - no transaction is left open that the host has not heard of;
 *   - nothing is kept after a shutdown or a disconnection.
 *
 * A step is three bytes: what to do, to whom, and how. The input never becomes a path or a command.
 * The workspace and the state folder are in a scratch folder.
 */
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/frame.h"
#include "base/text.h"
#include "host.h"
#include "launch/state.h"
#include "workspace/undo.h"

#define REPLY(name) CORRAL__REPLY__BODY_##name
#define FLAG(bit) (bool)(how & CORRAL_BIT(bit))
#define SEND(CASE, member, answer)                                                              \
    send_request((Corral__Request){PROTOBUF_C_MESSAGE_INIT(&corral__request__descriptor),       \
                                   .body_case = CORRAL__REQUEST__BODY_##CASE, .member = &body}, \
                 REPLY(answer))

enum { STEP_SIZE = 3, STEPS_MAX = 32, IDS_MAX = STEPS_MAX + 3, FOLDERS_OPEN_MAX = 8 };

enum stage { UNKNOWN, PREPARED, STARTED, FINISHED };

static struct host host;
static char scratch[] = "/tmp/corral-fuzz-XXXXXX", workspace[64];
static char *const session_names[] = {"a", "b"};

static struct model {
    struct request {
        Corral__Reply__BodyCase expected;
        bool answered, committed, prompt; /* A prompt one is answered without more from the host. */
        bool begins;
        enum stage stage;
        char digest[80];
    } requests[IDS_MAX];
    uint32_t last_id, executions[STEPS_MAX];
    size_t n_executions;
    bool open[CORRAL_COUNT(session_names)];
    char transaction[80]; /* The latest that the host has heard of. */
} model;

static struct request *request_of(uint32_t id)
{
    REQUIRE(id > 0 && id <= model.last_id);
    return &model.requests[id];
}

static void note_session(const char *name, bool open)
{
    REQUIRE(model.open[*name - 'a'] != open);
    model.open[*name - 'a'] = open;
}

static void hear_event(const Corral__Reply *reply)
{
    struct request *request;

    if (reply->body_case == REPLY(STARTED)) {
        request = request_of(reply->started->execution);
        REQUIRE(request->stage == PREPARED && request->committed);
        request->stage = STARTED;
    } else if (reply->body_case == REPLY(OUTPUT)) {
        REQUIRE(request_of(reply->output->execution)->stage == STARTED);
    } else if (reply->body_case == REPLY(FINISHED)) {
        request = request_of(reply->finished->execution);
        REQUIRE(request->stage == PREPARED || request->stage == STARTED);
        REQUIRE(reply->finished->result->outcome);
        REQUIRE(request->stage == STARTED || !reply->finished->result->output_truncated);
        request->stage = FINISHED;
    } else {
        REQUIRE(reply->body_case == REPLY(SESSION_CLOSED));
        note_session(reply->session_closed->session, false);
    }
}

static void hear(const Corral__Reply *reply)
{
    if (reply->id == 0) {
        hear_event(reply);
        return;
    }

    struct request *request = request_of(reply->id);
    REQUIRE(!request->answered);
    REQUIRE(reply->body_case == request->expected || reply->body_case == REPLY(ERROR));
    request->answered = true;

    if (reply->body_case == REPLY(SESSION))
        note_session(reply->session->id, true);
    if (request->begins && reply->body_case == REPLY(TRANSACTION))
        snprintf(model.transaction, sizeof(model.transaction), "%s", reply->transaction->id);
    if (reply->body_case == REPLY(PREPARED)) {
        request->stage = PREPARED;
        snprintf(request->digest, sizeof(request->digest), "%s", reply->prepared->policy_digest);
    }
}

static void send_request(Corral__Request message, Corral__Reply__BodyCase expected)
{
    struct corral_buffer frame = {0};

    if (expected) {
        message.id = ++model.last_id;
        request_of(message.id)->expected = expected;
        request_of(message.id)->prompt = expected != REPLY(RESULT);
    }
    REQUIRE(corral_frame_put(&frame, &message.base));
    host_send(&host, frame.data, frame.end, NULL);
    corral_buffer_free(&frame);
}

/* Counts back from the latest. */
static uint32_t execution_for(uint8_t whom)
{
    size_t count = model.n_executions;

    return count ? model.executions[count - 1 - whom % count] : 0;
}

static void prepare(uint8_t whom, uint8_t how)
{
    static char *const programs[] = {"true", "cat", "cat", "corral-no-such-program"};
    char *program = programs[whom >> 2 & 3];
    Corral__Policy policy = CORRAL__POLICY__INIT;
    Corral__Command command = CORRAL__COMMAND__INIT;
    Corral__Prepare body = CORRAL__PREPARE__INIT;

    command.argv = &(ProtobufCBinaryData){strlen(program), (uint8_t *)program};
    command.n_argv = 1;
    command.stdin_route = FLAG(0) ? CORRAL__ROUTE__ROUTE_MESSAGES : CORRAL__ROUTE__ROUTE_NULL;
    command.timeout_ms = FLAG(1);
    command.max_output_bytes = FLAG(2);
    command.changes = FLAG(6) && !FLAG(7);
    command.txn = FLAG(6) && FLAG(7) ? whom >> 4 & 3 : 0;
    body.command = &command;
    body.commit = FLAG(3);
    body.gate_timeout_ms = FLAG(4);
    if (whom & 2) {
        body.session = session_names[whom & 1];
        body.read_only = FLAG(5);
    } else {
        policy.keep_ready = FLAG(5);
        body.policy = &policy;
    }
    model.executions[model.n_executions++] = model.last_id + 1;
    model.requests[model.last_id + 1].committed = body.commit;
    SEND(PREPARE, prepare, PREPARED);
}

static void commit(uint8_t whom, uint8_t how)
{
    Corral__Commit body = CORRAL__COMMIT__INIT;

    body.execution = execution_for(whom);
    if (!FLAG(0)) {
        body.policy_digest = model.requests[body.execution].digest;
        model.requests[body.execution].committed = true;
    }
    SEND(COMMIT, commit, DONE);
}

static void abort_execution(uint8_t whom, uint8_t how)
{
    Corral__Abort body = CORRAL__ABORT__INIT;

    (void)how;
    body.execution = execution_for(whom);
    SEND(ABORT, abort, DONE);
}

static void write_input(uint8_t whom, uint8_t how)
{
    static uint8_t zeros[100 << 10];
    Corral__WriteInput body = CORRAL__WRITE_INPUT__INIT;

    body.execution = execution_for(whom);
    body.data = (ProtobufCBinaryData){FLAG(1) ? sizeof(zeros) : how >> 2, zeros};
    body.close = FLAG(0);
    SEND(WRITE_INPUT, write_input, DONE);
    request_of(model.last_id)->prompt = false;
}

static void send_signal(uint8_t whom, uint8_t how)
{
    static const uint32_t numbers[] = {SIGTERM, SIGKILL, SIGSTOP, SIGCONT, 0};
    Corral__Signal body = CORRAL__SIGNAL__INIT;

    body.execution = execution_for(whom);
    body.number = numbers[(how >> 1) % CORRAL_COUNT(numbers)];
    body.group = FLAG(0);
    SEND(SIGNAL, signal, DONE);
}

static void wait_for_result(uint8_t whom, uint8_t how)
{
    Corral__Wait body = CORRAL__WAIT__INIT;

    (void)how;
    body.execution = execution_for(whom);
    SEND(WAIT, wait, RESULT);
}

static void acknowledge(uint8_t whom, uint8_t how)
{
    Corral__Acknowledge body = CORRAL__ACKNOWLEDGE__INIT;

    body.execution = execution_for(whom);
    body.stream = how % 3;
    body.bytes = FLAG(7) ? UINT32_MAX : how;
    SEND(ACKNOWLEDGE, acknowledge, _NOT_SET);
}

static void cancel(uint8_t whom, uint8_t how)
{
    Corral__Cancel body = CORRAL__CANCEL__INIT;

    (void)how;
    body.request = model.last_id - whom % model.last_id;
    SEND(CANCEL, cancel, DONE);
}

static void open_session(uint8_t whom, uint8_t how)
{
    Corral__OpenSession body = CORRAL__OPEN_SESSION__INIT;

    body.id = session_names[whom & 1];
    body.idle_timeout_ms = FLAG(0);
    SEND(OPEN_SESSION, open_session, SESSION);
}

static void close_session(uint8_t whom, uint8_t how)
{
    Corral__CloseSession body = CORRAL__CLOSE_SESSION__INIT;

    (void)how;
    body.session = session_names[whom & 1];
    SEND(CLOSE_SESSION, close_session, DONE);
}

static void get_status(uint8_t whom, uint8_t how)
{
    Corral__GetStatus body = CORRAL__GET_STATUS__INIT;

    (void)whom, (void)how;
    SEND(GET_STATUS, get_status, STATUS);
}

static void begin(uint8_t whom, uint8_t how)
{
    Corral__BeginTransaction body = CORRAL__BEGIN_TRANSACTION__INIT;

    (void)whom;
    body.detached = FLAG(0);
    model.requests[model.last_id + 1].begins = true;
    SEND(BEGIN_TRANSACTION, begin_transaction, TRANSACTION);
}

static void take_step(uint8_t whom, uint8_t how)
{
    Corral__TransactionStep body = CORRAL__TRANSACTION_STEP__INIT;

    body.id = model.transaction;
    body.force = FLAG(0);
    body.discard = FLAG(1);
    if (whom & 1)
        SEND(ACCEPT_TRANSACTION, accept_transaction, TRANSACTION);
    else
        SEND(ROLLBACK_TRANSACTION, rollback_transaction, TRANSACTION);
}

static void get_diff(uint8_t whom, uint8_t how)
{
    Corral__GetDiff body = CORRAL__GET_DIFF__INIT;

    body.id = model.transaction;
    body.patch = FLAG(0);
    body.skip = whom;
    SEND(GET_DIFF, get_diff, DIFF);
}

static bool is_due(const struct request *request)
{
    return request->prompt && !request->answered;
}

static void catch_up(uint8_t whom, uint8_t how)
{
    (void)whom, (void)how;
    CORRAL_EACH (request, model.requests)
        while (is_due(request))
            host_turn(&host);
}

static void greet(void)
{
    Corral__Hello body = CORRAL__HELLO__INIT;

    body.version = CORRAL_PROTOCOL_VERSION;
    SEND(HELLO, hello, WELCOME);
}

static void shut_down(void)
{
    Corral__Shutdown body = CORRAL__SHUTDOWN__INIT;

    SEND(SHUTDOWN, shutdown, DONE);
    while (host.socket.fd >= 0)
        host_turn(&host);

    CORRAL_EACH_IN (request, model.requests + 1, model.last_id)
        REQUIRE(request->answered && (request->stage == UNKNOWN || request->stage == FINISHED));
    CORRAL_EACH (is_open, model.open)
        REQUIRE(!*is_open);
}

static int remove_name(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_tree(const char *path)
{
    REQUIRE(nftw(path, remove_name, FOLDERS_OPEN_MAX, FTW_DEPTH | FTW_PHYS) == 0 ||
            errno == ENOENT);
}

/* Leaves the next input an empty store. */
static void clear_store(void)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    struct corral_progress progress = {.phase = NULL};
    struct corral_error err;
    struct corral_undo undo = {corral_state_path(&arena, host.server.ambient.env),
                               &host.server.supervisor.self, &arena, &progress, &err};
    Corral__TransactionStep step = CORRAL__TRANSACTION_STEP__INIT;
    Corral__TransactionList *list;

    REQUIRE(corral_undo_list(&undo, &(Corral__Selection)CORRAL__SELECTION__INIT, &list) == 0);
    CORRAL_EACH_IN (each, list->transactions, list->n_transactions) {
        if ((*each)->state != CORRAL__TRANSACTION_STATE__TRANSACTION_STATE_OPEN)
            continue;
        REQUIRE(corral_text_is((*each)->id, model.transaction));
        step.id = model.transaction;
        REQUIRE(corral_undo_accept(&undo, &step, each) == 0);
    }
    remove_tree(undo.state);
}

static void remove_scratch(void)
{
    remove_tree(scratch);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    REQUIRE(mkdtemp(scratch) && atexit(remove_scratch) == 0);
    snprintf(workspace, sizeof(workspace), "%s/workspace", scratch);
    REQUIRE(mkdir(workspace, 0700) == 0 && setenv("XDG_STATE_HOME", scratch, 1) == 0);
    host_init(&host, workspace, hear);

    /* Small, so that a short input can reach each of them. */
    host.server.quotas.executions = host.server.quotas.results = 3;
    host.server.quotas.requests = 8;
    host.server.quotas.workers = 2;
    host.server.quotas.output_window_bytes = 4096;
    host.server.quotas.input_bytes = 150 << 10;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const steps[])(uint8_t, uint8_t) = {
        catch_up,      prepare,         commit,      abort_execution, write_input,
        send_signal,   wait_for_result, acknowledge, cancel,          open_session,
        close_session, get_status,      begin,       take_step,       get_diff,
    };

    model = (struct model){0};
    host_connect(&host);
    greet();
    for (size_t i = 0; i < CORRAL_MIN(size / STEP_SIZE, STEPS_MAX); i++) {
        const uint8_t *step = data + i * STEP_SIZE;

        steps[step[0] % CORRAL_COUNT(steps)](step[1], step[2]);
    }

    /* With a byte left over, the host just goes. A full quota would refuse the shutdown. */
    host.server.quotas.requests++;
    if (size % STEP_SIZE != 1)
        shut_down();
    host.server.quotas.requests--;
    host_leave(&host);
    clear_store();
    return 0;
}
