/*
 * What an execution's standard output carries from its terminal: raw bytes, or an asciicast.
 *
 * Nothing is dropped while there is a reader, so the owner stops adding when the feed is backed up.
 */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "corral/terminal.pb-c.h"
#include "terminal/utf8.h"

struct corral_feed {
    int fd; /* -1 if there is no feed, or no longer a reader. All else then does nothing. */
    bool asciicast;
    uint64_t start_us;
    uint64_t written, limit;
    bool full; /* The recording has reached its limit, and has said so. */
    struct corral_utf8 decoder;
    struct corral_buffer unwritten;
};

/* Takes the descriptor, unless the spec asks for no feed. */
void corral_feed_open(struct corral_feed *feed, int fd, const Corral__TerminalSpec *spec);

void corral_feed_add_output(struct corral_feed *feed, const uint8_t *data, size_t size);
void corral_feed_add_size(struct corral_feed *feed, const Corral__TerminalSize *size);
/* Accounts for a last character that was cut short. */
void corral_feed_add_end(struct corral_feed *feed);

/* Call it when the pipe has room. It does not block. */
void corral_feed_write(struct corral_feed *feed);
void corral_feed_close(struct corral_feed *feed);
