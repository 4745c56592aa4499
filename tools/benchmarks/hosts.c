/*
 * Times libcorral against doing the same with no sandbox: corral-hosts MODE COUNT [COMMAND...]
 *
 *   ready, session, output   prints "CONTESTANT MICROSECONDS" for COUNT interleaved rounds of the
 *                            command. Contestant 0 has no sandbox.
 *   idle                     opens COUNT sessions, prints the supervisor's pid, and waits for the
 *                            end of its input.
 */
#include <corral.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/macro.h"

enum { CONTESTANTS_MAX = 3, PIPE_SIZE = 64 << 10, READY_PATIENCE_US = 10 * 1000000 };

struct bench {
    struct corral_client *client;
    struct corral_spec *spec;
    struct corral_failure failure;
    char **command;
    bool keeps_ready;
};

static uint64_t now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static int must(struct bench *bench, int result)
{
    if (result < 0)
        errx(1, "%s", bench->failure.message);
    return result;
}

static struct corral_record *answer(struct bench *bench, struct corral_request *request)
{
    must(bench,
         corral_request_wait(request, CORRAL_EVENT_ANSWERED, CORRAL_FOREVER, &bench->failure));
    return corral_request_answer(request);
}

static void check_and_free(struct bench *bench, struct corral_request *run)
{
    if (corral_record_number(corral_request_result(run), "exit_code") != 0)
        errx(1, "the command failed: %s", corral_record_json(corral_request_result(run)));
    if (bench->keeps_ready && !corral_record_number(corral_request_answer(run), "was_ready"))
        errx(1, "the sandbox was not a ready one");
    corral_request_free(run);
}

/* No event says that a sandbox is ready, so this asks until one is. */
static void wait_until_ready(struct bench *bench)
{
    uint64_t start = now_us();

    for (int64_t ready = 0; !ready;) {
        struct corral_request *status;

        if (now_us() - start > READY_PATIENCE_US)
            errx(1, "no sandbox became ready");
        must(bench, corral_client_status(bench->client, &status, &bench->failure));
        ready = corral_record_number(answer(bench, status), "ready_sandboxes");
        corral_request_free(status);
    }
}

static pid_t spawn(struct bench *bench, const posix_spawn_file_actions_t *actions)
{
    pid_t pid;

    if (posix_spawn(&pid, bench->command[0], actions, NULL, bench->command, environ) != 0)
        errx(1, "cannot start %s", bench->command[0]);
    return pid;
}

static void reap(pid_t pid)
{
    int status;

    if (waitpid(pid, &status, 0) != pid || status != 0)
        errx(1, "the command failed with no sandbox");
}

static uint64_t time_spawn(struct bench *bench)
{
    uint64_t start = now_us();

    reap(spawn(bench, NULL));
    return now_us() - start;
}

static uint64_t time_run(struct bench *bench)
{
    uint64_t start = now_us();
    struct corral_request *run;

    must(bench, corral_client_run(bench->client, bench->spec, &run, &bench->failure));
    check_and_free(bench, run);
    return now_us() - start;
}

static uint64_t time_commit(struct bench *bench)
{
    struct corral_request *run;

    must(bench, corral_client_prepare(bench->client, bench->spec, &run, &bench->failure));
    const char *digest = corral_record_text(answer(bench, run), "policy_digest");
    /* Or the building of the next one would be timed too. */
    wait_until_ready(bench);

    uint64_t start = now_us();
    must(bench, corral_request_commit(run, digest, &bench->failure));
    must(bench, corral_request_wait(run, CORRAL_EVENT_FINISHED, CORRAL_FOREVER, &bench->failure));
    check_and_free(bench, run);
    return now_us() - start;
}

static uint64_t time_pipe(struct bench *bench)
{
    uint64_t start = now_us();
    posix_spawn_file_actions_t actions;
    char buffer[PIPE_SIZE];
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        err(1, "cannot create a pipe");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t pid = spawn(bench, &actions);
    posix_spawn_file_actions_destroy(&actions);

    close(ends[1]);
    while (read(ends[0], buffer, sizeof(buffer)) > 0)
        ;
    close(ends[0]);
    reap(pid);
    return now_us() - start;
}

static uint64_t time_messages(struct bench *bench)
{
    uint64_t start = now_us();
    struct corral_request *run;

    must(bench, corral_client_execute(bench->client, bench->spec, &run, &bench->failure));
    while (must(bench, corral_request_next(run, CORRAL_FOREVER, &bench->failure)) !=
           CORRAL_EVENT_FINISHED)
        ;
    check_and_free(bench, run);
    return now_us() - start;
}

/* Returns its id. The client frees it. */
static const char *open_session(struct bench *bench)
{
    struct corral_spec *spec = corral_spec_new();
    struct corral_request *session;

    must(bench, corral_client_open_session(bench->client, spec, &session, &bench->failure));
    corral_spec_free(spec);
    return corral_record_text(answer(bench, session), "id");
}

static void use_session(struct bench *bench)
{
    corral_spec_set_text(bench->spec, CORRAL_SPEC_SESSION, open_session(bench));
}

static void use_ready_sandboxes(struct bench *bench)
{
    corral_spec_set_text(bench->spec, CORRAL_SPEC_POLICY, "{\"keep_ready\": true}");
    time_run(bench);
    bench->keeps_ready = true;
}

static const struct mode {
    const char *name;
    void (*set_up)(struct bench *bench);
    size_t warm_up_rounds, n_contestants;
    uint64_t (*contestants[CONTESTANTS_MAX])(struct bench *bench);
} modes[] = {
    {"ready", use_ready_sandboxes, 20, 3, {time_spawn, time_run, time_commit}},
    {"session", use_session, 20, 2, {time_spawn, time_run}},
    {"output", use_session, 1, 2, {time_pipe, time_messages}},
};

/* Each round starts from a different contestant, so that work that is put off falls on all. */
static void race(struct bench *bench, const struct mode *mode, size_t rounds)
{
    corral_spec_set_list(bench->spec, CORRAL_SPEC_ARGV, (const char *const *)bench->command);
    mode->set_up(bench);

    for (size_t round = 0; round < mode->warm_up_rounds + rounds; round++) {
        for (size_t turn = 0; turn < mode->n_contestants; turn++) {
            size_t which = (round + turn) % mode->n_contestants;

            if (bench->keeps_ready)
                wait_until_ready(bench);

            uint64_t elapsed = mode->contestants[which](bench);
            if (round >= mode->warm_up_rounds)
                printf("%zu %" PRIu64 "\n", which, elapsed);
        }
    }
}

static void idle(struct bench *bench, size_t sessions)
{
    while (sessions--)
        open_session(bench);
    printf("%" PRId64 "\n",
           corral_record_number(corral_client_welcome(bench->client), "server.pid"));
    fflush(stdout);
    while (getchar() != EOF)
        ;
}

int main(int argc, char **argv)
{
    size_t count = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
    const struct mode *chosen = NULL;

    CORRAL_EACH (mode, modes)
        if (argc > 3 && strcmp(argv[1], mode->name) == 0)
            chosen = mode;
    if (count == 0 || (!chosen && strcmp(argv[1], "idle") != 0))
        errx(2, "usage: corral-hosts ready|session|output ROUNDS COMMAND... | idle SESSIONS");

    struct bench bench = {.spec = corral_spec_new(), .command = argv + 3};
    must(&bench, corral_client_start(NULL, &bench.client, &bench.failure));
    if (chosen)
        race(&bench, chosen, count);
    else
        idle(&bench, count);
    corral_spec_free(bench.spec);
    corral_client_free(bench.client);
    return 0;
}
