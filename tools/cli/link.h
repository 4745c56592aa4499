/*
 * The command line as a host: a blocking connection to the server behind a session or a terminal.
 */
#pragma once

#include "base/buffer.h"
#include "base/fd.h"
#include "corral/protocol.pb-c.h"
#include "tools/cli/cli.h"

/* CORRAL_REQUEST(WAIT, wait, &body) is a Request with that body, and no id yet. */
#define CORRAL_REQUEST(CASE, member, value)                                   \
    ((Corral__Request){PROTOBUF_C_MESSAGE_INIT(&corral__request__descriptor), \
                       .body_case = CORRAL__REQUEST__BODY_##CASE, .member = (value)})

/* Replies live in the command's arena. */
struct corral_server_link {
    struct corral_cli *cli;
    int fd;
    bool watch_progress; /* As in Hello. */
    bool to_terminal;    /* What errors call its other end. */
    uint32_t last_id;
    struct corral_buffer received;
    struct corral_fds fds; /* The last that came with a reply, until they are taken. */
};

#define CORRAL_AUTO_LINK __attribute__((cleanup(corral_link_close)))

/* Takes the socket, and shakes hands. */
int corral_link_open(struct corral_server_link *link, int fd) CORRAL_MUST_CHECK;
void corral_link_close(struct corral_server_link *link);

/* Returns the id that it gave the request. `fds` may be NULL. */
int corral_link_send(struct corral_server_link *link, Corral__Request request,
                     const struct corral_fds *fds) CORRAL_MUST_CHECK;

/* Waits for the next message, and reads nothing beyond it. */
int corral_link_receive(struct corral_server_link *link, Corral__Reply **ret_reply)
    CORRAL_MUST_CHECK;

/* The same, for a reply that is not to last as long as the command. */
int corral_link_receive_in(struct corral_server_link *link, struct corral_arena *arena,
                           Corral__Reply **ret_reply) CORRAL_MUST_CHECK;

/* Sends, and waits for the reply. An error reply is a failure. */
int corral_link_call(struct corral_server_link *link, Corral__Request request,
                     Corral__Reply **ret_reply) CORRAL_MUST_CHECK;

int corral_link_status(struct corral_server_link *link, const Corral__Status **ret_status)
    CORRAL_MUST_CHECK;
