/*
 * libcorral through its public header, against the real supervisor. Where the supervisor has to
 * misbehave, its bytes are written by hand. tests/integration/test_libcorral.py kills the host.
 */
#include <dirent.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "client_fixture.h"
#include "corral/protocol.pb-c.h"

enum { MIB = 1 << 20 };

TestSuite(client, .init = set_up, .fini = tear_down, .timeout = TIMEOUT_S);

static int try_run(void)
{
    struct corral_request *request;

    return corral_client_run(client, sh("true"), &request, &failure);
}

static size_t count_entries(const char *path)
{
    DIR *folder = opendir(path);
    size_t count = 0;

    cr_assert(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

Test(client, one_call_captures_output_and_leaves_nothing_behind)
{
    struct corral_request *run;

    corral_client_free(client);
    client = NULL;

    size_t fds = count_entries("/proc/self/fd"), threads = count_entries("/proc/self/task"), size;
    OK(corral_run(NULL, LIST("sh", "-c", "printf 'a\\0b'; echo no >&2; exit 3"), &run, &failure));
    cr_expect(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
    cr_expect_eq(count_entries("/proc/self/fd"), fds);
    cr_expect_eq(count_entries("/proc/self/task"), threads);

    cr_expect_arr_eq(corral_request_output(run, 1, &size), "a\0b", 4);
    cr_expect_eq(size, 3);
    cr_expect_str_eq(corral_request_output(run, 2, NULL), "no\n");
    cr_expect_str_eq(corral_request_output(run, 0, NULL), "");
    EXPECT_NUMBER(corral_request_result(run), "exit_code", 3);
    corral_request_free(run);
}

Test(client, a_missing_program_is_a_result)
{
    struct corral_request *run;

    OK(corral_run(NULL, LIST("no-such-program"), &run, &failure));
    EXPECT_TEXT(corral_request_result(run), "outcome", "exec_failed");
    EXPECT_TEXT(corral_request_result(run), "error.kind", "exec");
    EXPECT_NUMBER(corral_request_result(run), "exit_code", 127);
    corral_request_free(run);
    REFUSED(corral_run(NULL, NULL, &run, &failure), USAGE, EINVAL);
    cr_expect_eq(corral_run(NULL, NULL, &run, NULL), -EINVAL);
}

Test(client, records_are_read_by_path)
{
    struct corral_record *record = result(execute("true"));

    EXPECT_TEXT(record, "outcome", "exited");
    cr_expect_eq(corral_record_text(record, "outcome"), corral_record_text(record, "outcome"));
    EXPECT_NUMBER(record, "outcome", CORRAL__OUTCOME__OUTCOME_EXITED);
    EXPECT_TEXT(record, "evidence.filesystem", "enforced");
    cr_expect_gt(corral_record_number(record, "usage.wall_us"), 0);
    cr_expect_gt(corral_record_number(record, "evidence.observations"), 0);
    cr_expect_str_not_empty(corral_record_text(record, "evidence.observations[0].text"));
    EXPECT_TEXT(corral_client_welcome(client), "capabilities[0]", "sessions");
    cr_expect(strstr(corral_record_json(record), "\"outcome\": \"exited\""));

    EXPECT_TEXT(record, "error.message", "");
    EXPECT_TEXT(record, "error.kind", "");
    EXPECT_NUMBER(record, "error.errnum", 0);
    EXPECT_NUMBER(record, "policy.files", 0);

    const char *wrong[] = {"",
                           "exit",
                           "exit_codes",
                           "exit_code.x",
                           "exit_code[0]",
                           "evidence",
                           "evidence.",
                           "error.nothing",
                           "notices[0].path",
                           "evidence.observations.text",
                           "evidence.observations[",
                           "evidence.observations[-1].text",
                           "evidence.observations[0]text",
                           "evidence.observations[99999999999999999999].text"};
    CORRAL_EACH (path, wrong) {
        cr_expect_null(corral_record_text(record, *path), "%s", *path);
        cr_expect_eq(corral_record_number(record, *path), -1, "%s", *path);
    }
    cr_expect_null(corral_record_text(record, "exit_code"));
    EXPECT_NUMBER(record, "id", -1);
    EXPECT_NUMBER(NULL, "exit_code", -1);
    cr_expect_null(corral_record_json(NULL));
}

Test(client, the_gate_opens_only_for_the_digest)
{
    struct corral_request *run = prepare("touch ran; echo done");
    const char *digest = corral_record_text(answer(run), "policy_digest");

    EXPECT_TEXT(answer(run), "evidence.network", "enforced");
    REFUSED(corral_request_commit(run, "sha256:0", &failure), MISMATCH, EINVAL);
    cr_expect_str_not_empty(failure.remedy);
    REFUSED(corral_request_signal(run, SIGTERM, 0, &failure), STATE, EBUSY);
    cr_expect_eq(corral_request_next(run, 1, &failure), CORRAL_EVENT_NONE);
    cr_expect(!exists("ran") && !corral_request_result(run));

    OK(corral_request_commit(run, digest, &failure));
    const int events[] = {CORRAL_EVENT_STARTED, CORRAL_EVENT_OUTPUT, CORRAL_EVENT_FINISHED,
                          CORRAL_EVENT_FINISHED};
    CORRAL_EACH (event, events) {
        cr_expect_eq(corral_request_next(run, CORRAL_FOREVER, &failure), *event);
        cr_expect_str_eq(corral_request_output(run, 1, NULL),
                         *event == CORRAL_EVENT_OUTPUT ? "done\n" : "");
    }
    EXPECT_TEXT(corral_request_result(run), "policy_digest", digest);
    cr_expect(exists("ran"));
}

Test(client, what_is_cancelled_or_left_at_the_gate_never_runs)
{
    struct corral_request *held = prepare("touch ran"), *early;

    answer(held);
    corral_request_cancel(held);
    EXPECT_TEXT(result(held), "error.kind", "cancelled");

    /* It may have been answered first, and then the cancellation is in the result. */
    corral_request_cancel(early = prepare("touch ran"));
    wait_for(early, CORRAL_EVENT_FINISHED);
    EXPECT_TEXT(corral_request_result(early), "error.kind", "cancelled");

    corral_spec_set_number(spec, CORRAL_SPEC_GATE_TIMEOUT_MS, 1);
    wait_for(held = prepare("touch ran"), CORRAL_EVENT_FINISHED);
    EXPECT_TEXT(corral_request_result(held), "error.kind", "timeout");
    cr_expect(!exists("ran"));

    fresh_spec();
    result(execute("touch ran"));
    cr_expect(exists("ran"));
}

Test(client, freeing_a_request_ends_its_command)
{
    int ends[2];

    cr_assert_eq(pipe2(ends, O_CLOEXEC), 0);
    corral_spec_set_number(spec, CORRAL_SPEC_STDOUT, ends[1]);
    struct corral_request *run = execute("echo up; exec sleep 1000");
    close(ends[1]);

    expect_next(ends[0], "up\n");
    corral_request_free(run);
    expect_rest(ends[0], "");
}

Test(client, policies_are_json_and_refusals_are_typed)
{
    corral_spec_set_text(spec, CORRAL_SPEC_POLICY, "{\"profile\": \"read-only\"}");
    EXPECT_NUMBER(result(execute("touch made")), "exit_code", 1);
    corral_spec_set_text(spec, CORRAL_SPEC_POLICY, NULL);
    EXPECT_NUMBER(result(execute("touch made")), "exit_code", 0);

    corral_spec_set_text(spec, CORRAL_SPEC_POLICY, "{\"profile\": \"none\"}");
    struct corral_request *run = execute("true");
    REFUSED(wait_for(run, CORRAL_EVENT_ANSWERED), POLICY, EINVAL);
    REFUSED(corral_request_next(run, 0, &failure), POLICY, EINVAL);
    EXPECT_TEXT(corral_request_result(run), "outcome", "refused");
    cr_expect_null(corral_request_answer(run));

    corral_spec_set_text(spec, CORRAL_SPEC_POLICY, "{\"profle\": \"read-only\"}");
    REFUSED(try_run(), POLICY, EINVAL);
    cr_expect(strstr(failure.remedy, "profile"), "%s", failure.remedy);
}

Test(client, a_mistake_in_a_spec_fails_its_use)
{
    static const struct {
        int setting, good, bad, errnum;
    } cases[] = {
        {CORRAL_SPEC_TIMEOUT_MS, 0, -1, ERANGE},
        {CORRAL_SPEC_STDOUT, CORRAL_ROUTE_NULL, -1, EBADF},
        {CORRAL_SPEC_STDOUT, CORRAL_ROUTE_NULL, 1000, EBADF},
        {CORRAL_SPEC_STDOUT, CORRAL_ROUTE_MESSAGES, CORRAL_ROUTE_STDOUT, EINVAL},
    };
    struct corral_request *request;

    CORRAL_EACH (each, cases) {
        corral_spec_set_number(spec, each->setting, each->good);
        OK(try_run());
        corral_spec_set_number(spec, each->setting, each->bad);
        REFUSED(try_run(), USAGE, each->errnum);
        fresh_spec();
    }
    corral_spec_set_number(spec, 1000, 1);
    REFUSED(try_run(), UNSUPPORTED, ENOTSUP);
    fresh_spec();
    corral_spec_set_text(spec, CORRAL_SPEC_READ_ONLY, "yes");
    REFUSED(try_run(), USAGE, EINVAL);
    fresh_spec();

    answer(open_session());
    corral_spec_set_number(spec, CORRAL_SPEC_READ_ONLY, 1);
    REFUSED(corral_client_open_session(client, spec, &request, &failure), USAGE, EINVAL);
    corral_spec_set_number(NULL, CORRAL_SPEC_READ_ONLY, 1);
    REFUSED(corral_client_execute(client, NULL, &request, &failure), SYSTEM, ENOMEM);
}

Test(client, the_context_is_the_hosts_at_the_time_of_the_request)
{
    cr_assert(mkdir("later", 0700) == 0 && chdir("later") == 0 && mkdir("below", 0700) == 0);
    result(execute("touch here ../out"));
    cr_expect(exists("here") && !exists("../out"));

    corral_spec_set_text(spec, CORRAL_SPEC_HOST_CWD, "");
    result(execute("touch out"));
    cr_expect(exists("../out"));

    fresh_spec();
    corral_spec_set_text(spec, CORRAL_SPEC_CWD, "below");
    corral_spec_set_text(spec, CORRAL_SPEC_POLICY, "{\"env\": [\"A\"]}");
    corral_spec_set_list(spec, CORRAL_SPEC_HOST_ENV, LIST("PATH=/usr/bin:/bin", "A=1", "B=2"));
    corral_spec_set_list(spec, CORRAL_SPEC_ENV, LIST("C=3"));
    cr_expect_str_eq(said(execute("echo ${PWD##*/} $A$B$C")), "below 13\n");
}

Test(client, output_that_is_not_taken_holds_up_only_its_own_command)
{
    struct corral_request *slow = execute("head -c 32M /dev/zero; touch done");
    size_t size;

    OK(wait_for(slow, CORRAL_EVENT_OUTPUT));
    result(execute("head -c 64M /dev/zero"));
    cr_expect(!exists("done"));

    result(slow);
    corral_request_output(slow, 1, &size);
    cr_expect(size == 32UL * MIB && exists("done"));
}

Test(client, a_cap_is_reported_and_streams_can_be_joined)
{
    corral_spec_set_number(spec, CORRAL_SPEC_STDERR, CORRAL_ROUTE_STDOUT);
    corral_spec_set_number(spec, CORRAL_SPEC_MAX_OUTPUT_BYTES, 4);
    struct corral_request *under = execute("echo a; echo b >&2"), *over = execute("echo abcd");

    cr_expect_str_eq(said(under), "a\nb\n");
    EXPECT_NUMBER(result(under), "output_truncated", 0);
    cr_expect_str_eq(said(over), "abcd");
    EXPECT_NUMBER(result(over), "output_truncated", 1);
}

Test(client, endless_output_does_not_outlast_a_timeout)
{
    corral_spec_set_number(spec, CORRAL_SPEC_MAX_OUTPUT_BYTES, 256 * MIB);
    struct corral_request *run = execute("yes");

    cr_expect_eq(corral_request_wait(run, CORRAL_EVENT_FINISHED, 20, &failure), CORRAL_EVENT_NONE);
}

Test(client, input_of_any_size_comes_back_in_order)
{
    size_t size = 8UL * MIB, sent = 0, returned;
    CORRAL_AUTO_FREE char *data = malloc(size);

    cr_assert(data);
    for (size_t i = 0; i < size; i++)
        data[i] = (char)(i % 251);
    corral_spec_set_number(spec, CORRAL_SPEC_STDIN, CORRAL_ROUTE_MESSAGES);
    struct corral_request *run = execute("cat");

    while (sent < size) {
        int n = corral_request_write(run, data + sent, size - sent, 0, &failure);

        OK(n);
        if ((sent += (size_t)n) < size)
            cr_assert_eq(wait_for(run, CORRAL_EVENT_WRITABLE), CORRAL_EVENT_WRITABLE);
    }
    OK(corral_request_close_input(run, &failure));
    REFUSED(corral_request_write(run, "x", 1, CORRAL_FOREVER, &failure), STATE, EPIPE);

    result(run);
    const char *output = corral_request_output(run, 1, &returned);
    cr_expect(returned == size && memcmp(output, data, size) == 0);
}

Test(client, writing_stops_when_nobody_reads)
{
    static const char data[4096];
    int n;

    REFUSED(corral_request_write(execute("cat"), "x", 1, 0, &failure), STATE, EBADF);
    corral_spec_set_number(spec, CORRAL_SPEC_STDIN, CORRAL_ROUTE_MESSAGES);

    struct corral_request *run = execute("exec sleep 1000");
    while ((n = corral_request_write(run, data, sizeof(data), 5, &failure)) > 0)
        ;
    cr_expect_eq(n, 0);

    run = execute("head -c 1");
    while ((n = corral_request_write(run, data, sizeof(data), CORRAL_FOREVER, &failure)) > 0)
        ;
    REFUSED(n, STATE, EPIPE);
}

Test(client, the_hosts_own_descriptors_serve_as_streams)
{
    CORRAL_AUTO_CLOSE int in = corral_fd_from_data("in", BYTES("hello\n"));
    CORRAL_AUTO_CLOSE int out = corral_fd_from_data("out", BYTES(""));

    cr_assert_eq(lseek(in, 0, SEEK_SET), 0);
    corral_spec_set_number(spec, CORRAL_SPEC_STDIN, in);
    corral_spec_set_number(spec, CORRAL_SPEC_STDERR, out);
    cr_expect_str_eq(said(execute("cat >&2; echo messages")), "messages\n");
    cr_assert_eq(lseek(out, 0, SEEK_SET), 0);
    expect_rest(out, "hello\n");
}

Test(client, a_frame_larger_than_the_socket_keeps_its_descriptors)
{
    CORRAL_AUTO_CLOSE int out = corral_fd_from_data("out", BYTES(""));
    static char word[100000];
    struct corral_request *run;

    memset(word, 'x', sizeof(word) - 1);
    corral_spec_set_number(spec, CORRAL_SPEC_STDOUT, out);
    corral_spec_set_list(spec, CORRAL_SPEC_ARGV,
                         LIST("sh", "-c", "echo $# ${#5}", "sh", word, word, word, word, word));
    OK(corral_client_run(client, spec, &run, &failure));
    cr_assert_eq(lseek(out, 0, SEEK_SET), 0);
    expect_rest(out, "5 99999\n");
}

Test(client, signals_timeouts_and_cancelling_end_a_command)
{
    struct corral_request *run = execute("exec sleep 1000");

    OK(wait_for(run, CORRAL_EVENT_STARTED));
    REFUSED(corral_request_signal(run, 0, 0, &failure), USAGE, EINVAL);
    REFUSED(corral_request_signal(run, SIGUSR1, 2, &failure), UNSUPPORTED, ENOTSUP);
    OK(corral_request_signal(run, SIGUSR1, CORRAL_SIGNAL_GROUP, &failure));
    EXPECT_NUMBER(result(run), "signal", SIGUSR1);
    REFUSED(corral_request_signal(run, SIGUSR1, 0, &failure), STATE, ESRCH);

    OK(wait_for(run = execute("exec sleep 1000"), CORRAL_EVENT_STARTED));
    corral_request_cancel(run);
    EXPECT_NUMBER(result(run), "signal", SIGKILL);

    corral_spec_set_number(spec, CORRAL_SPEC_TIMEOUT_MS, 1);
    EXPECT_TEXT(result(execute("exec sleep 1000")), "outcome", "timed_out");
}

Test(client, a_session_keeps_state_and_can_be_narrowed)
{
    struct corral_request *session = open_session(), *closing;
    const char *id = corral_record_text(answer(session), "id");

    REFUSED(corral_request_commit(session, "", &failure), USAGE, EINVAL);
    EXPECT_TEXT(status(), "sessions[0].id", id);
    corral_spec_set_text(spec, CORRAL_SPEC_SESSION, id);
    EXPECT_TEXT(result(execute("echo kept > /tmp/note; touch first")), "session", id);
    cr_expect_str_eq(said(execute("cat /tmp/note")), "kept\n");

    corral_spec_set_number(spec, CORRAL_SPEC_READ_ONLY, 1);
    EXPECT_TEXT(result(execute("touch second")), "policy.profile", "read-only");
    cr_expect(exists("first") && !exists("second"));

    OK(corral_client_close_session(client, id, &closing, &failure));
    result(closing);
    EXPECT_TEXT(result(session), "error.kind", "");
    REFUSED(try_run(), NOT_FOUND, ENOENT);
}

Test(client, a_session_ends_with_its_request_or_when_idle)
{
    struct corral_request *session = open_session();

    answer(session);
    corral_request_cancel(session);
    EXPECT_TEXT(result(session), "session", corral_record_text(answer(session), "id"));

    corral_request_free(open_session());
    EXPECT_NUMBER(status(), "sessions", 0);

    /* Here the answer is on its way, unread, when the request is freed. */
    int fd = corral_client_fd(client, &failure);
    session = open_session();
    cr_assert(is_readable(fd, -1));
    corral_request_free(session);
    EXPECT_NUMBER(status(), "sessions", 0);

    corral_spec_set_number(spec, CORRAL_SPEC_IDLE_TIMEOUT_MS, 1);
    EXPECT_TEXT(result(open_session()), "error.kind", "timeout");
}

Test(client, keep_ready_builds_the_next_sandbox)
{
    cr_assert_eq(mkdir(".git", 0700), 0);
    corral_spec_set_text(spec, CORRAL_SPEC_POLICY, "{\"keep_ready\": true}");
    struct corral_request *run = execute("true");

    EXPECT_NUMBER(answer(run), "was_ready", 0);
    /* A mount anywhere on the machine discards a ready sandbox, so it may take more than one. */
    do {
        result(run);
        while (corral_record_number(status(), "ready_sandboxes") == 0)
            ;
    } while (corral_record_number(answer(run = execute("true")), "was_ready") != 1);
}

Test(client, git_devices_nesting_proc_presets_and_limits_can_be_asked_for)
{
    const char *script = "! test -e /proc/self && : >.git/index.lock && echo abc";
    struct corral_request *run;

    cr_assert_eq(mkdir(".git", 0700), 0);
    EXPECT_NUMBER(result(execute(script)), "exit_code", 1);
    corral_spec_set_text(spec, CORRAL_SPEC_POLICY,
                         "{\"allow_git_commit\": true, \"devices\": [\"/dev/no-such*\"],"
                         " \"no_proc\": true, \"presets\": [\"hide-dotenv\"],"
                         " \"limits\": {\"output_bytes\": 2}}");
    struct corral_record *record = result(execute(script));
    EXPECT_TEXT(record, "limit", "output");
    cr_expect(strstr(corral_record_json(record), "\"no_device\""));
    REFUSED(corral_run("{\"allow_userns\": true, \"no_proc\": true}", LIST("true"), &run, &failure),
            POLICY, EINVAL);
}

Test(client, probe_and_shutdown)
{
    struct corral_request *request, *run = execute("exec sleep 1000");

    REFUSED(corral_client_probe(client, 2, &request, &failure), UNSUPPORTED, ENOTSUP);
    OK(corral_client_probe(client, CORRAL_PROBE_REFRESH, &request, &failure));
    EXPECT_NUMBER(answer(request), "ok", 1);

    OK(wait_for(run, CORRAL_EVENT_STARTED));
    OK(corral_client_shutdown(client, &request, &failure));
    result(request);
    EXPECT_NUMBER(result(run), "signal", SIGKILL);
    REFUSED(try_run(), SYSTEM, ECONNRESET);
}

Test(client, the_supervisors_death_fails_everything_and_raises_no_signal)
{
    struct corral_request *run = execute("exec sleep 1000");
    pid_t pid = (pid_t)corral_record_number(corral_client_welcome(client), "server.pid");
    siginfo_t info;
    void *context;

    signal(SIGPIPE, SIG_DFL);
    OK(wait_for(run, CORRAL_EVENT_STARTED));
    corral_request_watch(run, run);
    cr_assert(pid > 0 && kill(pid, SIGKILL) == 0);
    cr_assert_eq(waitid(P_PID, (id_t)pid, &info, WEXITED), 0);

    REFUSED(corral_request_signal(run, SIGTERM, 0, &failure), SYSTEM, ECONNRESET);
    cr_assert(is_readable(corral_client_fd(client, &failure), -1));
    cr_expect_eq(corral_client_poll(client, &context, &failure), 1);
    REFUSED(corral_request_next(run, 0, &failure), SYSTEM, ECONNRESET);
    REFUSED(corral_client_poll(client, &context, &failure), SYSTEM, ECONNRESET);
    REFUSED(try_run(), SYSTEM, ECONNRESET);
}

Test(client, an_event_loop_follows_many_requests)
{
    struct job {
        struct corral_request *request;
        size_t bytes;
    } jobs[8] = {0};
    int fd = corral_client_fd(client, &failure);

    CORRAL_EACH (job, jobs)
        corral_request_watch(job->request = execute("head -c 3M /dev/zero"), job);

    for (size_t left = CORRAL_COUNT(jobs), size; left > 0;) {
        void *context;

        cr_assert(is_readable(fd, -1));
        if (corral_client_poll(client, &context, &failure) != 1)
            continue;

        struct job *job = context;
        int event = corral_request_next(job->request, 0, &failure);
        cr_assert_gt(event, 0);
        corral_request_output(job->request, 1, &size);
        job->bytes += size;
        left -= event == CORRAL_EVENT_FINISHED;
    }
    CORRAL_EACH (job, jobs)
        cr_expect_eq(job->bytes, 3UL * MIB);
    cr_expect(!is_readable(fd, 0));
}

Test(client, the_descriptor_covers_what_was_read_already)
{
    int fd = corral_client_fd(client, &failure);
    struct corral_request *first;

    OK(corral_client_status(client, &first, &failure));
    status();
    cr_expect(!is_readable(fd, 0));
    corral_request_watch(first, first);
    cr_expect(is_readable(fd, 0));
    corral_request_free(first);
    cr_expect(!is_readable(fd, 0));
}

static void *in_thread(void *(*work)(void *), void *argument)
{
    pthread_t thread;
    void *outcome;

    cr_assert(pthread_create(&thread, NULL, work, argument) == 0 &&
              pthread_join(thread, &outcome) == 0);
    return outcome;
}

static void *start_and_execute(void *script)
{
    OK(corral_client_start(NULL, &client, &failure));
    struct corral_request *run = execute(script);
    OK(wait_for(run, CORRAL_EVENT_STARTED));
    return run;
}

Test(client, the_thread_that_started_the_client_may_end)
{
    corral_client_free(client);
    corral_spec_set_number(spec, CORRAL_SPEC_STDIN, CORRAL_ROUTE_MESSAGES);
    struct corral_request *run = in_thread(start_and_execute, "cat");

    OK(try_run());
    OK(corral_request_write(run, BYTES("alive"), CORRAL_FOREVER, &failure));
    OK(corral_request_close_input(run, &failure));
    cr_expect_str_eq(said(run), "alive");
}

/* Returns NULL if every command gave this thread's own letter back. */
static void *echo_letters(void *letter)
{
    char text[50000] = "";
    size_t size = sizeof(text) - 1;
    bool good = true;

    memset(text, *(char *)letter, size);
    for (int i = 0; i < 20 && good; i++) {
        struct corral_request *run = NULL;

        good = corral_client_execute(client, spec, &run, NULL) == 0 &&
               corral_request_write(run, text, size, CORRAL_FOREVER, NULL) == (int)size &&
               corral_request_close_input(run, NULL) == 0 &&
               wait_for(run, CORRAL_EVENT_FINISHED) > 0 &&
               strcmp(corral_request_output(run, 1, NULL), text) == 0 &&
               corral_record_json(corral_client_welcome(client));
        corral_request_free(run);
    }
    return good ? NULL : letter;
}

static void *wait_for_end(void *request)
{
    return wait_for(request, CORRAL_EVENT_FINISHED) > 0 ? corral_request_result(request) : NULL;
}

Test(client, threads_share_a_client_while_one_of_them_waits)
{
    static char letters[] = "abcdefgh";
    pthread_t threads[sizeof(letters) - 1], waiter;
    void *outcome;

    corral_spec_set_text(spec, CORRAL_SPEC_SESSION,
                         corral_record_text(answer(open_session()), "id"));
    struct corral_request *sleeper = execute("exec sleep 1000");
    cr_assert_eq(pthread_create(&waiter, NULL, wait_for_end, sleeper), 0);

    corral_spec_set_number(sh("cat"), CORRAL_SPEC_STDIN, CORRAL_ROUTE_MESSAGES);
    CORRAL_EACH (thread, threads)
        cr_assert_eq(pthread_create(thread, NULL, echo_letters, &letters[thread - threads]), 0);
    CORRAL_EACH (thread, threads)
        cr_expect(pthread_join(*thread, &outcome) == 0 && !outcome);

    OK(corral_request_signal(sleeper, SIGTERM, 0, &failure));
    cr_assert_eq(pthread_join(waiter, &outcome), 0);
    EXPECT_NUMBER(outcome, "signal", SIGTERM);
}

Test(client, a_descriptor_can_be_adopted)
{
    int fd = serve("--stdio", NULL), file = open("/dev/null", O_RDONLY | O_CLOEXEC), end;

    REFUSED(corral_client_adopt(file, &client, &failure), USAGE, ENOTSOCK);
    cr_expect_lt(fcntl(file, F_GETFD), 0);
    OK(corral_client_adopt(fd, &client, &failure));
    OK(try_run());

    corral_client_free(client);
    client = NULL;
    cr_expect(wait(&end) > 0 && end == 0);
}

Test(client, a_detached_session_outlives_its_connection)
{
    CORRAL_AUTO_CLOSE int fd = serve("--socket", "../socket");
    struct corral_request *request;
    int end;

    expect_next(fd, "../socket\n");
    REFUSED(corral_client_connect("../absent", &client, &failure), SYSTEM, ENOENT);
    OK(corral_client_connect("../socket", &client, &failure));
    corral_spec_set_text(spec, CORRAL_SPEC_SESSION, "named");
    corral_spec_set_number(spec, CORRAL_SPEC_DETACHED, 1);
    result(request = open_session());
    corral_request_free(request);
    corral_client_free(client);

    OK(corral_client_connect("../socket", &client, &failure));
    fresh_spec();
    corral_spec_set_text(spec, CORRAL_SPEC_SESSION, "named");
    EXPECT_TEXT(result(execute("true")), "session", "named");
    OK(corral_client_shutdown(client, &request, &failure));
    result(request);
    cr_expect(wait(&end) > 0 && end == 0);
}

Test(client, a_program_that_is_no_supervisor_is_an_error)
{
    struct corral_client *other;

    REFUSED(corral_client_start("/bin/true", &other, &failure), SYSTEM, ECONNRESET);
    REFUSED(corral_client_start("absent", &other, &failure), SYSTEM, ENOENT);
}

/* Adopts a supervisor that says these bytes and no more. */
static int adopt_script(const char *bytes, size_t size)
{
    int ends[2];

    corral_client_free(client);
    client = NULL;
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    cr_assert(corral_fd_write_all(ends[1], bytes, size) == 0 && shutdown(ends[1], SHUT_WR) == 0);
    return corral_client_adopt(ends[0], &client, &failure);
}

/* Reply 1, a Welcome whose only quota is one execution. */
#define WELCOME "\x08\x08\x01\x22\x04\x22\x02\x18\x01"

Test(client, what_a_newer_supervisor_adds_is_ignored_and_nonsense_is_refused)
{
    /* An event of type 50, then a reply to a request that was never made. */
    OK(adopt_script(BYTES("\x03\x92\x03\x00"
                          "\x04\x08\x09\x1a\x00" WELCOME)));

    REFUSED(adopt_script(BYTES("\x02\xff\xff" WELCOME)), PROTOCOL, EBADMSG);
    REFUSED(adopt_script(BYTES("\xff\xff\xff\xff\x7f")), PROTOCOL, EBADMSG);
    REFUSED(adopt_script(BYTES("\x04\x08\x01\x1a\x00")), PROTOCOL, EPROTO);
    REFUSED(adopt_script(BYTES("\x02\x08\x01")), PROTOCOL, EPROTO);
    REFUSED(adopt_script(BYTES("\x02\x12\x00")), PROTOCOL, EPROTO);
    REFUSED(adopt_script(WELCOME, 5), SYSTEM, ECONNRESET);
}

#define RULE(path, action) "{\"path\": \"" path "\", \"action\": \"" action "\"}"
#define FILES(rules) "{\"files\": [" rules "]}"
#define ADD(rules) "{\"add\": [" rules "]}"

/* A file that the default profile hides. */
static void make_note(const char *policy)
{
    CORRAL_AUTO_CLOSE int fd = open("../home/note", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    cr_assert_eq(corral_fd_write_all(fd, BYTES("hello")), 0);
    corral_spec_set_text(spec, CORRAL_SPEC_POLICY, policy);
}

/* From here on the spec is for an execution in that session. */
static struct corral_scope enter(struct corral_request *session)
{
    struct corral_scope scope = {.session = corral_record_text(answer(session), "id")};

    fresh_spec();
    corral_spec_set_text(spec, CORRAL_SPEC_SESSION, scope.session);
    return scope;
}

static struct corral_record *event(struct corral_request *request, enum corral_event wanted)
{
    cr_assert_eq(wait_for(request, wanted), (int)wanted, "%s", failure.message);
    return corral_request_event(request);
}

static uint32_t question(struct corral_request *request)
{
    return (uint32_t)corral_record_number(event(request, CORRAL_EVENT_ASKED), "question.id");
}

static int change(const struct corral_scope *scope, const char *json)
{
    struct corral_request *request;
    int r = corral_client_change_rules(client, scope, json, &request, &failure);

    return r < 0 ? r : wait_for(request, CORRAL_EVENT_FINISHED);
}

static struct corral_record *rules(const struct corral_scope *scope)
{
    struct corral_request *request;

    OK(corral_client_get_rules(client, scope, &request, &failure));
    return answer(request);
}

static struct corral_record *decide(const struct corral_scope *scope, const char *policy)
{
    struct corral_request *request;

    OK(corral_client_decide(client, scope, policy, CORRAL_FILE_READ, "~/note", &request, &failure));
    return answer(request);
}

static struct corral_request *open_file(struct corral_scope scope, const char *path, unsigned flags)
{
    struct corral_request *request;

    OK(corral_client_open_file(client, &scope, path, flags, 0600, &request, &failure));
    return request;
}

Test(client, rules_change_in_a_live_session_and_on_the_server)
{
    make_note("{\"live\": [\"files\"]}");
    struct corral_scope scope = enter(open_session());

    EXPECT_TEXT(decide(&scope, NULL), "action", "deny");
    cr_expect_str_eq(said(execute("cat ../home/note")), "");
    OK(change(&scope, ADD(RULE("~/note", "allow"))));
    EXPECT_NUMBER(rules(&scope), "revision", 1);
    EXPECT_TEXT(rules(&scope), "files[0].path", "~/note");
    EXPECT_TEXT(decide(&scope, NULL), "action", "allow");
    cr_expect_str_eq(said(execute("cat ../home/note")), "hello");

    EXPECT_TEXT(decide(NULL, NULL), "action", "deny");
    EXPECT_TEXT(decide(NULL, FILES(RULE("~/note", "ask"))), "action", "ask");
    EXPECT_NUMBER(rules(NULL), "files", 0);
    OK(change(NULL, ADD(RULE("~/note", "allow"))));
    EXPECT_NUMBER(rules(NULL), "files", 1);
    EXPECT_TEXT(decide(NULL, NULL), "action", "allow");
}

Test(client, a_change_of_rules_is_refused_by_kind)
{
    struct corral_request *fixed = prepare("true"), *live, *other;

    corral_spec_set_text(spec, CORRAL_SPEC_POLICY, "{\"live\": [\"files\"]}");
    answer(fixed);
    answer(live = prepare("true"));
    struct corral_scope scope = {.execution = live};
    OK(change(&scope, ADD(RULE("~/note", "ask"))));
    REFUSED(change(&(struct corral_scope){.execution = fixed}, ADD(RULE("~/note", "ask"))),
            NOT_LIVE, EPERM);
    REFUSED(change(&scope, ADD(RULE("${workspace}/absent", "deny"))), UNENFORCEABLE, ENOENT);
    REFUSED(change(&scope, "{\"ad\": []}"), POLICY, EINVAL);
    REFUSED(change(&scope, "{\"scope\": {}}"), USAGE, EINVAL);

    OK(corral_client_status(client, &other, &failure));
    OK(change(NULL, "{}"));
    const struct corral_scope wrong[] = {{"", NULL}, {"both", live}, {NULL, other}};
    CORRAL_EACH (each, wrong)
        REFUSED(change(each, "{}"), USAGE, EINVAL);
    EXPECT_NUMBER(rules(&scope), "revision", 1);
}

Test(client, a_question_is_answered_or_withdrawn)
{
    make_note(FILES(RULE("~/note", "ask")));
    corral_spec_set_number(spec, CORRAL_SPEC_QUESTIONS, 1);
    struct corral_request *run = execute("cat ../home/note; echo ,; cat ../home/note");
    uint32_t id = question(run);

    EXPECT_TEXT(corral_request_event(run), "question.op", "read");
    OK(corral_client_consent(client, id, CORRAL_CONSENT_NO, &failure));
    REFUSED(corral_client_consent(client, id, CORRAL_CONSENT_ONCE, &failure), NOT_FOUND, ENOENT);
    cr_assert_eq(wait_for(run, CORRAL_EVENT_FINISHED), CORRAL_EVENT_ASKED);
    id = (uint32_t)corral_record_number(corral_request_event(run), "question.id");
    OK(corral_client_consent(client, id, CORRAL_CONSENT_ONCE, &failure));
    cr_expect_str_eq(said(run), ",\nhello");
    cr_expect_null(corral_request_event(run));

    id = question(run = execute("exec cat ../home/note"));
    OK(corral_request_signal(run, SIGKILL, 0, &failure));
    EXPECT_NUMBER(event(run, CORRAL_EVENT_WITHDRAWN), "question", id);
    EXPECT_NUMBER(result(run), "signal", SIGKILL);
}

Test(client, a_question_with_nobody_to_answer_gets_a_no)
{
    static const char policy[] = FILES(RULE("~/note", "ask"));
    struct corral_request *run;
    void *context;

    make_note(policy);
    OK(corral_run(FILES(RULE("~/note", "allow")), LIST("cat", "../home/note"), &run, &failure));
    cr_expect_str_eq(said(run), "hello");
    corral_request_free(run);
    OK(corral_run(policy, LIST("cat", "../home/note"), &run, &failure));
    EXPECT_TEXT(result(run), "denials[0].decided_by", "host");
    corral_request_free(run);

    int fd = corral_client_fd(client, &failure);
    run = execute("cat ../home/note");
    while (!corral_request_result(run) && is_readable(fd, -1))
        OK(corral_client_poll(client, &context, &failure));
    EXPECT_NUMBER(result(run), "exit_code", 1);

    corral_spec_set_number(spec, CORRAL_SPEC_QUESTIONS, 1);
    OK(corral_client_run(client, spec, &run, &failure));
    EXPECT_NUMBER(result(run), "exit_code", 1);
}

Test(client, decisions_are_events_and_denials_are_explained)
{
    make_note(NULL);
    EXPECT_NUMBER(result(execute("cat ../home/note")), "denials", 0);
    corral_spec_set_number(spec, CORRAL_SPEC_EXPLAIN, 1);
    corral_spec_set_number(spec, CORRAL_SPEC_WATCH_DECISIONS, 1);
    struct corral_request *run = execute("cat ../home/note");

    while (
        !strstr(corral_record_text(event(run, CORRAL_EVENT_DECIDED), "decision.target"), "/note"))
        ;
    EXPECT_TEXT(corral_request_event(run), "decision.action", "deny");
    cr_expect_str_not_empty(corral_record_text(result(run), "denials[0].remedy"));
}

Test(client, a_session_hears_about_the_hosts_own_files)
{
    make_note(FILES(RULE("~/note", "ask")));
    struct corral_request *deaf = open_session(), *session, *request;

    corral_spec_set_number(spec, CORRAL_SPEC_QUESTIONS, 1);
    corral_spec_set_number(spec, CORRAL_SPEC_WATCH_DECISIONS, 1);
    session = open_session();
    corral_spec_set_number(spec, CORRAL_SPEC_DETACHED, 1);
    REFUSED(corral_client_open_session(client, spec, &request, &failure), USAGE, EINVAL);

    request = open_file(enter(deaf), "~/note", CORRAL_OPEN_READ);
    EXPECT_TEXT(answer(request), "failure", "access_denied");
    cr_expect_eq(corral_request_take_fd(request), -1);

    struct corral_scope scope = enter(session);
    request = open_file(scope, "~/note", CORRAL_OPEN_READ);
    OK(corral_client_consent(client, question(session), CORRAL_CONSENT_SESSION, &failure));
    EXPECT_TEXT(answer(request), "effect", "opened_existing");
    EXPECT_TEXT(event(session, CORRAL_EVENT_DECIDED), "decision.decided_by", "host");
    EXPECT_NUMBER(rules(&scope), "grants", 1);

    cr_expect_str_eq(said(execute("cat ../home/note")), "hello");
    EXPECT_TEXT(event(session, CORRAL_EVENT_DECIDED), "decision.program", "cat");
}

Test(client, files_are_opened_renamed_and_removed)
{
    struct corral_scope scope = enter(open_session());
    unsigned flags = CORRAL_OPEN_WRITE | CORRAL_OPEN_CREATE | CORRAL_OPEN_EXCLUSIVE;
    struct corral_request *request = open_file(scope, "${workspace}/a", flags);

    EXPECT_TEXT(answer(request), "effect", "created");
    CORRAL_AUTO_CLOSE int fd = corral_request_take_fd(request);
    cr_expect_eq(corral_request_take_fd(request), -1);
    cr_expect_eq(fcntl(fd, F_GETFD), FD_CLOEXEC);
    cr_expect_eq(fcntl(fd, F_GETFL) & O_ACCMODE, O_WRONLY);
    EXPECT_TEXT(answer(request = open_file(scope, "${workspace}/a", flags)), "failure",
                "already_exists");
    EXPECT_TEXT(answer(request), "decision.action", "allow");

    make_file("b");
    OK(corral_client_rename_file(client, &scope, "${workspace}/a", "${workspace}/b",
                                 CORRAL_RENAME_NO_REPLACE, &request, &failure));
    EXPECT_NUMBER(answer(request), "errnum", EEXIST);
    OK(corral_client_rename_file(client, &scope, "${workspace}/a", "${workspace}/b", 0, &request,
                                 &failure));
    EXPECT_TEXT(answer(request), "effect", "renamed");
    REFUSED(corral_client_remove_file(client, &scope, "${workspace}/b", flags, &request, &failure),
            UNSUPPORTED, ENOTSUP);
    OK(corral_client_remove_file(client, &scope, "${workspace}/b", 0, &request, &failure));
    EXPECT_TEXT(answer(request), "effect", "deleted");
    cr_expect(!exists("a") && !exists("b"));
}

Test(client, each_descriptor_reaches_its_own_request_or_is_closed)
{
    struct corral_scope scope = enter(open_session());
    const char *paths[] = {"${workspace}/a", "${workspace}/b", "${workspace}/c", "${workspace}/d"};
    struct corral_request *opens[CORRAL_COUNT(paths)];
    size_t fds = count_entries("/proc/self/fd");
    unsigned flags = CORRAL_OPEN_WRITE | CORRAL_OPEN_CREATE;

    for (size_t i = 0; i < CORRAL_COUNT(paths); i++) {
        corral_request_free(open_file(scope, "${workspace}/unwanted", flags));
        opens[i] = open_file(scope, paths[i], flags);
    }
    for (size_t i = 0; i < CORRAL_COUNT(paths); i++) {
        struct stat held, named;

        EXPECT_TEXT(answer(opens[i]), "failure", "");
        CORRAL_AUTO_CLOSE int fd = corral_request_take_fd(opens[i]);
        cr_assert(fstat(fd, &held) == 0 && stat(strchr(paths[i], '/') + 1, &named) == 0);
        cr_expect_eq(held.st_ino, named.st_ino);
    }
    answer(opens[0] = open_file(scope, paths[0], flags));
    corral_request_free(opens[0]);
    cr_expect_eq(count_entries("/proc/self/fd"), fds);

    struct rlimit limit;
    cr_assert_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1, limit.rlim_max}), 0);
    struct corral_record *outcome = answer(open_file(scope, paths[0], flags));
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
    EXPECT_TEXT(outcome, "failure", "delivery_failed");
    EXPECT_TEXT(answer(open_file(scope, paths[0], flags)), "failure", "");
}

#define EDIT "rm file; echo made >made"

/* The outcome of a request that is made by `call`, which puts it in `made`. */
#define FINISH(call) ((call) ?: wait_for(made, CORRAL_EVENT_FINISHED))
static const char *begin(void)
{
    struct corral_record *begun =
        ANSWER(corral_client_begin_transaction(client, spec, &made, &failure));

    fresh_spec();
    return corral_record_text(begun, "id");
}

Test(client, a_transaction_from_begin_to_prune)
{
    struct corral_record *record;
    size_t size;

    make_file("file");
    corral_spec_set_text(spec, CORRAL_SPEC_LABEL, "try");
    corral_spec_set_list(spec, CORRAL_SPEC_EXCLUDE, LIST("left"));
    const char *id = begin();
    EXPECT_TEXT(record = result(execute(EDIT "; touch left")), "transactions[0]", id);
    EXPECT_TEXT(record, "changes[0].kind", "deleted");

    record = ANSWER(corral_client_diff(client, id, CORRAL_DIFF_PATCH, 1, &made, &failure));
    EXPECT_NUMBER(record, "changes", 1);
    const char *patch = corral_record_bytes(record, "patch", &size);
    cr_expect(size > 6 && memcmp(patch + size - 6, "+made\n", 6) == 0);
    cr_expect_null(corral_record_bytes(record, "omitted", &size));
    EXPECT_TEXT(ANSWER(corral_client_inspect_transaction(client, id, &made, &failure)), "label",
                "try");
    EXPECT_NUMBER(ANSWER(corral_client_list_executions(client, NULL, &made, &failure)),
                  "executions", 1);
    EXPECT_TEXT(ANSWER(corral_client_recover(client, NULL, &made, &failure)),
                "transactions[0].action", "left_alone");

    OK(FINISH(corral_client_rollback_transaction(client, id, 0, &made, &failure)));
    cr_expect(exists("file") && !exists("made") && exists("left"));
    OK(FINISH(corral_client_undo_restore(client, id, 0, &made, &failure)));
    cr_expect(!exists("file") && exists("made"));

    fresh_spec();
    corral_spec_set_number(spec, CORRAL_SPEC_ALL, 1);
    corral_spec_set_text(spec, CORRAL_SPEC_WORKSPACE, "");
    REFUSED(corral_client_prune(client, spec, &made, &failure), USAGE, EINVAL);
    corral_spec_set_text(spec, CORRAL_SPEC_WORKSPACE, NULL);
    EXPECT_TEXT(ANSWER(corral_client_prune(client, spec, &made, &failure)), "dropped[0]", id);
    EXPECT_NUMBER(ANSWER(corral_client_list_transactions(client, NULL, &made, &failure)),
                  "transactions", 0);
}

Test(client, a_refused_restore_leaves_the_later_edits_as_its_result)
{
    const char *id = begin();
    struct corral_request *held = execute("exec sleep 1000");

    answer(held);
    REFUSED(FINISH(corral_client_accept_transaction(client, id, 0, &made, &failure)), BUSY, EBUSY);
    corral_request_cancel(held);
    result(held);
    result(execute("echo made >made"));
    OK(FINISH(corral_client_accept_transaction(client, id, CORRAL_STEP_DISCARD, &made, &failure)));

    result(execute("echo later >made"));
    cr_expect_lt(FINISH(corral_client_restore_transaction(client, id, 0, &made, &failure)), 0);
    cr_expect_eq(failure.kind, CORRAL_FAILURE_CONFLICT);
    EXPECT_TEXT(corral_request_result(made), "changes[0].path", "made");
    REFUSED(corral_client_restore_transaction(client, id, CORRAL_STEP_DISCARD, &made, &failure),
            UNSUPPORTED, ENOTSUP);
    OK(FINISH(corral_client_restore_transaction(client, id, CORRAL_STEP_FORCE, &made, &failure)));
    cr_expect_not(exists("made"));
}

Test(client, a_command_has_a_transaction_of_its_own)
{
    make_file("file");
    corral_spec_set_number(spec, CORRAL_SPEC_TXN, CORRAL_TXN_DRY_RUN);
    EXPECT_NUMBER(result(execute(EDIT)), "rolled_back", 1);
    cr_expect(exists("file") && !exists("made"));
    REFUSED(corral_client_begin_transaction(client, spec, &made, &failure), USAGE, EINVAL);
    corral_spec_set_number(spec, CORRAL_SPEC_TXN, 1LL << 32);
    REFUSED(try_run(), UNSUPPORTED, ENOTSUP);

    fresh_spec();
    cr_expect_null(strstr(corral_record_json(result(execute("true"))), "\"changes\""));
    corral_spec_set_number(spec, CORRAL_SPEC_CHANGES, 1);
    cr_expect(strstr(corral_record_json(result(execute(EDIT))), "\"changes\""));
}

Test(client, a_begin_that_is_cancelled_as_its_answer_comes_does_not_stay_open)
{
    const char *state;

    OK(corral_client_begin_transaction(client, spec, &made, &failure));
    cr_assert(is_readable(corral_client_fd(client, &failure), TIMEOUT_S * 1000));
    corral_request_free(made);
    do
        state = corral_record_text(
            ANSWER(corral_client_list_transactions(client, NULL, &made, &failure)),
            "transactions[0].state");
    while (state && strcmp(state, "accepted") != 0);
}

Test(client, progress_is_an_event)
{
    /* For request 2 a Progress, and then a Pruned. They are read once it has been made. */
    static const char replies[] =
        "\x0e\xd2\x01\x0b\x08\x02\x12\x05prune\x18\x07\x05\x08\x02\xca\x01\x00";
    struct corral_client *scripted;
    int ends[2];

    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    cr_assert_eq(corral_fd_write_all(ends[1], BYTES(WELCOME)), 0);
    OK(corral_client_adopt(ends[0], &scripted, &failure));
    OK(corral_client_prune(scripted, spec, &made, &failure));
    cr_assert_eq(corral_fd_write_all(ends[1], BYTES(replies)), 0);

    EXPECT_NUMBER(event(made, CORRAL_EVENT_PROGRESS), "files", 7);
    cr_expect_eq(corral_request_next(made, 0, &failure), CORRAL_EVENT_ANSWERED);
    close(ends[1]);
    corral_client_free(scripted);
}

Test(client, backups_are_made_found_and_restored)
{
    make_file("file");
    corral_spec_set_text(spec, CORRAL_SPEC_POLICY, "{\"backup\": {\"workspace\": true}}");
    struct corral_scope scope = enter(open_session());

    EXPECT_NUMBER(
        ANSWER(corral_client_back_up(client, &scope, "${workspace}/file", &made, &failure)), "open",
        1);
    EXPECT_TEXT(ANSWER(corral_client_commit_backups(client, &scope, "mine", &made, &failure)),
                "label", "mine");
    const char *id = corral_record_text(result(execute(EDIT)), "id");
    EXPECT_TEXT(
        ANSWER(corral_client_list_backups(client, NULL, "made", scope.session, &made, &failure)),
        "commits[0].id", id);
    EXPECT_TEXT(ANSWER(corral_client_inspect_backup(client, id, 1, &made, &failure)),
                "files[0].path", "made");

    REFUSED(corral_client_restore_backup(client, id, (const char *const[]){NULL}, &made, &failure),
            USAGE, EINVAL);
    EXPECT_TEXT(ANSWER(corral_client_restore_backup(client, id, LIST("made"), &made, &failure)),
                "files[0].status", "removed");
    cr_expect(!exists("file") && !exists("made"));
    OK(FINISH(corral_client_restore_backup(client, id, NULL, &made, &failure)));
    cr_expect(exists("file"));
}
