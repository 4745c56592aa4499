/*
 * The ferry is a program of its own, so that no launch without it pays for loading OpenSSL.
 */
#include "session/ferry_link.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/message.h"
#include "base/path.h"
#include "network/ferry.h"

enum { PACKETS_MAX = 4 * CORRAL_FERRY_FLOWS_MAX, FLUSH_MAX = 1024 };

struct packet {
    struct corral_link link;
    int fd;
    size_t size;
    uint8_t data[];
};

static struct packet *packet_of(struct corral_link *link)
{
    return CORRAL_OWNER(link, struct packet, link);
}

static void drop(struct corral_ferry_link *link, struct packet *packet)
{
    corral_list_remove(&packet->link);
    link->n_packets--;
    corral_fd_close(&packet->fd);
    explicit_bzero(packet->data, packet->size);
    free(packet);
}

void corral_ferry_link_close(struct corral_ferry_link *link)
{
    if (!link->pid)
        return;
    corral_child_stop(&link->pid);
    corral_fd_close(&link->status_fd);
    corral_watch_close(&link->socket);
    CORRAL_LIST_EACH (packet, &link->packets)
        drop(link, packet_of(packet));
}

void corral_ferry_link_lose(struct corral_ferry_link *link, int errnum, const char *cause)
{
    struct corral_error why;

    corral_error_fill(
        &why, CORRAL_ERROR_SYSTEM, errnum,
        "run it again, and look in the system log for what happened to " CORRAL_FERRY_PROGRAM,
        "the sandbox's network helper %s", cause);
    corral_ferry_link_close(link);
    link->events->lost(link, &why);
}

/* After a failure the socket is shut, which is then heard as the ferry's end. */
static void send_packets(struct corral_ferry_link *link)
{
    ssize_t n = 0;

    CORRAL_LIST_EACH (at, &link->packets) {
        struct packet *packet = packet_of(at);

        n = corral_fd_send(link->socket.fd, packet->data, packet->size,
                           &(struct corral_fds){packet->fd >= 0, {packet->fd}}, MSG_DONTWAIT);
        if (n < 0)
            break;
        drop(link, packet);
    }
    if ((n < 0 && n != -EAGAIN) ||
        corral_watch_for(&link->socket, n < 0 ? EPOLLIN | EPOLLOUT : EPOLLIN) < 0)
        shutdown(link->socket.fd, SHUT_RDWR);
}

void corral_ferry_link_order(struct corral_ferry_link *link, Corral__FerryOrder order, int fd)
{
    size_t size = corral__ferry_order__get_packed_size(&order);
    bool fits = link->pid && link->n_packets < PACKETS_MAX && size <= CORRAL_FERRY_PACKET_MAX;
    struct packet *packet = fits ? malloc(sizeof(*packet) + size) : NULL;

    if (!packet) {
        corral_fd_close(&fd);
        if (link->pid)
            shutdown(link->socket.fd, SHUT_RDWR);
        return;
    }
    *packet = (struct packet){.fd = fd, .size = size};
    corral__ferry_order__pack(&order, packet->data);
    corral_list_insert_before(&link->packets, &packet->link);
    if (link->n_packets++ == 0)
        send_packets(link);
}

/* Returns whether there may be more. */
static bool hear(struct corral_ferry_link *link)
{
    const ProtobufCMessageDescriptor *type = &corral__ferry_news__descriptor;
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    uint8_t data[CORRAL_FERRY_PACKET_MAX];
    int n = corral_check(recv(link->socket.fd, data, sizeof(data), MSG_DONTWAIT | MSG_TRUNC));
    const Corral__FerryNews *news = NULL;
    struct corral_error ignored;

    /* One that exits with an order unread resets the socket, ahead of its last words. */
    if (n == -EAGAIN || n == -ECONNRESET)
        return n == -ECONNRESET;
    if (n > 0 && n <= (int)sizeof(data) &&
        corral_message_check(type, data, (size_t)n, &ignored) == 0)
        news = corral_message_unpack(&arena, type, data, (size_t)n);

    if (n <= 0)
        corral_ferry_link_lose(link, ESRCH, "is gone");
    else if (!news || !link->events->heard(link, news))
        corral_ferry_link_lose(link, EBADMSG, "said something that makes no sense");
    return link->pid != 0;
}

void corral_ferry_link_flush(struct corral_ferry_link *link)
{
    for (int i = 0; i < FLUSH_MAX && link->pid && hear(link); i++)
        ;
}

static void on_socket(struct corral_watch *watch, uint32_t events)
{
    struct corral_ferry_link *link = CORRAL_OWNER(watch, struct corral_ferry_link, socket);

    if (events & EPOLLOUT)
        send_packets(link);
    if (events & ~(uint32_t)EPOLLOUT)
        hear(link);
}

/* It is found from this program's own place, so an installed copy can be moved. */
static int start(const int *fds, size_t n_fds, struct corral_error *err)
{
    static const char *const places[] = {CORRAL_LIBEXEC_FROM_BIN, "."};
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    char self[PATH_MAX] = "";
    int r = corral_check(readlink("/proc/self/exe", self, sizeof(self) - 1));
    const char *folder = r > 0 ? corral_path_parent(&arena, self) : "";

    CORRAL_EACH (place, places) {
        const char *path =
            corral_arena_printf(&arena, "%s/%s/" CORRAL_FERRY_PROGRAM, folder, *place);

        r = *folder ? corral_child_start(path, (char *[]){CORRAL_FERRY_PROGRAM, NULL}, fds, n_fds)
                    : -ENOENT;
        if (r != -ENOENT)
            return r < 0 ? CORRAL_FAIL_SYSTEM(err, -r, "cannot start the network helper %s", path)
                         : r;
    }
    return CORRAL_FAIL(err, UNSUPPORTED, ENOENT, "install all of Corral, and not `corral` alone",
                       "the network helper is not at %s/%s/" CORRAL_FERRY_PROGRAM, folder,
                       places[0]);
}

/* Before its first order. It then closes itself to ptrace, and a /proc with hidepid hides it. */
static int open_status(pid_t pid)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/status", pid);
    return corral_fd_open(AT_FDCWD, path, O_RDONLY, 0);
}

int corral_ferry_link_open(struct corral_ferry_link *link, struct corral_loop *loop,
                           const struct corral_ferry_events *events, const int *fds, size_t n_fds,
                           struct corral_error *err)
{
    int all[CORRAL_CHILD_FDS_MAX], ends[2];

    if (n_fds >= CORRAL_COUNT(all))
        return CORRAL_FAIL_SYSTEM(err, E2BIG, "cannot start the network helper");
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return CORRAL_FAIL_SYSTEM(err, errno, "cannot create a socket for the network helper");
    all[0] = ends[1];
    memcpy(all + 1, fds, n_fds * sizeof(*fds));

    int r = start(all, n_fds + 1, err);
    corral_fd_close(&ends[1]);
    *link = (struct corral_ferry_link){.events = events,
                                       .pid = r > 0 ? r : 0,
                                       .status_fd = r > 0 ? open_status(r) : -1,
                                       .socket = corral_watch_make(loop, ends[0], on_socket)};
    if (r > 0 && (r = corral_watch_for(&link->socket, EPOLLIN)) < 0)
        corral_error_fill_system(err, -r, "cannot watch the network helper");
    if (r < 0) {
        corral_ferry_link_close(link);
        corral_watch_close(&link->socket);
    }
    return r;
}
