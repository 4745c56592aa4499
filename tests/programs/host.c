/*
 * A host that takes one step of a launch at a time: host COMMAND...
 *
 * It prints its supervisor's pid. Then it reads the names of steps, and repeats each when it is
 * done. The command's standard error is the host's own. HOST_PROGRAM or HOST_SOCKET says where the
 * supervisor is, if it is not the one beside the library.
 */
#include <corral.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct host {
    struct corral_client *client;
    struct corral_spec *spec;
    struct corral_request *request;
    struct corral_failure failure;
};

static int wait_for(struct host *host, enum corral_event event)
{
    return corral_request_wait(host->request, event, CORRAL_FOREVER, &host->failure);
}

static int enter_session(struct host *host)
{
    struct corral_spec *spec = corral_spec_new();
    int r = corral_client_open_session(host->client, spec, &host->request, &host->failure);

    corral_spec_free(spec);
    if (r >= 0 && (r = wait_for(host, CORRAL_EVENT_ANSWERED)) >= 0)
        corral_spec_set_text(host->spec, CORRAL_SPEC_SESSION,
                             corral_record_text(corral_request_answer(host->request), "id"));
    return r;
}

static int commit(struct host *host)
{
    const char *digest = corral_record_text(corral_request_answer(host->request), "policy_digest");

    return corral_request_commit(host->request, digest, &host->failure);
}

/* Leaves a child that holds the supervisor's socket open until our input ends. */
static int fork_holder(void)
{
    pid_t pid = fork();

    if (pid < 0)
        err(1, "cannot fork");
    if (pid == 0) {
        close(STDERR_FILENO);
        while (read(STDIN_FILENO, &(char){0}, 1) > 0)
            ;
        _exit(0);
    }
    return 0;
}

static int take_step(struct host *host, const char *step)
{
    if (strcmp(step, "session") == 0)
        return enter_session(host);
    if (strcmp(step, "prepare") == 0)
        return corral_client_prepare(host->client, host->spec, &host->request, &host->failure);
    if (strcmp(step, "held") == 0)
        return wait_for(host, CORRAL_EVENT_ANSWERED);
    if (strcmp(step, "commit") == 0)
        return commit(host);
    if (strcmp(step, "running") == 0)
        return wait_for(host, CORRAL_EVENT_OUTPUT);
    if (strcmp(step, "finished") == 0)
        return wait_for(host, CORRAL_EVENT_FINISHED);
    if (strcmp(step, "fork") == 0)
        return fork_holder();
    errx(2, "there is no step %s", step);
}

int main(int argc, char **argv)
{
    const char *socket = getenv("HOST_SOCKET");
    struct host host = {.spec = corral_spec_new()};
    char step[32];

    (void)argc;
    setlinebuf(stdout);
    corral_spec_set_list(host.spec, CORRAL_SPEC_ARGV, (const char *const *)argv + 1);
    corral_spec_set_number(host.spec, CORRAL_SPEC_STDERR, STDERR_FILENO);

    int r = socket ? corral_client_connect(socket, &host.client, &host.failure)
                   : corral_client_start(getenv("HOST_PROGRAM"), &host.client, &host.failure);
    if (r >= 0)
        printf("%" PRId64 "\n",
               corral_record_number(corral_client_welcome(host.client), "server.pid"));
    while (r >= 0 && scanf("%31s", step) == 1 && (r = take_step(&host, step)) >= 0)
        puts(step);

    if (r < 0)
        warnx("%s", host.failure.message);
    corral_client_free(host.client);
    corral_spec_free(host.spec);
    return r < 0;
}
