/*
 * `corral session start`, `list` and `close`. `exec` is in session_exec.c.
 */
#include "tools/cli/session.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/lock.h"
#include "base/schema.h"
#include "base/socket.h"
#include "base/text.h"
#include "launch/state.h"
#include "server/connection.h"
#include "server/listener.h"
#include "tools/cli/policy_options.h"

#define LOCK_SUFFIX ".lock"

enum { IDLE_TIMEOUT_US = 30 * 60 * 1000000, LIST_PATIENCE_SECONDS = 2 };

/* The folder of sessions, and who is looking at it. */
struct registry {
    struct corral_cli *cli;
    int dir_fd;
    struct corral_self self;
};

static void close_registry(struct registry *registry)
{
    corral_fd_close(&registry->dir_fd);
}

#define AUTO_REGISTRY __attribute__((cleanup(close_registry)))

static int open_registry(struct registry *registry, struct corral_cli *cli, bool create)
{
    registry->cli = cli;
    registry->dir_fd =
        corral_state_open((const char *const *)environ, "sessions", create, &cli->err);
    return registry->dir_fd < 0 ? registry->dir_fd : corral_self_init(&registry->self, &cli->err);
}

/* Gives -ENOENT if there is no such session, or if there was one and its server is dead. */
static int find_holder(struct registry *registry, const char *id, struct corral_holder *ret_holder)
{
    struct corral_arena *arena = &registry->cli->arena;
    const char *lock = corral_arena_printf(arena, "%s" LOCK_SUFFIX, id);
    struct corral_error ignored;

    if (strchr(id, '/'))
        return -ENOENT;

    int r = corral_lock_inspect(&registry->self, registry->dir_fd, lock, arena, ret_holder);
    if (r < 0 || ret_holder->liveness != CORRAL_LIVENESS(DEAD))
        return r;

    if (corral_lock_take(&registry->self, registry->dir_fd, lock, 0, &ignored) == 0) {
        unlinkat(registry->dir_fd, id, 0);
        corral_lock_release(&registry->self, registry->dir_fd, lock);
    }
    return -ENOENT;
}

int corral_cli_session_connect(struct corral_server_link *link, const char *id)
{
    struct corral_cli *cli = link->cli;
    AUTO_REGISTRY struct registry registry;
    struct corral_holder holder = {0};

    int r = open_registry(&registry, cli, false);
    if (r < 0 && r != -ENOENT)
        return r;
    if (r == 0 && (r = find_holder(&registry, id, &holder)) == 0 &&
        (r = corral_socket_connect(registry.dir_fd, id)) >= 0)
        return corral_link_open(link, r);

    if (holder.liveness == CORRAL_LIVENESS(UNVERIFIED))
        return CORRAL_FAIL(&cli->err, STATE, -r, "use it where it was started",
                           "the session %s is on another machine or in another container (%s)", id,
                           holder.owner ? holder.owner->host_name : "unknown");
    return CORRAL_FAIL(
        &cli->err, NOT_FOUND, ENOENT,
        "it may have been idle for too long; see `corral session list`, or start another",
        "there is no session \"%.64s\"", id);
}

int corral_cli_session_info(struct corral_server_link *link, Corral__SessionInfo **ret_info)
{
    Corral__GetStatus request = CORRAL__GET_STATUS__INIT;
    Corral__Reply *reply;
    int r = corral_link_call(link, CORRAL_REQUEST(GET_STATUS, get_status, &request), &reply);

    if (r == 0)
        *ret_info = reply->status->n_sessions ? reply->status->sessions[0] : NULL;
    return r;
}

/* Holds nothing of the shell's, so that `id=$(corral session start)` returns. */
static int detach(int *host_fd, int *dir_fd, struct corral_error *err)
{
    enum { HOST_FD = 3, DIR_FD, SPARE_FD };
    int host = fcntl(*host_fd, F_DUPFD, SPARE_FD), dir = fcntl(*dir_fd, F_DUPFD, SPARE_FD);
    int null = open("/dev/null", O_RDWR);

    if (setsid() < 0 || chdir("/") < 0 || dup2(null, STDIN_FILENO) < 0 ||
        dup2(null, STDOUT_FILENO) < 0 || dup2(null, STDERR_FILENO) < 0 ||
        (*host_fd = dup3(host, HOST_FD, O_CLOEXEC)) < 0 ||
        (*dir_fd = dup3(dir, DIR_FD, O_CLOEXEC)) < 0 || close_range(SPARE_FD, ~0U, 0) < 0)
        return CORRAL_FAIL_SYSTEM(err, errno, "cannot put the session in the background");
    return 0;
}

/* Ahead of the protocol, the starter gets one error struct, whose kind is NONE if all is well. */
static int tell_starter(int host_fd, int code, const struct corral_error *err)
{
    static const struct corral_error none;
    int r = corral_fd_write_all(host_fd, code < 0 ? err : &none, sizeof(*err));

    return code < 0 ? code : r;
}

/* The first connection is the starter's, so the server ends if that dies before it has a session.
 */
static int serve_session(struct corral_cli *cli, int host_fd, int dir_fd, const char *id)
{
    struct corral_listener listener;
    struct corral_server server;
    int r;

    if ((r = detach(&host_fd, &dir_fd, &cli->err)) < 0 ||
        (r = corral_server_init(&server, cli->cwd, &cli->err)) < 0)
        return tell_starter(host_fd, r, &cli->err);

    server.transient = true;
    r = tell_starter(host_fd, corral_listener_open(&listener, &server, dir_fd, id, &cli->err),
                     &cli->err);
    if (r == 0)
        r = corral_connection_open(&server, corral_fd_copy(host_fd), host_fd, &cli->err);
    if (r == 0)
        r = corral_server_run(&server, &cli->err);
    corral_listener_close(&listener);
    corral_server_close(&server);
    return r;
}

static int start_server(struct corral_server_link *link, const char *id)
{
    struct corral_cli *cli = link->cli;
    CORRAL_AUTO_CLOSE int dir_fd =
        corral_state_open((const char *const *)environ, "sessions", true, &cli->err);
    int ends[2];

    if (dir_fd < 0)
        return dir_fd;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return CORRAL_FAIL_SYSTEM(&cli->err, errno, "cannot create a socket");

    int pid = corral_check(fork());
    if (pid == 0)
        exit(serve_session(cli, ends[1], dir_fd, id) < 0);
    corral_fd_close(&ends[1]);
    link->fd = ends[0];
    if (pid < 0 || corral_fd_read_all(link->fd, &cli->err, sizeof(cli->err)) != sizeof(cli->err))
        return CORRAL_FAIL_SYSTEM(&cli->err, pid < 0 ? -pid : ESRCH,
                                  "cannot start the session's supervisor");
    return cli->err.kind ? corral_error_code(&cli->err) : corral_link_open(link, link->fd);
}

int corral_cli_session_start(struct corral_cli *cli)
{
    CORRAL_AUTO_LINK struct corral_server_link link = {.cli = cli, .fd = -1};
    Corral__OpenSession request = CORRAL__OPEN_SESSION__INIT;
    uint64_t idle_us = IDLE_TIMEOUT_US;
    struct corral_id id;
    Corral__Reply *reply;
    int r;

    if ((r = corral_cli_policy(cli, &request.policy)) < 0 ||
        (r = corral_cli_duration(cli, CORRAL_OPTION_IDLE, &idle_us)) < 0 ||
        (r = corral_id_new(&id, &cli->err)) < 0 || (r = start_server(&link, id.text)) < 0)
        return r;

    request.id = id.text;
    request.detached = true;
    request.idle_timeout_ms = (idle_us + 999) / 1000;
    if ((r = corral_link_call(&link, CORRAL_REQUEST(OPEN_SESSION, open_session, &request),
                              &reply)) < 0)
        return r;

    if (corral_cli_option(cli, CORRAL_OPTION_JSON))
        return corral_cli_print_json(cli, &reply->session->base, 0);
    corral_cli_print("%s", id.text);
    return 0;
}

int corral_cli_session_close(struct corral_cli *cli)
{
    CORRAL_AUTO_LINK struct corral_server_link link = {.cli = cli, .fd = -1};
    Corral__CloseSession request = CORRAL__CLOSE_SESSION__INIT;
    Corral__Reply *reply;
    int r = corral_cli_session_connect(&link, cli->operands[0]);

    request.session = cli->operands[0];
    return r < 0 ? r
                 : corral_link_call(&link, CORRAL_REQUEST(CLOSE_SESSION, close_session, &request),
                                    &reply);
}

/* NULL if the session is over. One whose server cannot be asked is described from its lock. */
static Corral__SessionInfo *describe(struct registry *registry, char *id)
{
    CORRAL_AUTO_LINK struct corral_server_link link = {.cli = registry->cli, .fd = -1};
    struct timeval patience = {.tv_sec = LIST_PATIENCE_SECONDS};
    Corral__SessionInfo *info = NULL;
    struct corral_holder holder;

    if (find_holder(registry, id, &holder) < 0)
        return NULL;

    int r = corral_socket_connect(registry->dir_fd, id);
    if (r >= 0) {
        setsockopt(r, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
        if ((r = corral_link_open(&link, r)) == 0)
            r = corral_cli_session_info(&link, &info);
    }
    if (r == 0 || (r != -EAGAIN && holder.liveness != CORRAL_LIVENESS(UNVERIFIED)))
        return info;

    if ((info = corral_schema_new(&registry->cli->arena, &corral__session_info__descriptor))) {
        info->id = id;
        info->owner = holder.owner;
        info->liveness = holder.liveness;
    }
    return info;
}

static int is_lock(const struct dirent *entry)
{
    const char *dot = strchr(entry->d_name, '.');

    return dot && dot != entry->d_name && corral_text_is(dot, LOCK_SUFFIX);
}

static int gather(struct corral_cli *cli, Corral__SessionList *list)
{
    AUTO_REGISTRY struct registry registry;
    CORRAL_AUTO_FREE struct dirent **locks = NULL;

    int r = open_registry(&registry, cli, false);
    if (r < 0)
        return r == -ENOENT ? 0 : r;

    int count = scandirat(registry.dir_fd, ".", &locks, is_lock, alphasort);
    if (count < 0)
        return CORRAL_FAIL_SYSTEM(&cli->err, errno, "cannot list the sessions");

    for (int i = 0; i < count; i++) {
        const char *name = locks[i]->d_name;
        Corral__SessionInfo *info =
            describe(&registry, corral_arena_strndup(&cli->arena, name, strcspn(name, ".")));

        if (info)
            CORRAL_APPEND(&cli->arena, list->sessions, list->n_sessions, info);
        free(locks[i]);
    }
    return corral_arena_check(&cli->arena, &cli->err);
}

int corral_cli_session_list(struct corral_cli *cli)
{
    Corral__SessionList list = CORRAL__SESSION_LIST__INIT;
    int r = gather(cli, &list);

    if (r < 0 || corral_cli_option(cli, CORRAL_OPTION_JSON))
        return r < 0 ? r : corral_cli_print_json(cli, &list.base, 0);

    CORRAL_EACH_IN (item, list.sessions, list.n_sessions) {
        const Corral__SessionInfo *info = *item;

        corral_cli_print("%s  %-10s  %-15s  %u running  %s", info->id,
                         corral_schema_word(&corral__liveness__descriptor, info->liveness).text,
                         info->profile, info->executions, info->workspace);
    }
    return 0;
}
