/*
 * The supervisor's half of the SPAWN message in trampoline/wire.h.
 */
#include "session/spawn.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "session/execution.h"
#include "session/secrets.h"

static int open_pty(struct corral_execution *execution, struct corral_error *err)
{
    const struct corral_session *session = execution->session;
    CORRAL_AUTO_CLOSE int root_fd = corral_sandbox_open_root(&session->sandbox);

    if (root_fd < 0)
        return CORRAL_FAIL_SYSTEM(err, -root_fd, "cannot open a terminal in the sandbox");
    return corral_pty_open(root_fd, session->plan->identity.uid, &execution->spawn.pty, err);
}

static int send_order(struct corral_execution *execution, int command_fd, const int stream_fds[3],
                      struct corral_error *err)
{
    const struct corral_spawn *spawn = &execution->spawn;
    struct corral_wire message = {CORRAL_WIRE_SPAWN, .spawn.sole = execution->sole};
    int ends[2];

    if (spawn->pty_streams && open_pty(execution, err) < 0)
        return corral_error_code(err);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return CORRAL_FAIL_SYSTEM(err, errno, "cannot create the command's channel");
    execution->channel.fd = ends[0];

    struct corral_fds fds = {CORRAL_SPAWN_STREAMS,
                             {[CORRAL_SPAWN_CHANNEL] = ends[1],
                              [CORRAL_SPAWN_GATE] = execution->gate.child_fd,
                              [CORRAL_SPAWN_COMMAND] = command_fd}};
    for (unsigned i = 0; i < 3; i++) {
        int fd = spawn->pty_streams & CORRAL_BIT(i) ? spawn->pty.slave_fd : stream_fds[i];

        if (fd >= 0) {
            message.spawn.streams |= (uint8_t)CORRAL_BIT(i);
            fds.items[fds.count++] = fd;
        }
    }

    ssize_t r = corral_fd_send(execution->session->sandbox.control_fd, &message, sizeof(message),
                               &fds, MSG_DONTWAIT);
    corral_fd_close(&ends[1]);

    /* If the sandbox has just died, the session will finish this execution with the reason. */
    if (r < 0 && r != -EPIPE && r != -ECONNRESET)
        return CORRAL_FAIL_SYSTEM(err, (int)-r, "cannot send the command to the sandbox");
    return 0;
}

static int pack(struct corral_session *session, struct corral_command command,
                struct corral_error *err)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};

    return corral_secrets_disguise(session, &command, &arena, err)
               ?: corral_command_pack(&command, session->plan, err);
}

int corral_spawn_start(struct corral_execution *execution, const struct corral_command *command,
                       struct corral_error *err)
{
    struct corral_spawn *spawn = &execution->spawn;
    CORRAL_AUTO_CLOSE int command_fd = pack(execution->session, *command, err);

    if (command_fd < 0)
        return command_fd;
    spawn->pty_streams = command->pty_streams;
    if (!spawn->pty_streams || execution->session->state == CORRAL_SESSION_READY)
        return send_order(execution, command_fd, command->stream_fds, err);

    spawn->command_fd = CORRAL_TAKE_FD(command_fd);
    for (unsigned i = 0; i < 3; i++)
        if (!(spawn->pty_streams & CORRAL_BIT(i)) && command->stream_fds[i] >= 0 &&
            (spawn->stream_fds[i] = corral_fd_copy(command->stream_fds[i])) < 0)
            return CORRAL_FAIL_SYSTEM(err, -spawn->stream_fds[i], "cannot keep a standard stream");
    return 0;
}

static void drop_order(struct corral_spawn *spawn)
{
    corral_fd_close(&spawn->command_fd);
    CORRAL_EACH (fd, spawn->stream_fds)
        corral_fd_close(fd);
}

int corral_spawn_resume(struct corral_execution *execution, struct corral_error *err)
{
    struct corral_spawn *spawn = &execution->spawn;
    int r = spawn->command_fd < 0
                ? 0
                : send_order(execution, spawn->command_fd, spawn->stream_fds, err);

    drop_order(spawn);
    return r;
}

void corral_spawn_close(struct corral_spawn *spawn)
{
    drop_order(spawn);
    corral_pty_close(&spawn->pty);
}
