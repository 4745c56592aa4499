/*
 * Signals are held back only during the call, so printing its answer can be interrupted as usual.
 */
#include "tools/cli/errand.h"

#include <signal.h>

#include "launch/state.h"
#include "session/supervisor.h"

static void perform(struct corral_worker *worker)
{
    struct corral_errand *errand = CORRAL_OWNER(worker, struct corral_errand, worker);

    errand->code = errand->call(&errand->undo, errand->request, errand->ret_answer);
}

static void on_done(struct corral_worker *worker)
{
    corral_meter_clear(&CORRAL_OWNER(worker, struct corral_errand, worker)->meter);
}

static void on_progressed(struct corral_worker *worker)
{
    const struct corral_progress *progress = &worker->progress;

    corral_meter_show(&CORRAL_OWNER(worker, struct corral_errand, worker)->meter, progress->phase,
                      progress->files, progress->bytes);
}

static bool has_no_target(struct corral_job *job, int number, bool group)
{
    (void)job, (void)number, (void)group;
    return false;
}

static void on_interrupted(struct corral_job *job, int number)
{
    struct corral_errand *errand = CORRAL_OWNER(job, struct corral_errand, job);
    sigset_t one;

    errand->interrupted = true;
    errand->worker.progress.cancelled = true;
    sigemptyset(&one);
    sigaddset(&one, number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
}

static int wait_for_call(struct corral_errand *errand, struct corral_loop *loop)
{
    static const struct corral_job_target target = {has_no_target, NULL, on_interrupted};
    static const struct corral_work work = {perform, on_done, on_progressed};
    struct corral_error err; /* The command's own is the thread's for now. */

    int r = corral_job_open(&errand->job, loop, &target, &err);
    if (r == 0)
        r = corral_worker_start(&errand->worker, loop, &work, &err);
    while (r == 0 && errand->worker.work)
        r = corral_loop_turn(loop, &err);

    corral_worker_stop(&errand->worker);
    corral_job_close(&errand->job);
    if (r < 0)
        errand->cli->err = err;
    return r < 0 ? r : errand->code;
}

int corral_errand_run(struct corral_errand *errand, corral_call *call, const void *request,
                      void *ret_answer)
{
    struct corral_cli *cli = errand->cli;
    struct corral_supervisor process;
    sigset_t before;
    int r;

    errand->call = call;
    errand->request = request;
    errand->ret_answer = ret_answer;
    errand->undo = (struct corral_undo){
        .censor = errand->undo.censor,
        .state = corral_state_path(&cli->arena, (const char *const *)environ),
        .self = &errand->self,
        .arena = errand->arena ?: &cli->arena,
        .progress = &errand->worker.progress,
        .err = &cli->err,
    };

    sigprocmask(SIG_BLOCK, NULL, &before);
    if ((r = corral_supervisor_init(&process, &cli->err)) == 0 &&
        (r = corral_arena_check(&cli->arena, &cli->err)) == 0 &&
        (r = corral_self_init(&errand->self, &cli->err)) == 0)
        r = wait_for_call(errand, &process.loop);
    corral_supervisor_close(&process);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return r;
}

int corral_errand_check(const struct corral_errand *errand)
{
    if (errand->interrupted)
        return CORRAL_FAIL(&errand->cli->err, CANCELLED, EINTR, NULL, "interrupted by a signal");
    return 0;
}
