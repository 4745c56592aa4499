/*
 * UTF-8 that arrives a byte at a time, and may be cut anywhere or be no UTF-8 at all.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { CORRAL_UTF8_MAX = 4, CORRAL_UTF8_REPLACEMENT = 0xfffd };

/* It starts zeroed. */
struct corral_utf8 {
    uint32_t code;
    uint8_t missing;
    uint8_t lowest, highest; /* What the next byte may be. */
};

enum corral_utf8_step {
    CORRAL_UTF8_PARTIAL,
    CORRAL_UTF8_WHOLE,
    CORRAL_UTF8_BROKEN, /* The byte cut a character short, and has to be offered again. */
};

/* Unless the character is partial, it is then in `code`, with U+FFFD for whatever was malformed. */
enum corral_utf8_step corral_utf8_offer(struct corral_utf8 *decoder, uint8_t byte);

/* Writes at most CORRAL_UTF8_MAX bytes, and returns how many. */
size_t corral_utf8_encode(uint32_t code, char *out);
