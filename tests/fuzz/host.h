/*
 * A host and a real server in one process, for the fuzz targets. The server runs only while the
 * host turns its loop. It lasts for the whole run, and each input gets a connection of its own.
 */
#pragma once

#include "require.h"
#include "server/connection.h"

struct host {
    struct corral_server server;
    /* Gets every reply, once it is known to be well formed. */
    void (*hear)(const Corral__Reply *reply);

    struct corral_watch socket; /* Closed when the server hangs up. */
    struct corral_buffer heard;
    int descriptors; /* How many were open before the connection. */
};

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void host_init(struct host *host, const char *workspace, void (*hear)(const Corral__Reply *));
void host_connect(struct host *host);

/* Returns when the server has read it all, or has hung up. `fds` may be NULL. */
void host_send(struct host *host, const uint8_t *data, size_t size, const struct corral_fds *fds);

/* Waits for one event of either side. A long silence is a failure. */
void host_turn(struct host *host);

/* Stops sending, hears the server out, and requires that it has let go of everything. */
void host_leave(struct host *host);
