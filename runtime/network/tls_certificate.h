/*
 * Makes certificates that the strictest verifiers accept. Each function returns NULL on failure.
 */
#pragma once

#include <openssl/x509.h>

X509 *corral_certify_authority(EVP_PKEY *key, const char *id);

/* `host` is a canonical name or an address. */
X509 *corral_certify_host(X509 *authority, EVP_PKEY *authority_key, EVP_PKEY *key,
                          const char *host);
