/*
 * libcorral. It is a guest in the host's process: it starts no thread, keeps no global state, and
 * never forks, prints, exits or touches a signal. It trusts the supervisor, which may be newer.
 *
 *   client.c    connecting, and making requests    channel.c   the socket, and who reads it
 *   request.c   a request's life and its events    inbox.c     which request a frame is for
 *   steering.c  commit, input, signals, cancel     news.c      the descriptor for an event loop
 *   spec.c      what the caller asks               record.c    what the supervisor answers
 *   order.c     the request that a spec makes      terminals.c driving a terminal
 *   child.c     starting the supervisor            run.c       the one-call forms
 *   files.c     rules, decisions and files         notices.c   questions, and decisions as events
 *   undo.c      transactions and the journal       backups.c   backups, and restoring them
 *   network.c   hosts and the threat list          commands.c  deciding on a command
 *   audit.c     the audit log and the monitor      data.c      host data
 *   subscription.c  the events that a client has subscribed to
 */
#pragma once

#include "base/list.h"
#include "client/channel.h"
#include "client/record.h"

struct corral_client {
    struct corral_channel channel;
    int child_pidfd; /* The supervisor, if we started it. */
    struct corral_record welcome;
    size_t write_size, acknowledge_size; /* From its quotas. */

    /* The channel's lock guards the rest. */
    uint64_t n_ids;
    struct corral_link requests;  /* Newest first: the old ones are mostly idle sessions. */
    struct corral_link news;      /* The watched requests that have an event. */
    struct corral_link questions; /* Open, and put to some request. */
    struct corral_link unheard;   /* Open, with nobody to answer. Each is owed a no. */
    int epoll_fd, bell_fd;        /* Made only for a caller who asks. */
    bool ringing;
};

/* Ends the connection, and the supervisor if it is ours. The requests can still be read. */
void corral_client_disconnect(struct corral_client *client);
