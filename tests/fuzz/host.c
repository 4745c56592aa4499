/*
 * The host's socket is one more watch on the server's loop.
 */
#include "host.h"

#include <linux/sockios.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/frame.h"
#include "base/message.h"

enum { READ_SIZE = 64 << 10, HANG_US = 60 * 1000000, FDS_MAX = 128 };

static void hear_frame(const struct host *host, const struct corral_frame *frame)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    const ProtobufCMessageDescriptor *type = &corral__reply__descriptor;
    struct corral_error err;

    REQUIRE(corral_message_check(type, frame->body, frame->body_size, &err) == 0);

    const Corral__Reply *reply = corral_message_unpack(&arena, type, frame->body, frame->body_size);
    REQUIRE(reply && reply->body_case);
    if (reply->body_case == CORRAL__REPLY__BODY_ERROR)
        REQUIRE(reply->error->kind && reply->error->errnum > 0 && *reply->error->message);
    host->hear(reply);
}

static void on_readable(struct corral_watch *watch, uint32_t events)
{
    struct host *host = CORRAL_OWNER(watch, struct host, socket);
    uint8_t *room = corral_buffer_reserve(&host->heard, READ_SIZE);
    struct corral_frame frame;

    (void)events;
    REQUIRE(room);

    ssize_t n = read(watch->fd, room, READ_SIZE);
    if (n <= 0) {
        REQUIRE(corral_buffer_size(&host->heard) == 0);
        corral_watch_close(watch);
        return;
    }
    host->heard.end += (size_t)n;
    while (corral_frame_peek(&host->heard, &frame) > 0 && frame.arrived == frame.body_size) {
        hear_frame(host, &frame);
        corral_buffer_consume(&host->heard, frame.header_size + frame.body_size);
    }
}

static int count_descriptors(void)
{
    int count = 0;

    for (int fd = 0; fd < FDS_MAX; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

void host_init(struct host *host, const char *workspace, void (*hear)(const Corral__Reply *))
{
    struct corral_error err;
    sigset_t mask;

    /* The fuzzer keeps its signals, so that it can be interrupted. */
    sigprocmask(SIG_BLOCK, NULL, &mask);
    sigaddset(&mask, SIGPIPE);
    REQUIRE(corral_server_init(&host->server, workspace, &err) == 0);
    corral_watch_close(&host->server.signals);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    host->hear = hear;
    host->server.has_aides = false;
    host->server.supervisor.no_audit = true;
}

void host_connect(struct host *host)
{
    struct corral_error err;
    int ends[2];

    host->descriptors = count_descriptors();
    host->server.stopping = host->server.stopped = false;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    REQUIRE(corral_connection_open(&host->server, corral_fd_copy(ends[1]), ends[1], &err) == 0);
    host->socket = corral_watch_make(&host->server.supervisor.loop, ends[0], on_readable);
    REQUIRE(corral_watch_for(&host->socket, EPOLLIN) == 0);
}

static void on_hang(struct corral_timer *timer)
{
    (void)timer;
    fail(__FILE__, __LINE__, "the server goes on");
}

void host_turn(struct host *host)
{
    struct corral_loop *loop = &host->server.supervisor.loop;
    struct corral_timer hang = {0};
    struct corral_error err;

    corral_timer_start(loop, &hang, HANG_US, on_hang);
    REQUIRE(corral_loop_turn(loop, &err) == 0);
    corral_timer_stop(&hang);
}

void host_send(struct host *host, const uint8_t *data, size_t size, const struct corral_fds *fds)
{
    int unread;

    while (size > 0 && host->socket.fd >= 0) {
        ssize_t n = corral_fd_send(host->socket.fd, data, size, fds, MSG_DONTWAIT);

        if (n < 0)
            return;
        data += n;
        size -= (size_t)n;
        while (ioctl(host->socket.fd, SIOCOUTQ, &unread) == 0 && unread > 0)
            host_turn(host);
    }
}

void host_leave(struct host *host)
{
    shutdown(host->socket.fd, SHUT_WR);
    while (host->socket.fd >= 0 || host->server.n_connections > 0 || host->server.survey)
        host_turn(host);
    REQUIRE(corral_list_empty(&host->server.sessions));
    REQUIRE(count_descriptors() == host->descriptors);
}
