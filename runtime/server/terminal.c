/*
 * Ending goes: SIGHUP, then the line drops, then at the end of the grace every process is killed.
 */
#include "server/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/message.h"
#include "base/text.h"
#include "server/task.h"
#include "terminal/terms.h"

enum {
    /* Were it at once, end of file would race the signal, and last words would not be shown. */
    LINE_DROP_US = 100 * 1000,
    /* How long an ending terminal waits for a host that is not reading its feed. */
    FEED_PATIENCE_US = 5 * 1000000,
};

static const Corral__Done done = CORRAL__DONE__INIT;

static struct corral_terminal *terminal_of(struct corral_link *link)
{
    return CORRAL_OWNER(link, struct corral_terminal, link);
}

static struct corral_loop *loop_of(const struct corral_terminal *terminal)
{
    return &terminal->owner->server->supervisor.loop;
}

static struct corral_terminal *find(const struct corral_server *server, const char *id)
{
    CORRAL_LIST_EACH (link, &server->terminals)
        if (!terminal_of(link)->closed && corral_text_is(terminal_of(link)->info.id, id))
            return terminal_of(link);
    return NULL;
}

static bool is_open_to(const struct corral_terminal *terminal,
                       const struct corral_connection *connection)
{
    return !terminal->closed && (!terminal->task || terminal->task->prepared) &&
           (terminal->owner == connection || terminal->spec->shared);
}

struct corral_terminal *corral_terminal_find(const struct corral_connection *connection,
                                             const char *id)
{
    struct corral_terminal *terminal = find(connection->server, id);

    return terminal && is_open_to(terminal, connection) ? terminal : NULL;
}

void corral_terminal_list(struct corral_call *call, Corral__Status *status)
{
    CORRAL_LIST_EACH (link, &call->server->terminals)
        if (call->connection->max_terminals && is_open_to(terminal_of(link), call->connection))
            CORRAL_APPEND(&call->arena, status->terminals, status->n_terminals,
                          &terminal_of(link)->info);
}

static void break_promises(struct corral_terminal *terminal, const struct corral_error *why)
{
    Corral__Error record = corral_error_record(why);

    corral_promise_keep_everywhere(terminal->owner->server, CORRAL_PROMISE_SCREEN, terminal,
                                   CORRAL_REPLY(ERROR, error, &record));
}

static void close_terminal(struct corral_terminal *terminal, bool announced)
{
    struct corral_connection *owner = terminal->owner;
    Corral__TerminalClosed event = CORRAL__TERMINAL_CLOSED__INIT;
    struct corral_error why;

    corral_screen_link_close(&terminal->aide);
    corral_fd_close(&terminal->feed_fd);
    corral_timer_stop(&terminal->line);
    corral_timer_stop(&terminal->grace);
    terminal->closed = true;
    owner->n_terminals--;

    corral_error_fill(&why, CORRAL_ERROR_STATE, ESRCH, "start another",
                      "the terminal has been ended");
    break_promises(terminal, &why);
    event.terminal = terminal->info.id;
    if (announced)
        corral_reply(owner, 0, CORRAL_REPLY(TERMINAL_CLOSED, terminal_closed, &event));
    corral_promise_keep_everywhere(owner->server, CORRAL_PROMISE_END, terminal,
                                   CORRAL_REPLY(RESULT, result, terminal->result));
    corral_server_review(owner->server);
}

/* Waits that the target's end has ended are answered first. */
static void close_if_over(struct corral_terminal *terminal)
{
    if (terminal->ending && !terminal->closed && !terminal->task &&
        (!terminal->feed_closed || terminal->result->output_truncated))
        close_terminal(terminal, true);
}

/* Whether the result waits until the aide has read all that the target printed. */
static bool holds_result(const struct corral_terminal *terminal)
{
    return terminal->spec->feed || terminal->overflow;
}

/* The aide has closed the feed, or never will. */
static void on_flushed(struct corral_terminal *terminal)
{
    bool awaited = terminal->feed_closed && holds_result(terminal);

    terminal->feed_closed = 0;
    if (awaited && terminal->task)
        corral_task_drain(terminal->task);
    close_if_over(terminal);
}

static void on_answered(struct corral_screen_link *aide, Corral__Reply *reply)
{
    struct corral_terminal *terminal = CORRAL_OWNER(aide, struct corral_terminal, aide);

    /* Only a screen that has all of the target's output may say that the target has ended. */
    if (reply->id == terminal->last_read)
        terminal->info.running = false;
    else if (reply->id == terminal->feed_closed)
        on_flushed(terminal);
    else if (reply->id != terminal->overflow)
        corral_terminal_relay(terminal, reply);
    else if (terminal->task && terminal->task->ration.execution)
        corral_ration_overdraw(&terminal->task->ration);
}

static void on_lost(struct corral_screen_link *aide, const struct corral_error *why)
{
    struct corral_terminal *terminal = CORRAL_OWNER(aide, struct corral_terminal, aide);

    terminal->lost = *why;
    terminal->info.running = false;
    break_promises(terminal, why);
    /* The result is made already, and the end of the feed was still with the aide. */
    if (terminal->task && terminal->task->result && terminal->feed_closed && terminal->spec->feed)
        terminal->task->result->output_truncated = true;
    if (terminal->task)
        corral_task_end(terminal->task, why);
    on_flushed(terminal);
}

static void add_value(struct corral_arena *arena, Corral__Masking *masking,
                      const struct corral_safe *value)
{
    CORRAL_APPEND(arena, masking->values, masking->n_values,
                  (ProtobufCBinaryData){value->size, value->data});
}

uint32_t corral_terminal_order(struct corral_terminal *terminal, Corral__AideOrder order)
{
    struct corral_veil *veil = terminal->veil;

    if (!veil || !veil->keyring)
        return corral_screen_link_order(&terminal->aide, order);

    CORRAL_HOLD_KEYRING(veil->keyring);
    if (order.body_case != CORRAL__AIDE_ORDER__BODY_START &&
        terminal->keyring_revision == veil->keyring->revision)
        return corral_screen_link_order(&terminal->aide, order);

    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    CORRAL_AUTO_VAULT struct corral_vault vault = corral_veil_vault(veil);
    const struct corral_rulebook *rulebook = veil->supervisor->rulebook;
    Corral__Detection listed = CORRAL__DETECTION__INIT;
    Corral__Masking masking = CORRAL__MASKING__INIT;

    if (!(masking.built_in = !rulebook))
        corral_rulebook_list(rulebook, &arena, &listed);
    masking.rules = listed.rules;
    masking.n_rules = listed.n_rules;
    CORRAL_EACH_IN (stored, vault.secrets, vault.n_secrets)
        add_value(&arena, &masking, &stored->value);
    CORRAL_EACH_IN (key, veil->keyring->keys, veil->keyring->n_keys)
        add_value(&arena, &masking, &(*key)->value);
    terminal->keyring_revision = veil->keyring->revision;

    /* An aide that would mask too little is better lost. */
    if (arena.failed)
        shutdown(terminal->aide.socket.fd, SHUT_RDWR);
    order.masking = &masking;
    return corral_screen_link_order(&terminal->aide, order);
}

int corral_terminal_on_held(struct corral_terminal *terminal, struct corral_error *err)
{
    static const struct corral_screen_events events = {on_answered, on_lost};
    __attribute__((cleanup(corral_pty_close))) struct corral_pty pty =
        corral_execution_take_pty(terminal->task->execution);
    CORRAL_AUTO_CLOSE int feed_fd = CORRAL_TAKE_FD(terminal->feed_fd);
    const Corral__TerminalSize *size = terminal->spec->size;
    int r = corral_pty_set_up(&pty, size->rows, size->columns, err);

    if (r < 0 || (r = corral_screen_link_open(&terminal->aide, loop_of(terminal), &events,
                                              pty.master_fd, feed_fd, err)) < 0)
        return r;
    corral_terminal_order(terminal, CORRAL_ORDER(START, start, terminal->spec));
    if (terminal->task->ration.bytes)
        terminal->overflow = corral_terminal_order(
            terminal, CORRAL_ORDER(OVERFLOW, overflow, terminal->task->ration.bytes));
    return 0;
}

static void on_grace_over(struct corral_timer *timer)
{
    struct corral_terminal *terminal = CORRAL_OWNER(timer, struct corral_terminal, grace);
    struct corral_error why;

    corral_error_fill(&why, CORRAL_ERROR_CANCELLED, ECANCELED, NULL,
                      "the terminal was ended, so the command never ran");
    if (!terminal->task)
        close_terminal(terminal, true);
    else if (terminal->task->result)
        corral_task_hurry(terminal->task, "the terminal was ended");
    else
        corral_task_end(terminal->task, &why);
}

static bool has_run(const Corral__Result *result)
{
    return result->outcome < CORRAL__OUTCOME__OUTCOME_REFUSED;
}

bool corral_terminal_on_exit(struct corral_terminal *terminal)
{
    struct corral_task *task = terminal->task;
    const Corral__Result *record = &task->execution->result.record;

    corral_timer_stop(&terminal->line);
    corral_fd_close(&terminal->feed_fd);
    if (terminal->lost.kind && task->execution->committed)
        corral_result_taint(&task->execution->result, &terminal->lost);
    terminal->info.outcome = record->outcome;
    terminal->info.exit_code = record->exit_code;
    terminal->info.signal = record->signal;
    if (terminal->ending)
        corral_timer_start(loop_of(terminal), &terminal->grace, FEED_PATIENCE_US, on_grace_over);

    if (!has_run(record)) {
        corral_screen_link_close(&terminal->aide);
        corral_output_abandon(&task->outputs[0]);
    }
    if (!terminal->aide.pid)
        return false;

    terminal->last_read = corral_screen_link_order(
        &terminal->aide, CORRAL_ORDER(HANG_UP, hang_up, (Corral__Done *)&done));
    terminal->feed_closed = corral_screen_link_order(
        &terminal->aide, CORRAL_ORDER(EXITED, exited, (Corral__Done *)&done));
    return holds_result(terminal);
}

void corral_terminal_on_result(struct corral_terminal *terminal)
{
    static const Corral__Result unknown = CORRAL__RESULT__INIT;
    struct corral_task *task = terminal->task;

    terminal->task = NULL;
    task->terminal = NULL;
    terminal->result =
        corral_message_copy(&terminal->arena, &task->result->base) ?: (Corral__Result *)&unknown;
    if (!task->prepared || !has_run(task->result))
        close_terminal(terminal, task->prepared);
    else
        close_if_over(terminal);
}

static void on_line_dropped(struct corral_timer *timer)
{
    struct corral_terminal *terminal = CORRAL_OWNER(timer, struct corral_terminal, line);

    if (terminal->aide.pid)
        corral_screen_link_order(&terminal->aide,
                                 CORRAL_ORDER(HANG_UP, hang_up, (Corral__Done *)&done));
}

void corral_terminal_end(struct corral_terminal *terminal, uint64_t grace_us)
{
    struct corral_task *task = terminal->task;
    bool first = !terminal->ending;

    terminal->ending = true;
    if (!task || task->result) {
        grace_us = FEED_PATIENCE_US;
    } else if (task->state != CORRAL_TASK_RUNNING) {
        grace_us = 0;
    } else if (first && grace_us) {
        corral_execution_hang_up(task->execution);
        corral_timer_start(loop_of(terminal), &terminal->line, LINE_DROP_US, on_line_dropped);
    }

    /* A second request can only bring the end nearer. */
    if (first || corral_now_us() + grace_us < terminal->grace.deadline_us)
        corral_timer_start(loop_of(terminal), &terminal->grace, grace_us, on_grace_over);
    close_if_over(terminal);
}

void corral_terminal_end_all(struct corral_connection *connection)
{
    CORRAL_LIST_EACH (link, &connection->server->terminals) {
        struct corral_terminal *terminal = terminal_of(link);

        if (!terminal->closed && terminal->owner == connection)
            corral_terminal_end(terminal, 0);
    }
}

static void free_terminal(struct corral_terminal *terminal)
{
    corral_veil_unref(&terminal->veil);
    corral_arena_free(&terminal->arena);
    free(terminal);
}

void corral_terminal_tidy(struct corral_server *server)
{
    CORRAL_LIST_EACH (link, &server->terminals) {
        if (terminal_of(link)->closed) {
            corral_list_remove(link);
            free_terminal(terminal_of(link));
        }
    }
}

int corral_terminal_check_asked(struct corral_call *call)
{
    if (call->connection->max_terminals)
        return 0;
    return CORRAL_FAIL(&call->err, UNSUPPORTED, ENOTSUP, "set hello.terminals",
                       "the host did not ask for terminals in its handshake");
}

int corral_terminal_admit(struct corral_call *call, const Corral__TerminalSpec *spec)
{
    struct corral_connection *connection = call->connection;
    int r;

    if ((r = corral_terminal_check_asked(call)) < 0 ||
        (spec->size && (r = corral_terms_check_size(spec->size, &call->err)) < 0) ||
        (r = corral_call_check_id(call, "terminal", spec->id, find(call->server, spec->id))) < 0)
        return r;
    if (connection->n_terminals >= connection->max_terminals)
        return CORRAL_FAIL(&call->err, LIMIT, EAGAIN,
                           "end some, also those that have exited, or raise hello.max_terminals",
                           "%zu terminals are open, which is the limit", connection->n_terminals);
    return 0;
}

static int describe(struct corral_terminal *terminal, const Corral__TerminalSpec *given,
                    struct corral_error *err)
{
    const struct corral_task *task = terminal->task;
    struct corral_arena *arena = &terminal->arena;
    Corral__TerminalSize usual = CORRAL__TERMINAL_SIZE__INIT;
    Corral__TerminalSpec spec = *given;

    usual.rows = CORRAL_TERMINAL_ROWS;
    usual.columns = CORRAL_TERMINAL_COLUMNS;
    spec.size = spec.size ?: &usual;
    spec.id = *spec.id ? spec.id : task->execution->result.record.id;
    if (!(terminal->spec = corral_message_copy(arena, &spec.base)))
        return CORRAL_FAIL_MEMORY(err);

    terminal->info.id = terminal->spec->id;
    terminal->info.size = terminal->spec->size;
    terminal->info.running = true;
    terminal->info.program = corral_arena_strdup(arena, task->execution->program);
    terminal->info.session = corral_arena_strdup(arena, task->hosted ? task->hosted->id : "");
    return corral_arena_check(arena, err);
}

int corral_terminal_new(struct corral_task *task, const Corral__TerminalSpec *spec,
                        struct corral_veil *veil, int feed_fd, struct corral_error *err)
{
    struct corral_terminal *terminal = malloc(sizeof(*terminal));

    if (!terminal)
        return CORRAL_FAIL_MEMORY(err);
    *terminal = (struct corral_terminal){.owner = task->connection,
                                         .info = CORRAL__TERMINAL_INFO__INIT,
                                         .task = task,
                                         .feed_fd = -1};

    int r = describe(terminal, spec, err);
    if (r == 0 && feed_fd >= 0 && (terminal->feed_fd = corral_fd_copy(feed_fd)) < 0)
        r = CORRAL_FAIL_SYSTEM(err, -terminal->feed_fd, "cannot set up the terminal's feed");
    if (r < 0) {
        free_terminal(terminal);
        return r;
    }

    if (feed_fd < 0)
        terminal->spec->feed = CORRAL__FEED__FEED_UNSPECIFIED;
    terminal->veil = corral_veil_ref(veil);
    corral_list_insert_before(&task->connection->server->terminals, &terminal->link);
    task->connection->n_terminals++;
    task->terminal = terminal;
    return 0;
}
