/*
 * Feeds raw bytes to a real connection, whole and then in pieces, and checks that:
 *   - every reply is well formed, and every error is typed;
 *   - how the bytes were cut makes no difference to the replies;
 *   - nothing is kept after the connection, not even descriptors that came with the pieces.
 *
 * The first byte chooses the pieces. The quotas are 0, so nothing is ever planned, run or stored.
 */
#include "host.h"

enum { PIECES_MAX = 24, WITH_DESCRIPTORS = 0x80 };

static struct host host;
static uint64_t summary;

static void hear(const Corral__Reply *reply)
{
    REQUIRE(reply->body_case != CORRAL__REPLY__BODY_SESSION &&
            reply->body_case != CORRAL__REPLY__BODY_PREPARED);

    /* How many of these come depends on the time. */
    if (reply->body_case == CORRAL__REPLY__BODY_MONITOR)
        return;

    /* An oversized frame is refused as soon as it starts, and a late id may not have come by then.
     */
    if (reply->body_case == CORRAL__REPLY__BODY_ERROR && reply->error->errnum == EMSGSIZE)
        summary = summary * 31 + EMSGSIZE;
    else
        summary = (summary * 31 + reply->id) * 31 + reply->body_case;
}

static uint64_t feed(const uint8_t *data, size_t size, size_t piece, const struct corral_fds *fds)
{
    summary = 0;
    host_connect(&host);
    for (size_t at = 0; at < size; at += piece)
        host_send(&host, data + at, CORRAL_MIN(piece, size - at), fds);
    host_leave(&host);
    return summary;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    static const char *const no_state[] = {"XDG_STATE_HOME=/dev/null", NULL};

    (void)argc, (void)argv;
    host_init(&host, NULL, hear);
    host.server.quotas.sessions = host.server.quotas.executions = 0;
    host.server.quotas.workers = host.server.quotas.data_queue_bytes = 0;
    host.server.ambient.env = no_state;
    host.server.quotas.requests = 4;

    /* A probe that never ends keeps GetProbe from starting one, and a Shutdown from finishing. */
    host.server.probing = true;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct corral_fds stray = {1, {STDERR_FILENO}};

    if (size < 2)
        return 0;

    size_t piece = 1 + size / PIECES_MAX + (data[0] & ~WITH_DESCRIPTORS);
    uint64_t whole = feed(data + 1, size - 1, size, NULL);
    REQUIRE(feed(data + 1, size - 1, piece, data[0] & WITH_DESCRIPTORS ? &stray : NULL) == whole);
    return 0;
}
