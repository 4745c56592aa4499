/*
 * Approvers run side by side, one for each question. Prompts come one at a time.
 */
#include "tools/cli/asker.h"

#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/json.h"
#include "base/message.h"
#include "base/path.h"
#include "base/text.h"
#include "launch/resolve.h"

#define CONSENT(name) CORRAL__CONSENT__CONSENT_##name

enum { EXIT_FOR_THE_SESSION = 10, EXIT_WITH_STAND_INS = 11 };

struct pending {
    struct corral_asker *asker;
    struct corral_link link;
    struct corral_arena arena;
    Corral__Question *question;
    pid_t pid; /* Of its approver, which leads a group of its own. */
    struct corral_watch exit;
};

static struct pending *pending_of(struct corral_link *link)
{
    return CORRAL_OWNER(link, struct pending, link);
}

int corral_cli_approver(struct corral_cli *cli, const char **ret_path)
{
    const char *name = corral_cli_option(cli, CORRAL_OPTION_APPROVER),
               *search = getenv("PATH") ?: "";
    const char *path =
        name && strchr(name, '/') ? corral_path_join(&cli->arena, cli->cwd ?: "/", name) : NULL;

    for (size_t length; name && !path && *search; search += length + (search[length] == ':')) {
        const char *folder =
            corral_arena_strndup(&cli->arena, search, length = strcspn(search, ":"));

        if (folder[0] == '/' && access(corral_path_join(&cli->arena, folder, name), X_OK) == 0)
            path = corral_path_join(&cli->arena, folder, name);
    }

    struct corral_resolved where =
        path ? corral_resolve(&cli->arena, path) : (struct corral_resolved){0};
    if (name && (!S_ISREG(where.inode.mode) || access(where.path, X_OK) < 0))
        return CORRAL_FAIL(&cli->err, USAGE, ENOENT, "name an executable file, with no arguments",
                           "--approver: cannot run %s", name);
    *ret_path = where.path;
    return 0;
}

static void drop(struct pending *pending)
{
    if (pending->pid > 0) {
        kill(-pending->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(pending->pid, NULL, 0));
    }
    corral_watch_close(&pending->exit);
    corral_list_remove(&pending->link);
    corral_arena_free(&pending->arena);
    free(pending);
}

static void conclude(struct pending *pending, Corral__Consent consent)
{
    pending->asker->answered(pending->asker, pending->question, consent);
    drop(pending);
}

static void on_approver_exit(struct corral_watch *watch, uint32_t events)
{
    struct pending *pending = CORRAL_OWNER(watch, struct pending, exit);
    int status = -1;

    (void)events;
    waitpid(pending->pid, &status, 0);
    pending->pid = 0;
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_FOR_THE_SESSION)
        conclude(pending, CONSENT(SESSION));
    else if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_WITH_STAND_INS &&
             pending->question->n_secret_kinds)
        conclude(pending, CONSENT(STAND_INS));
    else
        conclude(pending, status == 0 ? CONSENT(ONCE) : CONSENT(NO));
}

static int spawn_approver(struct pending *pending, int input_fd)
{
    char *argv[] = {(char *)pending->asker->approver, NULL};
    posix_spawn_file_actions_t streams;
    posix_spawnattr_t attributes;
    sigset_t none;

    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    posix_spawn_file_actions_init(&streams);

    /* Standard output is the target's. */
    int r = posix_spawn_file_actions_adddup2(&streams, input_fd, STDIN_FILENO);
    if (r == 0)
        r = posix_spawn_file_actions_adddup2(&streams, STDERR_FILENO, STDOUT_FILENO);
    if (r == 0)
        r = posix_spawn(&pending->pid, argv[0], &streams, &attributes, argv, environ);
    posix_spawn_file_actions_destroy(&streams);
    posix_spawnattr_destroy(&attributes);
    return -r;
}

static int start_approver(struct pending *pending)
{
    const char *text = corral_json_write(&pending->arena, &pending->question->base, 0);
    CORRAL_AUTO_CLOSE int fd =
        text ? corral_fd_from_data("corral-question", text, strlen(text)) : -ENOMEM;
    int r = fd < 0 ? fd : corral_check(lseek(fd, 0, SEEK_SET));

    if (r < 0 || (r = spawn_approver(pending, fd)) < 0 ||
        (r = pending->exit.fd = corral_check(pidfd_open(pending->pid, 0))) < 0 ||
        (r = corral_watch_for(&pending->exit, EPOLLIN)) < 0)
        corral_cli_say(corral_arena_printf(&pending->arena, "cannot run the approver %s: %s",
                                           pending->asker->approver, strerror(-r)),
                       "check its #! line");
    return r;
}

/* What stands between "wants to" and the target. */
static const char *phrase_of(const char *op)
{
    static const char *const phrases[][2] = {{"exec", "run"},
                                             {"resolve", "look up"},
                                             {"connect", "connect to"},
                                             {"sendto", "send datagrams to"},
                                             {"request", "make the request"}};

    CORRAL_EACH (row, phrases)
        if (corral_text_is(op, (*row)[0]))
            return (*row)[1];
    return op;
}

static void print_prompt(int fd, const Corral__Question *question)
{
    FILE *out = fdopen(corral_fd_copy(fd), "w");

    if (!out)
        return;
    fputs("\ncorral: ", out);
    corral_text_print(out, question->program);
    fprintf(out, " wants to %s ", phrase_of(question->op));
    corral_text_print(out, question->target);
    for (size_t i = 0; i < question->n_secret_kinds; i++) {
        fputs(i ? ", " : "\ncorral: it may hold secrets: ", out);
        corral_text_print(out, question->secret_kinds[i]);
    }
    if (*question->reason) {
        fputs("\ncorral: ", out);
        corral_text_print(out, question->reason);
    }
    if (corral_text_is(question->domain, "command")) {
        fputs("\ncorral: allowing it for the session allows all that starts with ", out);
        corral_text_print(out, question->scope);
    } else if (!corral_text_is(question->scope, question->target)) {
        fputs("\ncorral: allowing it for the session opens ", out);
        corral_text_print(out, question->scope);
    }
    fputs(question->n_secret_kinds
              ? "\ncorral: allow [o]nce, for the [s]ession, with stand-[i]ns, or [n]o? "
          : question->lasts ? "\ncorral: allow for the [s]ession, or [n]o? "
                            : "\ncorral: allow [o]nce, for the [s]ession, or [n]o? ",
          out);
    fclose(out);
}

static void put_terminal_back(struct corral_asker *asker)
{
    if (asker->terminal.fd < 0)
        return;
    tcsetattr(asker->terminal.fd, TCSADRAIN, &asker->modes);
    corral_watch_close(&asker->terminal);
    corral_console_take_back(asker->console);
}

static int prompt(struct corral_asker *asker)
{
    int fd = asker->terminal.fd;

    if (fd < 0) {
        fd = asker->terminal.fd = open("/dev/tty", O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (fd < 0 || tcgetpgrp(fd) != getpgrp() ||
            corral_watch_for(&asker->terminal, EPOLLIN) < 0) {
            corral_watch_close(&asker->terminal);
            return -ENXIO;
        }
        corral_console_lend(asker->console);
        tcgetattr(fd, &asker->modes);
    }

    /* Whole lines, and none typed before now: a terminal's reply to an escape sequence is neither.
     */
    struct termios lines = asker->modes;
    lines.c_iflag |= ICRNL;
    lines.c_oflag |= OPOST | ONLCR;
    lines.c_lflag |= ICANON | ECHO | ISIG;
    tcsetattr(fd, TCSAFLUSH, &lines);
    print_prompt(fd, pending_of(asker->pending.next)->question);
    return 0;
}

static void prompt_next(struct corral_asker *asker)
{
    while (!corral_list_empty(&asker->pending) && prompt(asker) < 0)
        conclude(pending_of(asker->pending.next), CONSENT(NO));
    if (corral_list_empty(&asker->pending))
        put_terminal_back(asker);
}

static void on_line(struct corral_watch *watch, uint32_t events)
{
    struct corral_asker *asker = CORRAL_OWNER(watch, struct corral_asker, terminal);
    Corral__Consent consent = CONSENT(NO);
    char line[64] = "";

    (void)events;
    if (read(watch->fd, line, sizeof(line) - 1) < 0 && errno == EAGAIN)
        return;
    if (corral_text_is(line, "o\n") || corral_text_is(line, "y\n") ||
        corral_text_is(line, "once\n") || corral_text_is(line, "yes\n"))
        consent = CONSENT(ONCE);
    if (corral_text_is(line, "s\n") || corral_text_is(line, "session\n"))
        consent = CONSENT(SESSION);
    if ((corral_text_is(line, "i\n") || corral_text_is(line, "stand-ins\n")) &&
        pending_of(asker->pending.next)->question->n_secret_kinds)
        consent = CONSENT(STAND_INS);
    conclude(pending_of(asker->pending.next), consent);
    prompt_next(asker);
}

void corral_asker_open(struct corral_asker *asker, struct corral_loop *loop,
                       struct corral_console *console, const char *approver,
                       void (*answered)(struct corral_asker *, const Corral__Question *,
                                        Corral__Consent))
{
    *asker = (struct corral_asker){
        loop, console, approver, true, answered, .terminal = corral_watch_make(loop, -1, on_line)};
}

bool corral_asker_ask(struct corral_asker *asker, const Corral__Question *question)
{
    struct pending *pending =
        asker->approver || asker->may_prompt ? malloc(sizeof(*pending)) : NULL;
    bool first = corral_list_empty(&asker->pending);

    if (!pending)
        return false;
    *pending =
        (struct pending){asker, .exit = corral_watch_make(asker->loop, -1, on_approver_exit)};
    corral_list_insert_before(&asker->pending, &pending->link);

    if ((pending->question = corral_message_copy(&pending->arena, &question->base)) &&
        (asker->approver ? start_approver(pending) == 0 : !first || prompt(asker) == 0))
        return true;
    drop(pending);
    return false;
}

void corral_asker_withdraw(struct corral_asker *asker, uint32_t question)
{
    CORRAL_LIST_EACH (link, &asker->pending) {
        bool shown = !asker->approver && link == asker->pending.next;

        if (pending_of(link)->question->id != question)
            continue;
        drop(pending_of(link));
        if (shown) {
            dprintf(asker->terminal.fd, "(too late)\n");
            prompt_next(asker);
        }
        return;
    }
}

void corral_asker_close(struct corral_asker *asker)
{
    if (!asker->loop)
        return;
    CORRAL_LIST_EACH (link, &asker->pending)
        drop(pending_of(link));
    put_terminal_back(asker);
}
