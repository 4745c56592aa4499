/*
 * Chooses for each of the host's descriptors between /dev/null, passing it through and a relay.
 */
#include "session/streams.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/fd.h"

static const char *const names[] = {"standard input", "standard output", "standard error"};

static bool is_null(const struct stat *status)
{
    return S_ISCHR(status->st_mode) && status->st_rdev == makedev(1, 3);
}

/* A named pipe is a file of the host's, and another user's pipe cannot be opened as /dev/stdout. */
static bool is_own_pipe(int fd, const struct stat *status, uid_t uid)
{
    struct statfs system;

    return S_ISFIFO(status->st_mode) && status->st_uid == uid && fstatfs(fd, &system) == 0 &&
           system.f_type == PIPEFS_MAGIC;
}

static void on_done(struct corral_relay *relay)
{
    struct corral_streams *streams = CORRAL_OWNER(relay, struct corral_stream, relay)->all;

    if (streams->draining && corral_relay_is_done(&streams->items[STDOUT_FILENO].relay) &&
        corral_relay_is_done(&streams->items[STDERR_FILENO].relay)) {
        streams->draining = false;
        streams->drained(streams);
    }
}

int corral_streams_pipe(const struct corral_identity *identity, int ret_ends[2])
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    if (identity->uid != geteuid() && fchown(ends[0], identity->uid, identity->gid) < 0) {
        corral_fd_close(&ends[0]);
        corral_fd_close(&ends[1]);
        return -errno;
    }
    ret_ends[0] = ends[0];
    ret_ends[1] = ends[1];
    return 0;
}

static int open_relay(struct corral_streams *streams, struct corral_loop *loop, int number,
                      int host_fd, const struct corral_identity *identity, struct corral_veil *veil,
                      struct corral_ration *ration)
{
    struct corral_stream *stream = &streams->items[number];
    CORRAL_AUTO_CLOSE int outer_fd = corral_fd_copy(host_fd);
    int ends[2] = {-1, -1}, r = outer_fd < 0 ? outer_fd : corral_streams_pipe(identity, ends);

    if (r < 0)
        return r;

    stream->all = streams;
    if (number == STDIN_FILENO) {
        corral_relay_init(&stream->relay, loop, CORRAL_TAKE_FD(outer_fd), ends[1], NULL);
        corral_relay_be_careful(&stream->relay, ends[0]);
        streams->target_fds[number] = corral_fd_copy(ends[0]);
    } else {
        corral_relay_init(&stream->relay, loop, ends[0], CORRAL_TAKE_FD(outer_fd), on_done);
        streams->target_fds[number] = ends[1];
        if ((r = corral_ration_censor(ration, veil, &stream->relay.censor)) < 0)
            return r;
    }
    return streams->target_fds[number];
}

int corral_streams_open(struct corral_streams *streams, struct corral_loop *loop,
                        const int host_fds[3], const struct corral_identity *identity,
                        struct corral_veil *veil, struct corral_ration *ration,
                        struct corral_error *err)
{
    struct stat status[3] = {0};

    *streams = (struct corral_streams){.target_fds = {-1, -1, -1}, .open = true};
    for (int i = STDIN_FILENO; i <= STDERR_FILENO; i++) {
        int r = host_fds[i] < 0 ? 0 : corral_check(fstat(host_fds[i], &status[i]));

        if (r == 0 && (host_fds[i] < 0 || is_null(&status[i])))
            continue;

        /* With 2>&1, one pipe for both keeps their order. */
        if (r == 0 && i == STDERR_FILENO && status[i].st_dev == status[STDOUT_FILENO].st_dev &&
            status[i].st_ino == status[STDOUT_FILENO].st_ino)
            r = streams->target_fds[i] = corral_fd_copy(streams->target_fds[STDOUT_FILENO]);
        else if (r == 0 && i != STDIN_FILENO && !corral_ration_needs_censor(ration, veil) &&
                 is_own_pipe(host_fds[i], &status[i], identity->uid))
            r = streams->target_fds[i] = corral_fd_copy(host_fds[i]);
        else if (r == 0)
            r = open_relay(streams, loop, i, host_fds[i], identity, veil, ration);

        if (r < 0)
            return CORRAL_FAIL_SYSTEM(err, -r, "cannot set up %s", names[i]);
    }
    return 0;
}

static void close_target_ends(struct corral_streams *streams)
{
    CORRAL_EACH (fd, streams->target_fds)
        corral_fd_close(fd);
}

void corral_streams_start(struct corral_streams *streams)
{
    close_target_ends(streams);
    CORRAL_EACH (stream, streams->items)
        corral_relay_resume(&stream->relay);
}

void corral_streams_drain(struct corral_streams *streams, void (*drained)(struct corral_streams *))
{
    struct corral_stream *output = &streams->items[STDOUT_FILENO];

    corral_relay_pause(&streams->items[STDIN_FILENO].relay);
    corral_relay_drain(&output->relay);
    corral_relay_drain(&streams->items[STDERR_FILENO].relay);

    streams->draining = true;
    streams->drained = drained;
    output->all = streams;
    on_done(&output->relay);
}

int corral_streams_check(const struct corral_streams *streams, struct corral_error *err)
{
    for (int i = STDIN_FILENO; i <= STDERR_FILENO; i++)
        if (streams->items[i].relay.errnum)
            return CORRAL_FAIL_SYSTEM(err, streams->items[i].relay.errnum, "cannot relay %s",
                                      names[i]);
    return 0;
}

int corral_streams_take_pipe(struct corral_streams *streams, int number)
{
    struct corral_relay *relay = &streams->items[number].relay;

    corral_relay_pause(relay);
    return relay->source.watch.loop ? CORRAL_TAKE_FD(relay->source.watch.fd) : -1;
}

void corral_streams_close(struct corral_streams *streams)
{
    if (!streams->open)
        return;
    close_target_ends(streams);
    CORRAL_EACH (stream, streams->items)
        corral_relay_close(&stream->relay);
    streams->open = streams->draining = false;
}
