/*
 * `corral session exec`: hands the standard streams to the session's server, and passes signals on
 * until the result comes. If this process dies, the server ends the command.
 */
#include <signal.h>

#include "session/result.h"
#include "session/supervisor.h"
#include "tools/cli/asker.h"
#include "tools/cli/job.h"
#include "tools/cli/meter.h"
#include "tools/cli/order.h"
#include "tools/cli/report.h"
#include "tools/cli/session.h"

struct exec {
    struct corral_server_link link;
    struct corral_job job;
    struct corral_asker asker;
    struct corral_meter meter;
    const char *approver;
    const char *workspace; /* NULL unless an option needs it. */
    struct corral_watch replies;
    uint32_t execution;
    bool interrupted;
    int code; /* Negative once the link has failed. */
    const Corral__Result *result;
};

static void send_request(struct exec *exec, Corral__Request request)
{
    int r = corral_link_send(&exec->link, request, NULL);

    exec->code = CORRAL_MIN(exec->code, r);
}

static void abort_execution(struct exec *exec)
{
    Corral__Abort request = CORRAL__ABORT__INIT;

    request.execution = exec->execution;
    send_request(exec, CORRAL_REQUEST(ABORT, abort, &request));
}

static bool signal_target(struct corral_job *job, int number, bool group)
{
    struct exec *exec = CORRAL_OWNER(job, struct exec, job);
    Corral__Signal request = CORRAL__SIGNAL__INIT;

    request.execution = exec->execution;
    request.number = (uint32_t)number;
    request.group = group;
    /* The target may be running before we have heard so. If it is not, the server says that. */
    send_request(exec, CORRAL_REQUEST(SIGNAL, signal, &request));
    exec->interrupted |= number != SIGWINCH && number != SIGCONT && number != SIGTSTP;
    return true;
}

static void on_answered(struct corral_asker *asker, const Corral__Question *question,
                        Corral__Consent consent)
{
    Corral__Answer request = CORRAL__ANSWER__INIT;

    request.question = question->id;
    request.consent = consent;
    send_request(CORRAL_OWNER(asker, struct exec, asker), CORRAL_REQUEST(ANSWER, answer, &request));
}

static void on_reply(struct corral_watch *watch, uint32_t events)
{
    struct exec *exec = CORRAL_OWNER(watch, struct exec, replies);
    Corral__Reply *reply;

    (void)events;
    if ((exec->code = corral_link_receive(&exec->link, &reply)) < 0)
        return;

    if (reply->body_case == CORRAL__REPLY__BODY_PROGRESS) {
        corral_meter_show(&exec->meter, reply->progress->phase, reply->progress->files,
                          reply->progress->bytes);
        return;
    }

    corral_meter_clear(&exec->meter);
    if (reply->body_case == CORRAL__REPLY__BODY_ERROR && reply->id <= exec->execution) {
        exec->result = reply->refusal;
        exec->code = reply->refusal ? 0 : corral_error_adopt(&exec->link.cli->err, reply->error);
    } else if (reply->body_case == CORRAL__REPLY__BODY_ERROR && reply->error->errnum == EBUSY &&
               exec->interrupted) {
        /* The signal came before the target. One that comes after it needs nothing. */
        abort_execution(exec);
    } else if (reply->body_case == CORRAL__REPLY__BODY_ASKED) {
        if (!corral_asker_ask(&exec->asker, reply->asked->question))
            on_answered(&exec->asker, reply->asked->question, CORRAL__CONSENT__CONSENT_NO);
    } else if (reply->body_case == CORRAL__REPLY__BODY_WITHDRAWN) {
        corral_asker_withdraw(&exec->asker, reply->withdrawn->question);
    } else if (reply->body_case == CORRAL__REPLY__BODY_FINISHED) {
        exec->result = reply->finished->result;
    }
}

static int send_prepare(struct exec *exec)
{
    struct corral_cli *cli = exec->link.cli;
    struct corral_fds fds = {3, {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}};
    Corral__Prepare request = CORRAL__PREPARE__INIT;
    Corral__Context context = CORRAL__CONTEXT__INIT;
    Corral__Command command = CORRAL__COMMAND__INIT;
    pid_t front = tcgetpgrp(STDIN_FILENO);
    int r = corral_order_describe(cli, 1, exec->workspace, &command);

    command.stdin_route = command.stdout_route = command.stderr_route =
        CORRAL__ROUTE__ROUTE_DESCRIPTOR;

    /* Job control does not hold the server back, so it would take the shell's keys. */
    if (front >= 0 && front != getpgrp()) {
        command.stdin_route = CORRAL__ROUTE__ROUTE_NULL;
        fds = (struct corral_fds){2, {STDOUT_FILENO, STDERR_FILENO}};
    }

    context.cwd = (char *)(cli->cwd ?: "/");
    request.session = cli->operands[0];
    request.context = &context;
    request.command = &command;
    request.read_only = corral_cli_option(cli, CORRAL_OPTION_READ_ONLY) != NULL;
    request.commit = true;
    return r < 0 ? r
                 : corral_link_send(&exec->link, CORRAL_REQUEST(PREPARE, prepare, &request), &fds);
}

static int execute(struct exec *exec, struct corral_loop *loop)
{
    static const struct corral_job_target target = {.signal = signal_target};
    struct corral_error *err = &exec->link.cli->err;
    int r;

    if ((r = corral_job_open(&exec->job, loop, &target, err)) < 0 || (r = send_prepare(exec)) < 0)
        return r;
    exec->execution = (uint32_t)r;

    /* The server relays standard input, so on a terminal it would pass the answer to the target. */
    corral_asker_open(&exec->asker, loop, &exec->job.console, exec->approver, on_answered);
    exec->asker.may_prompt = !isatty(STDIN_FILENO);

    exec->replies = corral_watch_make(loop, exec->link.fd, on_reply);
    if ((r = corral_watch_for(&exec->replies, EPOLLIN)) < 0)
        return CORRAL_FAIL_SYSTEM(err, -r, "cannot watch the session");
    while (r == 0 && exec->code == 0 && !exec->result)
        r = corral_loop_turn(loop, err);
    corral_meter_clear(&exec->meter);
    return r < 0 ? r : exec->code;
}

int corral_cli_session_exec(struct corral_cli *cli)
{
    struct exec exec = {.link = {.cli = cli, .fd = -1, .watch_progress = isatty(STDERR_FILENO)}};
    struct corral_supervisor process;
    struct corral_report report;
    struct corral_result refusal;

    int r = corral_supervisor_init(&process, &cli->err);
    if (r == 0)
        r = corral_cli_session_connect(&exec.link, cli->operands[0]);
    if (r == 0 && (corral_cli_option(cli, CORRAL_OPTION_REPORT) ||
                   corral_cli_option(cli, CORRAL_OPTION_EXCLUDE)))
        r = corral_order_workspace(&exec.link, cli->operands[0], &exec.workspace);
    if (r == 0)
        r = corral_order_approver(&exec.link, cli->operands[0], &exec.approver);

    int status = corral_report_open(cli, CORRAL_OPTION_REPORT, NULL, exec.workspace, &report);
    if (status == 0) {
        if (r == 0)
            r = execute(&exec, &process.loop);
        if (r < 0 || !exec.result) {
            corral_result_init_refused(&refusal, NULL, &cli->err);
            exec.result = &refusal.record;
        }
        status = corral_report_finish(cli, &report, exec.result);
    }

    corral_asker_close(&exec.asker);
    corral_job_close(&exec.job);
    corral_link_close(&exec.link);
    corral_supervisor_close(&process);
    if (exec.result && exec.result->signal == SIGINT)
        corral_job_pass_interrupt_on(&exec.job);
    return status;
}
