/*
 * Terminals through libcorral's public header: that each call and setting reaches the real
 * supervisor as it was given.
 */
#include <signal.h>
#include <sys/wait.h>

#include "client_fixture.h"

/* Shows each byte that it gets, once it has said "ready" on the first row. */
#define SHOW_INPUT "stty raw -echo; printf 'ready\\r\\n'; exec cat -v"

#define SET(name, value) corral_spec_set_number(spec, CORRAL_SPEC_##name, value)
#define SET_TEXT(name, value) corral_spec_set_text(spec, CORRAL_SPEC_##name, value)
#define EXPECT_FAILURE(call, name) expect_failure(call, CORRAL_FAILURE_##name, #call)

TestSuite(client_terminal, .init = set_up, .fini = tear_down, .timeout = TIMEOUT_S);

/* The supervisor, and not the library, refuses the request that `made` holds. */
static void expect_failure(int sent, int kind, const char *call)
{
    expect_sent(sent);
    cr_assert_lt(wait_for(made, CORRAL_EVENT_FINISHED), 0, "not refused: %s", call);
    cr_expect_eq(failure.kind, kind, "%s: %s", call, failure.message);
}

static int try_start(const char *script)
{
    SET(TERMINAL, 1);
    return corral_client_execute(client, sh(script), &made, &failure);
}

/* Returns the id, and leaves the execution in `made`. Like the next two, it empties the spec. */
static const char *start(const char *script)
{
    const char *id = corral_record_text(ANSWER(try_start(script)), "terminal");

    fresh_spec();
    return id;
}

static struct corral_record *await(const char *id)
{
    struct corral_record *screen =
        ANSWER(corral_client_wait_for_terminal(client, id, spec, &made, &failure));

    fresh_spec();
    return screen;
}

static struct corral_record *showing(const char *id, const char *text)
{
    SET_TEXT(TEXT, text);
    SET(TIMEOUT_MS, 30000);

    struct corral_record *screen = await(id);
    cr_assert_str_eq(corral_record_text(screen, "wait_end"), "matched", "no %s in %s", text,
                     corral_record_json(screen));
    return screen;
}

static struct corral_record *capture(const char *id)
{
    return ANSWER(corral_client_capture_terminal(client, id, spec, &made, &failure));
}

static struct corral_record *end(const char *id, uint32_t grace_ms)
{
    return ANSWER(corral_client_end_terminal(client, id, grace_ms, &made, &failure));
}

static void expect_bytes(struct corral_record *record, const char *path, const char *bytes,
                         size_t size)
{
    size_t seen_size = 0;
    const void *seen = corral_record_bytes(record, path, &seen_size);

    cr_assert_eq(seen_size, size, "%s", corral_record_json(record));
    cr_expect_arr_eq(seen, bytes, size);
}

Test(client_terminal, text_paste_and_keys_reach_the_screen)
{
    const char *id = start("printf '\\033[?2004h'; " SHOW_INPUT);
    struct corral_request *run = made;

    EXPECT_NUMBER(showing(id, "ready"), "terminal.size.columns", 80);
    expect_bytes(ANSWER(corral_client_send_text(client, id, BYTES("a\0b"), &made, &failure)),
                 "data", BYTES("a\0b"));
    ANSWER(corral_client_send_paste(client, id, "c\n", &made, &failure));
    ANSWER(corral_client_send_keys(client, id, LIST("Up", "C-c", "z"), &made, &failure));
    showing(id, "z");

    struct corral_record *screen = capture(id);
    EXPECT_NUMBER(screen, "lines", 24);
    EXPECT_TEXT(screen, "lines[1]", "a^@b^[[200~c^M^[[201~^[[A^Cz");
    EXPECT_NUMBER(screen, "cursor.column", 28);
    EXPECT_FAILURE(corral_client_send_keys(client, id, LIST("Upp"), &made, &failure), USAGE);

    EXPECT_NUMBER(end(id, 30000), "signal", SIGHUP);
    EXPECT_NUMBER(result(run), "signal", SIGHUP);
    EXPECT_FAILURE(corral_client_capture_terminal(client, id, spec, &made, &failure), NOT_FOUND);
}

Test(client_terminal, a_terminal_in_a_session_has_its_name_and_size_and_is_resized)
{
    const char *session = corral_record_text(answer(open_session()), "id");

    SET_TEXT(SESSION, session);
    SET_TEXT(TERMINAL_ID, "named");
    SET(ROWS, 5);
    cr_expect_str_eq(start("stty size; read line; stty size; read line"), "named");
    EXPECT_TEXT(showing("named", "5 80"), "terminal.session", session);

    EXPECT_NUMBER(ANSWER(corral_client_resize_terminal(client, "named", 7, 30, &made, &failure)),
                  "lines", 7);
    ANSWER(corral_client_send_keys(client, "named", LIST("Enter"), &made, &failure));
    showing("named", "7 30");
}

Test(client_terminal, a_view_is_asked_for_in_a_capture_or_a_wait)
{
    SET(ROWS, 3);
    SET(COLUMNS, 10);
    const char *id = start("printf '1\\n2\\n3\\nab\\033[1mcdef\\nlast'");

    result(made);
    EXPECT_NUMBER(capture(id), "cells", 0);
    SET(REGION_ROW, 1);
    SET(REGION_COLUMN, 2);
    SET(REGION_ROWS, 1);
    SET(REGION_COLUMNS, 3);
    SET(CELLS, 1);
    SET(SCROLLBACK_LINES, 1);
    SET(RAW_BYTES, 4);
    SET(SVG, 1);

    struct corral_record *captured = capture(id), *screens[] = {captured, await(id)};
    CORRAL_EACH (screen, screens) {
        EXPECT_NUMBER(*screen, "lines", 1);
        EXPECT_TEXT(*screen, "lines[0]", "cde");
        EXPECT_NUMBER(*screen, "cells[0].cells[0].bold", 1);
        EXPECT_NUMBER(*screen, "scrollback", 1);
        EXPECT_TEXT(*screen, "scrollback[0]", "2");
        expect_bytes(*screen, "raw", BYTES("last"));
        cr_expect(strstr(corral_record_text(*screen, "svg"), "<svg"));
    }
}

Test(client_terminal, each_condition_of_a_wait_counts)
{
    const char *id = start("stty -echo; echo ready 42; read line; exit 3");

    SET_TEXT(PATTERN, "\\d\\d$");
    EXPECT_TEXT(await(id), "match", "42");
    EXPECT_TEXT(await(id), "wait_end", "quiet");

    /* With the default quiet time, a timeout this short would be refused. */
    SET(AFTER_REVISION, INT64_MAX);
    SET(QUIET_MS, 0);
    SET(TIMEOUT_MS, 1);
    EXPECT_TEXT(await(id), "wait_end", "timed_out");
    SET(EXIT, 1);
    SET(TIMEOUT_MS, 1);
    EXPECT_TEXT(await(id), "wait_end", "timed_out");

    ANSWER(corral_client_send_text(client, id, BYTES("\r"), &made, &failure));
    SET(EXIT, 1);
    EXPECT_NUMBER(await(id), "terminal.exit_code", 3);
    EXPECT_NUMBER(end(id, CORRAL_USUAL_GRACE_MS), "exit_code", 3);
}

Test(client_terminal, a_feed_is_the_executions_output)
{
    start("echo hi");
    cr_expect_str_eq(said(made), "");
    SET(FEED, CORRAL_FEED_RAW);
    start("echo hi");
    cr_expect_str_eq(said(made), "hi\r\n");
    SET(FEED, CORRAL_FEED_ASCIICAST);
    start("echo hi");
    cr_expect(strstr(said(made), "\"version\""));
}

static void expect_refused_everywhere(int64_t number, int kind)
{
    SET(ROWS, number);
    expect_failure(try_start("true"), kind, "rows");
    SET(COLUMNS, number);
    expect_failure(try_start("true"), kind, "rows and columns");
    SET(ROWS, 60);
    expect_failure(try_start("true"), kind, "columns");
    SET(COLUMNS, 60);
    const char *id = start(SHOW_INPUT);

    SET(TIMEOUT_MS, number);
    expect_failure(corral_client_wait_for_terminal(client, id, spec, &made, &failure), kind,
                   "timeout");
    SET(TIMEOUT_MS, 60);
    await(id);
}

Test(client_terminal, zero_is_never_taken_for_the_default)
{
    const char *id = start(SHOW_INPUT);

    expect_refused_everywhere(0, CORRAL_FAILURE_USAGE);
    EXPECT_FAILURE(corral_client_resize_terminal(client, id, 0, 0, &made, &failure), USAGE);
    ANSWER(corral_client_resize_terminal(client, id, 1, 1, &made, &failure));
}

Test(client_terminal, a_huge_number_does_not_wrap_round)
{
    const char *id = start("true");

    expect_refused_everywhere((INT64_C(1) << 32) + 60, CORRAL_FAILURE_LIMIT);
    EXPECT_FAILURE(corral_client_end_terminal(client, id, 30001, &made, &failure), LIMIT);
    end(id, 30000);
}

Test(client_terminal, a_setting_out_of_its_place_is_refused)
{
    SET(ROWS, 5);
    REFUSED(corral_client_execute(client, sh("true"), &made, &failure), USAGE, EINVAL);
    cr_expect_str_eq(failure.message, "CORRAL_SPEC_ROWS applies only to a terminal");
    const char *id = start("echo a");

    SET_TEXT(TEXT, "a");
    REFUSED(corral_client_capture_terminal(client, id, spec, &made, &failure), USAGE, EINVAL);
    cr_expect_str_eq(failure.message, "CORRAL_SPEC_TEXT does not apply to a capture");
    SET_TEXT(PATTERN, "a");
    REFUSED(corral_client_wait_for_terminal(client, id, spec, &made, &failure), USAGE, EINVAL);
    SET_TEXT(PATTERN, NULL);
    EXPECT_TEXT(await(id), "match", "a");
}

Test(client_terminal, the_number_of_terminals_can_be_raised)
{
    EXPECT_NUMBER(corral_client_welcome(client), "quotas.terminals", 8);
    int fd = serve("--stdio", NULL), copy = dup(fd);

    SET(MAX_TERMINALS, 0);
    REFUSED(corral_client_adopt_with(copy, spec, &client, &failure), USAGE, EINVAL);
    cr_expect_lt(fcntl(copy, F_GETFD), 0);
    SET(MAX_TERMINALS, 256);
    OK(corral_client_adopt_with(fd, spec, &client, &failure));
    EXPECT_NUMBER(corral_client_welcome(client), "quotas.terminals", 256);
    corral_client_free(client);
    client = NULL;
    cr_expect_gt(wait(NULL), 0);

    SET(MAX_TERMINALS, 9);
    OK(corral_client_start_with(NULL, spec, &client, &failure));
    fresh_spec();
    for (int i = 0; i < 9; i++)
        start("true");
    EXPECT_FAILURE(try_start("true"), LIMIT);
}

Test(client_terminal, only_a_shared_terminal_is_open_to_another_client)
{
    CORRAL_AUTO_CLOSE int fd = serve("--socket", "../socket");
    struct corral_client *other;

    expect_next(fd, "../socket\n");
    OK(corral_client_connect("../socket", &client, &failure));
    SET(MAX_TERMINALS, 1);
    OK(corral_client_connect_with("../socket", spec, &other, &failure));
    EXPECT_NUMBER(corral_client_welcome(other), "quotas.terminals", 1);
    fresh_spec();

    const char *own = start(SHOW_INPUT);
    SET(SHARED, 1);
    const char *shared = start(SHOW_INPUT);
    EXPECT_FAILURE(corral_client_capture_terminal(other, own, spec, &made, &failure), NOT_FOUND);
    ANSWER(corral_client_capture_terminal(other, shared, spec, &made, &failure));

    corral_client_free(other);
    ANSWER(corral_client_shutdown(client, &made, &failure));
    cr_expect_gt(wait(NULL), 0);
}

Test(client_terminal, freeing_the_execution_kills_it_and_keeps_the_screen)
{
    const char *id = "kept";

    SET_TEXT(TERMINAL_ID, id);
    start(SHOW_INPUT);
    struct corral_request *run = made;

    showing(id, "ready");
    corral_request_free(run);
    SET(EXIT, 1);

    struct corral_record *screen = await(id);
    EXPECT_TEXT(screen, "wait_end", "exited");
    EXPECT_TEXT(screen, "lines[0]", "ready");
}

Test(client_terminal, a_start_that_is_cancelled_as_its_answer_comes_leaves_no_terminal)
{
    OK(try_start(SHOW_INPUT));
    cr_assert(is_readable(corral_client_fd(client, &failure), TIMEOUT_S * 1000));
    corral_request_free(made);
    while (corral_record_number(status(), "terminals") > 0)
        ;
}
