/*
 * Copies one descriptor to another on the event loop, so that a target can be given a pipe in place
 * of a file, a socket or a terminal of the host's.
 *
 * It never changes a descriptor's flags, which the host shares. It blocks only on a disk, or
 * briefly on a terminal. The caller keeps SIGPIPE blocked.
 */
#pragma once

#include <sys/types.h>

#include "base/censor.h"
#include "base/loop.h"

struct corral_relay_end {
    struct corral_watch watch;
    mode_t type;
    bool pollable;
    bool lacks_nowait; /* The kernel cannot try a single call on it without blocking. */
};

struct corral_relay {
    struct corral_relay_end source, sink;
    char *buffer;
    size_t start, end;

    /* While it is careful, what is lent to the sink has not yet been taken from the source. */
    bool careful;
    size_t lent, total;
    int unread_fd; /* The read end of a sink that is our own pipe, or -1. */

    bool running, draining;
    size_t drain_left;
    int errnum; /* Why data was lost, or 0. */
    void (*done)(struct corral_relay *relay);
    /* If set, sees all that is read. Not for a careful relay. */
    void (*tap)(struct corral_relay *relay, const char *data, size_t size);

    /* If set, all goes through it, before any tap. The relay frees it. Not for a careful relay. */
    struct corral_censor *censor;
    struct corral_timer silence;
    bool spent; /* The censor has had the end. */
};

/* Takes both descriptors. `done` may be NULL. Nothing moves until the relay is resumed. */
void corral_relay_init(struct corral_relay *relay, struct corral_loop *loop, int source_fd,
                       int sink_fd, void (*done)(struct corral_relay *));

/*
 * For standard input, whose sink is a pipe: takes from the source only what the target has read,
 * so that `while read x; do corral run -- true; done < list` sees every line. That is exact for a
 * file, and for the first 256 KiB of a pipe or a socket. Takes the pipe's read end.
 */
void corral_relay_be_careful(struct corral_relay *relay, int unread_fd);

void corral_relay_resume(struct corral_relay *relay);
void corral_relay_pause(struct corral_relay *relay);

/* Delivers what the source holds now, and is then done. `done` may be called before this returns.
 */
void corral_relay_drain(struct corral_relay *relay);

bool corral_relay_is_done(const struct corral_relay *relay);

/* Gives back what was not read, and closes both ends. Harmless on a zeroed or closed relay. */
void corral_relay_close(struct corral_relay *relay);
