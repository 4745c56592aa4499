/*
 * Tests sessions and executions on the real kernel. Each target is a shell script between two
 * pipes: an echo proves that a process lives, and end of file that none is left to write.
 */
#include "session/session.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>

#include "session/execution.h"
#include "support.h"

#define OUTCOME(name) CORRAL__OUTCOME__OUTCOME_##name

/* Leaves a `cat` behind, in a session of its own, and goes on once that is running. */
#define DETACH_CAT "exec 3<&0 4>&1; : $(setsid -f sh -c 'exec cat <&3 >&4'); "

enum { NEVER_US = 10 * TIMEOUT_S * 1000000 };

struct job {
    struct corral_execution *execution;
    int input_fd, output_fd;
};

struct options {
    bool sole;
    uint64_t timeout_us, gate_timeout_us;
    const char *cwd;
};

static const bool both[] = {true, false};

static struct corral_supervisor supervisor;
static struct corral_session *session;
static struct corral_arena arena;
static struct corral_error err;
static const char *root;

static void set_up(void)
{
    root = scratch_enter();
    cr_assert(mkdir("work", 0755) == 0 && mkdir("home", 0755) == 0);
    ASSERT_OK(corral_supervisor_init(&supervisor, &err));
    supervisor.no_audit = true;
}

static void tear_down(void)
{
    corral_session_free(&session);
    scratch_remove();
}

TestSuite(session, .init = set_up, .fini = tear_down, .timeout = TIMEOUT_S);

static int try_plan(const char *json, struct corral_plan **ret_plan)
{
    const char *env[] = {"PATH=/usr/bin:/bin", corral_arena_printf(&arena, "HOME=%s/home", root),
                         NULL};
    struct corral_ambient ambient = {
        .env = env, .cwd = corral_arena_printf(&arena, "%s/work", root), .launching = true};
    Corral__Policy *policy;

    ASSERT_OK(corral_policy_from_json(&arena, json, strlen(json), &policy, &err));
    return corral_plan_make(policy, &ambient, ret_plan, &err);
}

static struct corral_plan *make_plan(const char *json)
{
    struct corral_plan *plan = NULL;

    ASSERT_OK(try_plan(json, &plan));
    return plan;
}

static void open_session(struct corral_plan *plan)
{
    static const struct corral_session_events events;

    corral_session_free(&session);
    ASSERT_OK(corral_session_open(&supervisor, &plan, &events, NULL, &session, &err));
}

static void await(const struct job *job, enum corral_execution_state state)
{
    while (job->execution->state < state)
        ASSERT_OK(corral_loop_turn(&supervisor.loop, &err));
}

static struct job prepare(const char *script, struct options options)
{
    static const struct corral_execution_events events;
    int in[2], out[2];

    cr_assert(pipe2(in, O_CLOEXEC) == 0 && pipe2(out, O_CLOEXEC) == 0);

    struct job job = {.input_fd = in[1], .output_fd = out[0]};
    struct corral_command command = {
        .argv = (char *[]){"sh", "-c", (char *)script},
        .argc = 3,
        .cwd = options.cwd ? options.cwd : session->plan->workspace,
        .timeout_us = options.timeout_us,
        .gate_timeout_us = options.gate_timeout_us ? options.gate_timeout_us : NEVER_US,
        .stream_fds = {in[0], out[1], out[1]},
    };

    ASSERT_OK(corral_execution_start(session, &command, options.sole, &events, NULL, &job.execution,
                                     &err));
    close(in[0]);
    close(out[1]);
    return job;
}

static void await_gate(const struct job *job)
{
    await(job, CORRAL_EXECUTION_HELD);
    cr_assert_eq(job->execution->state, CORRAL_EXECUTION_HELD, "%s",
                 job->execution->result.error.message);
}

static struct job run(const char *script, struct options options)
{
    struct job job = prepare(script, options);

    await_gate(&job);
    ASSERT_OK(corral_execution_commit(job.execution, &err));
    await(&job, CORRAL_EXECUTION_RUNNING);
    return job;
}

/* Waits for the result, checks it, and frees the execution. */
static void expect_result(struct job *job, Corral__Outcome outcome, int exit_code, int errnum)
{
    const struct corral_result *result = &job->execution->result;

    await(job, CORRAL_EXECUTION_FINISHED);
    cr_expect(result->record.outcome == outcome && result->record.exit_code == exit_code &&
                  result->error.errnum == errnum,
              "outcome %d, exit code %d, errno %d: %s", result->record.outcome,
              result->record.exit_code, result->error.errnum, result->error.message);
    if (job->execution->sole)
        cr_expect_eq(session->state, CORRAL_SESSION_CLOSED);
    corral_execution_free(&job->execution);
}

static void expect_alive(const struct job *job)
{
    cr_assert_eq(corral_fd_write_all(job->input_fd, BYTES("ping")), 0);
    expect_next(job->output_fd, "ping");
}

static void expect_commit_refused(const struct job *job)
{
    expect_refusal(corral_execution_commit(job->execution, &err), &err, EALREADY,
                   "the command is not waiting at the gate");
}

static void expect_never_ran(struct job *job, int errnum)
{
    expect_commit_refused(job);
    expect_result(job, OUTCOME(REFUSED), CORRAL_EXIT_FAILED, errnum);
    expect_rest(job->output_fd, "");
}

static struct job hold_in_new_session(bool sole)
{
    open_session(make_plan("{}"));

    struct job job = prepare("echo ran", (struct options){.sole = sole});
    expect_commit_refused(&job);
    await_gate(&job);
    return job;
}

/* The control for the refusals below: without it, a gate that never opens would pass them. */
Test(session, control_commit_runs_target)
{
    CORRAL_EACH (sole, both) {
        struct job job = hold_in_new_session(*sole);

        ASSERT_OK(corral_execution_commit(job.execution, &err));
        expect_commit_refused(&job);
        expect_result(&job, OUTCOME(EXITED), 0, 0);
        expect_rest(job.output_fd, "ran\n");
    }
}

Test(session, target_never_runs_after_abort)
{
    struct corral_error why = {.kind = CORRAL_ERROR_CANCELLED, .errnum = EINTR};

    CORRAL_EACH (sole, both) {
        struct job job = hold_in_new_session(*sole);

        corral_execution_end(job.execution, &why);
        expect_never_ran(&job, EINTR);

        open_session(make_plan("{}"));
        job = prepare("echo ran", (struct options){.sole = *sole});
        corral_execution_end(job.execution, &why);
        expect_never_ran(&job, EINTR);
    }
}

Test(session, target_never_runs_after_gate_timeout)
{
    CORRAL_EACH (sole, both) {
        open_session(make_plan("{}"));
        struct job job = prepare("echo ran", (struct options){*sole, .gate_timeout_us = 1000});

        await(&job, CORRAL_EXECUTION_FINISHED);
        expect_never_ran(&job, ETIMEDOUT);
    }
}

Test(session, target_never_runs_after_free)
{
    CORRAL_EACH (sole, both) {
        struct job job = hold_in_new_session(*sole);

        corral_execution_free(&job.execution);
        expect_rest(job.output_fd, "");
    }
}

Test(session, target_never_runs_after_close)
{
    CORRAL_EACH (sole, both) {
        struct job job = hold_in_new_session(*sole);

        corral_session_close(session, NULL);
        expect_never_ran(&job, ECANCELED);
    }
}

Test(session, target_never_runs_after_end_of_file)
{
    CORRAL_EACH (sole, both) {
        struct job job = hold_in_new_session(*sole);

        /* This is what the kernel does to the gate when a supervisor dies. */
        corral_fd_close(&job.execution->gate.supervisor_fd);
        corral_fd_close(&job.execution->gate.child_fd);
        expect_result(&job, OUTCOME(REFUSED), CORRAL_EXIT_FAILED, ECANCELED);
        expect_rest(job.output_fd, "");
    }
}

Test(session, early_failure_is_not_taken_for_a_broken_sandbox)
{
    CORRAL_EACH (sole, both) {
        open_session(make_plan("{}"));
        struct job job = prepare("echo ran", (struct options){*sole, .cwd = "/gone"});

        /* The reaper gives up before the supervisor has taken any evidence. */
        cr_assert_eq(poll(&(struct pollfd){job.execution->channel.fd, POLLIN}, 1, -1), 1);
        expect_never_ran(&job, ENOENT);
    }
}

Test(session, executions_overlap_and_share_files)
{
    open_session(make_plan("{}"));
    struct job first = run("cat; cat /tmp/note; exit 3", (struct options){0});
    struct job second = run("echo shared >/tmp/note; exit 127", (struct options){0});

    expect_result(&second, OUTCOME(EXITED), 127, 0);
    expect_alive(&first);
    close(first.input_fd);
    expect_result(&first, OUTCOME(EXITED), 3, 0);
    expect_rest(first.output_fd, "shared\n");
    cr_expect_eq(session->state, CORRAL_SESSION_READY);
}

Test(session, background_child_lives_until_the_session_ends)
{
    CORRAL_EACH (sole, both) {
        open_session(make_plan("{}"));
        struct job job = run(DETACH_CAT, (struct options){.sole = *sole});

        expect_result(&job, OUTCOME(EXITED), 0, 0);
        if (!*sole) {
            struct job later = run("true", (struct options){0});

            expect_result(&later, OUTCOME(EXITED), 0, 0);
            expect_alive(&job);
            corral_session_close(session, NULL);
        }
        expect_rest(job.output_fd, "");
    }
}

/* However an execution is cut short, its own processes all die and its neighbours' live. */
static void expect_contained(const char *script, uint64_t timeout_us, void (*cut)(struct job *))
{
    open_session(make_plan("{}"));
    struct job running = run("cat", (struct options){0});
    struct job finished = run(DETACH_CAT, (struct options){0});

    expect_result(&finished, OUTCOME(EXITED), 0, 0);

    struct job victim = run(script, (struct options){.timeout_us = timeout_us});
    cut(&victim);
    expect_rest(victim.output_fd, "");

    expect_alive(&finished);
    expect_alive(&running);
    close(running.input_fd);
    expect_result(&running, OUTCOME(EXITED), 0, 0);
    cr_expect_eq(session->state, CORRAL_SESSION_READY);
}

static void time_out(struct job *job)
{
    expect_result(job, OUTCOME(TIMED_OUT), CORRAL_EXIT_TIMED_OUT, ETIMEDOUT);
}

static void end(struct job *job)
{
    expect_next(job->output_fd, "up\n");
    corral_execution_end(job->execution, NULL);
    expect_result(job, OUTCOME(SIGNALED), CORRAL_EXIT_SIGNALED + SIGKILL, 0);
}

static void abandon(struct job *job)
{
    expect_next(job->output_fd, "up\n");
    corral_execution_free(&job->execution);
}

static void lose_reaper(struct job *job)
{
    expect_result(job, OUTCOME(SIGNALED), CORRAL_EXIT_SIGNALED + SIGKILL, ESRCH);
}

Test(session, timeout_ends_only_its_own_processes)
{
    expect_contained(DETACH_CAT "cat", 200000, time_out);
}

Test(session, end_and_free_kill_only_their_own_processes)
{
    expect_contained(DETACH_CAT "echo up; cat", 0, end);
    expect_contained(DETACH_CAT "echo up; cat", 0, abandon);
}

Test(session, killing_or_stopping_the_reaper_ends_the_execution)
{
    expect_contained(DETACH_CAT "kill -KILL $PPID; cat", 0, lose_reaper);
    expect_contained(DETACH_CAT "kill -STOP $PPID; cat", 0, lose_reaper);
}

Test(session, sole_target_cannot_signal_its_reaper)
{
    open_session(make_plan("{}"));
    struct job job =
        run("kill -STOP $PPID; kill -KILL $PPID; exit 3", (struct options){.sole = true});

    expect_result(&job, OUTCOME(EXITED), 3, 0);
}

Test(session, signal_reaches_the_target)
{
    CORRAL_EACH (sole, both) {
        open_session(make_plan("{}"));
        struct job job = run("exec cat", (struct options){.sole = *sole});

        expect_alive(&job);
        corral_execution_signal(job.execution, SIGTERM, false);
        expect_result(&job, OUTCOME(SIGNALED), CORRAL_EXIT_SIGNALED + SIGTERM, 0);
    }
}

/* The link leads to the very folder that was planned, so only the link itself can be the cause. */
Test(session, path_swapped_for_a_link_is_refused)
{
    static const char policy[] =
        "{\"files\": [{\"path\": \"${workspace}/../opt/sdk\", \"action\": \"allow\"},"
        "             {\"path\": \"${workspace}/secret\", \"action\": \"deny\"}]}";
    /* What is swapped, and the mount that is then refused. */
    static const char *const cases[][2] = {
        {"work", "work"},           {"opt", "opt/sdk"},
        {"opt/sdk", "opt/sdk"},     {"work/secret", "work/secret"},
        {"work/.git", "work/.git"},
    };
    const char *moved = corral_arena_printf(&arena, "%s/moved", root);

    CORRAL_EACH (c, cases)
        cr_assert(mkdir((*c)[0], 0755) == 0 || errno == EEXIST);

    CORRAL_EACH (c, cases) {
        open_session(make_plan(policy));
        struct job job = run("true", (struct options){.sole = true});
        expect_result(&job, OUTCOME(EXITED), 0, 0);

        struct corral_plan *plan = make_plan(policy);
        cr_assert(rename((*c)[0], moved) == 0 && symlink(moved, (*c)[0]) == 0);
        open_session(plan);
        job = prepare("echo ran", (struct options){.sole = true});
        await(&job, CORRAL_EXECUTION_HELD);
        expect_never_ran(&job, ESTALE);
        cr_expect_str_eq(
            session->error.message,
            corral_arena_printf(&arena,
                                "%s/%s was replaced or removed while the sandbox was being built",
                                root, (*c)[1]),
            "%s", session->error.message);
        cr_assert(unlink((*c)[0]) == 0 && rename(moved, (*c)[0]) == 0);
    }
}

#define DENY_WRITE_BUT_ALLOW(ops)                                                            \
    "{\"files\": [{\"path\": \"${workspace}\", \"action\": \"deny\", \"ops\": [\"write\"]}," \
    "{\"path\": \"${workspace}\", \"action\": \"allow\", \"ops\": [" ops "]}]}"

/* Otherwise `corral decide` would allow a delete that the read-only mount refuses. */
Test(session, only_rules_that_no_mount_can_express_need_the_broker)
{
    CORRAL_AUTO_PLAN struct corral_plan *control = make_plan(DENY_WRITE_BUT_ALLOW("\"write\""));
    CORRAL_AUTO_PLAN struct corral_plan *plan =
        make_plan(DENY_WRITE_BUT_ALLOW("\"write\", \"delete\""));

    cr_expect_not(control->brokered);
    cr_expect(plan->brokered);
}
