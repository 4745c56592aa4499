/*
 * The certificates that are trusted upstream. All are read at once, since no file can be opened
 * later.
 */
#pragma once

#include <openssl/x509.h>

#include "base/arena.h"

/* It starts zeroed. */
struct corral_trust {
    struct corral_arena arena;
    struct corral_root *roots;
    size_t n_roots;
};

/* The paths are as SSL_CERT_FILE and SSL_CERT_DIR. NULL is the system's, which may be missing. */
int corral_trust_load(struct corral_trust *trust, const char *file, const char *folders,
                      struct corral_error *err) CORRAL_MUST_CHECK;
void corral_trust_free(struct corral_trust *trust);

/* Has the store, which it must outlast, trust them. */
bool corral_trust_serve(struct corral_trust *trust, X509_STORE *store) CORRAL_MUST_CHECK;
