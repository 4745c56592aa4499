/*
 * The certificates that are trusted upstream. All are read at once, since no file can be opened
 * later.
 */
#pragma once

#include <openssl/x509.h>

#include "base/error.h"

/* The paths are as SSL_CERT_FILE and SSL_CERT_DIR. NULL is the system's, which may be missing. */
int corral_trust_load(X509_STORE *store, const char *file, const char *folders,
                      struct corral_error *err) CORRAL_MUST_CHECK;
