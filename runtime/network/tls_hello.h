/*
 * Finds the server name in a TLS ClientHello, which it does not trust. Every HTTPS connection comes
 * this way, so it does without OpenSSL, which would need a context and a handshake to say as much.
 */
#pragma once

#include "network/inquirer.h"

enum {
    CORRAL_TLS_HEADER_SIZE = 5,
    CORRAL_TLS_ALERT = 21,
    CORRAL_TLS_HANDSHAKE = 22,
    CORRAL_TLS_CLIENT_HELLO = 1,

    CORRAL_TLS_ACCESS_DENIED = 49,
    CORRAL_TLS_DECODE_ERROR = 50,
};

/* It starts zeroed, and its owner frees `message`. */
struct corral_tls_hello {
    struct corral_buffer message; /* Gathered from the records. */
    size_t scanned;
    bool has_name;
    struct corral_claimed name;
};

/*
 * Looks at the connection's first bytes, and takes none. Returns 1 once the hello is whole, 0
 * before, and -EBADMSG if it is malformed, has several names, or does not fit in a lane.
 */
int corral_tls_hello_read(struct corral_tls_hello *hello, const struct corral_buffer *in)
    CORRAL_MUST_CHECK;

/* Appends a fatal alert, in the clear. */
int corral_tls_alert(struct corral_buffer *out, uint8_t description) CORRAL_MUST_CHECK;
