/*
 * Each test has a process of its own, and so its own copy of these variables.
 */
#include "client_fixture.h"

#include <limits.h>
#include <poll.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>

struct corral_client *client;
struct corral_spec *spec;
struct corral_request *made;
_Thread_local struct corral_failure failure;

void set_up(void)
{
    scratch_enter();
    cr_assert(mkdir("home", 0700) == 0 && mkdir("project", 0700) == 0);

    CORRAL_AUTO_FREE char *home = realpath("home", NULL);
    cr_assert(home && setenv("HOME", home, 1) == 0 && chdir("project") == 0);
    cr_assert(setenv("PATH", "/usr/bin:/bin", 1) == 0 && unsetenv("XDG_STATE_HOME") == 0);
    OK(corral_client_start(NULL, &client, &failure));
    spec = corral_spec_new();
}

void tear_down(void)
{
    corral_spec_free(spec);
    corral_client_free(client);
    scratch_remove();
}

void fresh_spec(void)
{
    corral_spec_free(spec);
    spec = corral_spec_new();
}

struct corral_spec *sh(const char *script)
{
    corral_spec_set_list(spec, CORRAL_SPEC_ARGV, LIST("sh", "-c", script));
    return spec;
}

int wait_for(struct corral_request *request, enum corral_event event)
{
    return corral_request_wait(request, event, CORRAL_FOREVER, &failure);
}

struct corral_record *answer(struct corral_request *request)
{
    cr_assert_eq(wait_for(request, CORRAL_EVENT_ANSWERED), CORRAL_EVENT_ANSWERED, "%s",
                 failure.message);
    return corral_request_answer(request);
}

struct corral_record *result(struct corral_request *request)
{
    OK(wait_for(request, CORRAL_EVENT_FINISHED));
    return corral_request_result(request);
}

const char *said(struct corral_request *request)
{
    result(request);
    return corral_request_output(request, STDOUT_FILENO, NULL);
}

struct corral_request *execute(const char *script)
{
    struct corral_request *request;

    OK(corral_client_execute(client, sh(script), &request, &failure));
    return request;
}

struct corral_request *prepare(const char *script)
{
    struct corral_request *request;

    OK(corral_client_prepare(client, sh(script), &request, &failure));
    return request;
}

struct corral_request *open_session(void)
{
    struct corral_request *request;

    OK(corral_client_open_session(client, spec, &request, &failure));
    return request;
}

struct corral_record *status(void)
{
    struct corral_request *request;

    OK(corral_client_status(client, &request, &failure));
    return answer(request);
}

bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) == 1;
}

int serve(const char *option, const char *value)
{
    char path[32], program[PATH_MAX];
    char *argv[] = {program, "serve", (char *)option, (char *)value, NULL};
    posix_spawn_file_actions_t actions;
    int ends[2];

    snprintf(path, sizeof(path), "/proc/%d/exe",
             (int)corral_record_number(corral_client_welcome(client), "server.pid"));
    cr_assert(realpath(path, program));
    corral_client_free(client);
    client = NULL;

    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    cr_assert_eq(posix_spawn(NULL, program, &actions, NULL, argv, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    return ends[0];
}

void expect_sent(int r)
{
    cr_assert_geq(r, 0, "%s", failure.message);
}
