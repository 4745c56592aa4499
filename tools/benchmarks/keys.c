/*
 * Times a key from when it is sent until a capture shows it:
 *
 *   corral-keys ROUNDS CORRAL TERMINAL SOCKET COMMAND...
 *
 * COMMAND prints ">" and then what it reads. It runs already in TERMINAL, which is from
 * `CORRAL term start`, and in the sessions "commands" and "control" of the tmux at SOCKET. Prints
 * "CONTESTANT MICROSECONDS" for each turn of each interleaved round.
 */
#include <corral.h>
#include <err.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/loop.h"
#include "base/text.h"

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})

enum { WARM_UP_ROUNDS = 20, PATIENCE_US = 10 * 1000000, LINE_SIZE = 256 };

struct child {
    pid_t pid;
    FILE *output;
};

struct bench {
    struct corral_client *client;
    struct corral_spec *view;
    struct corral_request *request;
    struct corral_failure failure;
    const char *own_terminal;
    char *corral, *terminal, *socket;
    struct child control;
    int control_input;
};

/* The last character of a screen that is not a blank, given that of the rows above this one. */
static char last_mark(char above, const char *row)
{
    for (; *row; row++)
        if (*row != ' ' && *row != '\n')
            above = *row;
    return above;
}

static struct corral_record *answer(struct bench *bench, int sent)
{
    if (sent < 0 || corral_request_wait(bench->request, CORRAL_EVENT_ANSWERED, CORRAL_FOREVER,
                                        &bench->failure) < 0)
        errx(1, "%s", bench->failure.message);
    return corral_request_answer(bench->request);
}

static void library_send(struct bench *bench, char *key)
{
    answer(bench,
           corral_client_send_keys(bench->client, bench->own_terminal, (const char *[]){key, NULL},
                                   &bench->request, &bench->failure));
    corral_request_free(bench->request);
}

static char library_capture(struct bench *bench)
{
    struct corral_record *screen = answer(
        bench, corral_client_capture_terminal(bench->client, bench->own_terminal, bench->view,
                                              &bench->request, &bench->failure));
    char path[32], mark = 0;

    for (int64_t row = 0, rows = corral_record_number(screen, "lines"); row < rows; row++) {
        snprintf(path, sizeof(path), "lines[%" PRId64 "]", row);
        mark = last_mark(mark, corral_record_text(screen, path));
    }
    corral_request_free(bench->request);
    return mark;
}

static struct child spawn(char **argv, int input_fd)
{
    posix_spawn_file_actions_t streams;
    struct child child;
    int output[2];

    if (pipe2(output, O_CLOEXEC) < 0 || !(child.output = fdopen(output[0], "r")))
        err(1, "cannot create a pipe for %s", argv[0]);
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_adddup2(&streams, input_fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&streams, output[1], STDOUT_FILENO);
    if (posix_spawnp(&child.pid, argv[0], &streams, NULL, argv, environ) != 0)
        errx(1, "cannot start %s", argv[0]);
    posix_spawn_file_actions_destroy(&streams);
    close(output[1]);
    return child;
}

/* Returns the last mark in what it prints. */
static char finish(struct child child)
{
    char line[LINE_SIZE], mark = 0;
    int status;

    while (fgets(line, sizeof(line), child.output))
        mark = last_mark(mark, line);
    fclose(child.output);
    if (waitpid(child.pid, &status, 0) != child.pid || status != 0)
        errx(1, "a command failed");
    return mark;
}

static char run(char **argv)
{
    return finish(spawn(argv, STDIN_FILENO));
}

static void tmux_send(struct bench *bench, char *key)
{
    run(WORDS("tmux", "-S", bench->socket, "send-keys", "-t", "commands:", key));
}

static char tmux_capture(struct bench *bench)
{
    return run(WORDS("tmux", "-S", bench->socket, "capture-pane", "-p", "-t", "commands:"));
}

static void term_send(struct bench *bench, char *key)
{
    run(WORDS(bench->corral, "term", "keys", bench->terminal, key));
}

static char term_capture(struct bench *bench)
{
    return run(WORDS(bench->corral, "term", "capture", bench->terminal));
}

/* Returns the last mark in the next reply. Only tmux's own lines start with "%". */
static char control_reply(struct bench *bench)
{
    char line[LINE_SIZE], mark = 0;

    while (fgets(line, sizeof(line), bench->control.output) && !corral_text_after(line, "%error")) {
        if (corral_text_after(line, "%end"))
            return mark;
        if (*line != '%')
            mark = last_mark(mark, line);
    }
    errx(1, "tmux's control mode failed");
}

static void control_send(struct bench *bench, char *key)
{
    dprintf(bench->control_input, "send-keys -t control: %s\n", key);
    control_reply(bench);
}

static char control_capture(struct bench *bench)
{
    dprintf(bench->control_input, "capture-pane -p -t control:\n");
    return control_reply(bench);
}

static const struct contestant {
    const char *name;
    void (*send)(struct bench *bench, char *key);
    char (*capture)(struct bench *bench);
} contestants[] = {
    {"libcorral", library_send, library_capture},
    {"tmux", tmux_send, tmux_capture},
    {"corral term", term_send, term_capture},
    {"tmux's control mode", control_send, control_capture},
};

static void capture_until(struct bench *bench, const struct contestant *contestant, char mark)
{
    uint64_t start = corral_now_us();

    while (contestant->capture(bench) != mark)
        if (corral_now_us() - start > PATIENCE_US)
            errx(1, "%s never showed '%c'", contestant->name, mark);
}

/* Each round's key differs from the last, so a capture from before it cannot pass. */
static void race(struct bench *bench, size_t rounds)
{
    CORRAL_EACH (contestant, contestants)
        capture_until(bench, contestant, '>');

    for (size_t round = 0; round < WARM_UP_ROUNDS + rounds; round++) {
        char key[] = {(char)('a' + round % 26), '\0'};

        for (size_t turn = 0; turn < CORRAL_COUNT(contestants); turn++) {
            size_t which = (round + turn) % CORRAL_COUNT(contestants);
            uint64_t start = corral_now_us();

            contestants[which].send(bench, key);
            capture_until(bench, &contestants[which], *key);

            uint64_t elapsed = corral_now_us() - start;
            if (round >= WARM_UP_ROUNDS)
                printf("%zu %" PRIu64 "\n", which, elapsed);
        }
    }
}

static void start_own_terminal(struct bench *bench, char **command)
{
    struct corral_spec *spec = corral_spec_new();
    int r = corral_client_start(NULL, &bench->client, &bench->failure);

    corral_spec_set_list(spec, CORRAL_SPEC_ARGV, (const char *const *)command);
    corral_spec_set_number(spec, CORRAL_SPEC_TERMINAL, 1);
    if (r >= 0)
        r = corral_client_execute(bench->client, spec, &bench->request, &bench->failure);
    bench->own_terminal = corral_record_text(answer(bench, r), "terminal");
    corral_spec_free(spec);
}

static void attach_control(struct bench *bench)
{
    int input[2];

    if (pipe2(input, O_CLOEXEC) < 0)
        err(1, "cannot create a pipe for tmux's control mode");
    bench->control = spawn(
        WORDS("tmux", "-S", bench->socket, "-C", "attach", "-f", "no-output", "-t", "control"),
        input[0]);
    bench->control_input = input[1];
    close(input[0]);
    control_reply(bench);
}

int main(int argc, char **argv)
{
    size_t rounds = argc > 5 ? strtoul(argv[1], NULL, 10) : 0;

    if (rounds == 0)
        errx(2, "usage: corral-keys ROUNDS CORRAL TERMINAL SOCKET COMMAND...");

    struct bench bench = {
        .view = corral_spec_new(), .corral = argv[2], .terminal = argv[3], .socket = argv[4]};
    start_own_terminal(&bench, argv + 5);
    attach_control(&bench);
    race(&bench, rounds);

    close(bench.control_input);
    finish(bench.control);
    corral_spec_free(bench.view);
    corral_client_free(bench.client);
    return 0;
}
