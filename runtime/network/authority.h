/*
 * What interception needs of a session's authority. Its key is made in memory and never leaves it.
 */
#pragma once

#include <openssl/ssl.h>

#include "network/inspector.h"

/*
 * Each makes one end of a TLS connection, which reads from `in` and writes to `out`, or returns
 * NULL. `host` is a canonical name or an address. It never sees an end of file.
 */

/* A server that has a certificate for the host. */
SSL *corral_authority_pose(struct corral_authority *authority, const char *host,
                           struct corral_buffer *in, struct corral_buffer *out);
/* A client whose handshake fails unless the server proves to be the host. */
SSL *corral_authority_approach(struct corral_authority *authority, const char *host,
                               struct corral_buffer *in, struct corral_buffer *out);
