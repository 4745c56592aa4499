/*
 * The extensions are those that RFC 5280 requires of an authority and of a server.
 */
#include "network/tls_certificate.h"

#include <openssl/x509v3.h>
#include <stdbool.h>
#include <string.h>

#include "base/macro.h"
#include "policy/address.h"

enum {
    BACKDATED_S = 60 * 60,
    AUTHORITY_DAYS = 3650,
    HOST_DAYS = 397, /* Browsers accept no more. */
    SERIAL_BITS = 127,
};

struct extension {
    int nid;
    const char *value;
};

static bool name_as(X509 *certificate, const char *field, const char *text)
{
    return X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), field, MBSTRING_ASC,
                                      (const uint8_t *)text, -1, -1, 0);
}

static X509 *draft(EVP_PKEY *key, const char *name, int days)
{
    X509 *certificate = X509_new();
    BIGNUM *serial = BN_new();
    bool ok = certificate && serial && X509_set_version(certificate, X509_VERSION_3) &&
              BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
              BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
              X509_gmtime_adj(X509_getm_notBefore(certificate), -BACKDATED_S) &&
              X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
              X509_set_pubkey(certificate, key) && name_as(certificate, "O", "Corral") &&
              (strlen(name) > ub_common_name || name_as(certificate, "CN", name));

    BN_free(serial);
    if (ok)
        return certificate;
    X509_free(certificate);
    return NULL;
}

/* Returns the certificate, or frees it. */
static X509 *issue(X509 *certificate, X509 *issuer, EVP_PKEY *issuer_key,
                   const struct extension *extensions, size_t n_extensions)
{
    bool ok = certificate && X509_set_issuer_name(certificate, X509_get_subject_name(issuer));
    X509V3_CTX context = {0};

    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    CORRAL_EACH_IN (extension, extensions, n_extensions) {
        X509_EXTENSION *made =
            ok ? X509V3_EXT_nconf_nid(NULL, &context, extension->nid, extension->value) : NULL;

        ok = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
    }
    if (ok && X509_sign(certificate, issuer_key, EVP_sha256()) > 0)
        return certificate;
    X509_free(certificate);
    return NULL;
}

X509 *corral_certify_authority(EVP_PKEY *key, const char *id)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid:always"},
    };
    char name[ub_common_name];

    snprintf(name, sizeof(name), "Corral session %s", id);
    X509 *certificate = draft(key, name, AUTHORITY_DAYS);
    return issue(certificate, certificate, key, extensions, CORRAL_COUNT(extensions));
}

X509 *corral_certify_host(X509 *authority, EVP_PKEY *authority_key, EVP_PKEY *key, const char *host)
{
    struct corral_address address;
    char alternative[300];
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid:always"},
        {NID_subject_alt_name, alternative},
    };

    snprintf(alternative, sizeof(alternative), "%s:%s",
             corral_address_parse(host, &address) ? "IP" : "DNS", host);
    return issue(draft(key, host, HOST_DAYS), authority, authority_key, extensions,
                 CORRAL_COUNT(extensions));
}
