/*
 * All hosts share one key, so a new host costs one signature. OpenSSL's configuration is not read:
 * it could load providers from files.
 */
#include "network/authority.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "base/digest.h"
#include "base/text.h"
#include "network/tls_certificate.h"
#include "network/tls_trust.h"
#include "policy/address.h"
#include "policy/host_name.h"

enum { LEAVES_MAX = 64 };

static const uint8_t protocols[] = "\x08http/1.1";

struct leaf {
    struct corral_host_name host;
    X509 *certificate;
};

struct corral_authority {
    EVP_PKEY *key, *leaf_key;
    X509 *certificate;
    char *pem;
    SSL_CTX *server, *client;
    BIO_METHOD *buffers;
    struct corral_trust trust;
    struct leaf leaves[LEAVES_MAX];
    size_t n_issued; /* The oldest leaf gives way. */
};

static int read_buffer(BIO *bio, char *data, size_t size, size_t *ret_size)
{
    struct corral_buffer *buffer = BIO_get_data(bio);

    BIO_clear_retry_flags(bio);
    *ret_size = CORRAL_MIN(size, corral_buffer_size(buffer));
    if (*ret_size == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(data, corral_buffer_front(buffer), *ret_size);
    corral_buffer_consume(buffer, *ret_size);
    return 1;
}

static int write_buffer(BIO *bio, const char *data, size_t size, size_t *ret_size)
{
    *ret_size = size;
    return corral_buffer_append(BIO_get_data(bio), data, size) == 0;
}

static long control_buffer(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static int choose_protocol(SSL *ssl, const uint8_t **ret_choice, uint8_t *ret_length,
                           const uint8_t *offered, unsigned size, void *context)
{
    (void)ssl, (void)context;
    int r = SSL_select_next_proto((uint8_t **)ret_choice, ret_length, protocols,
                                  sizeof(protocols) - 1, offered, size);
    return r == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);

    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context,
                        SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
}

static bool make_contexts(struct corral_authority *authority)
{
    authority->server = new_context(TLS_server_method());
    authority->client = new_context(TLS_client_method());
    authority->buffers = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "buffer");
    if (!authority->server || !authority->client || !authority->buffers)
        return false;

    SSL_CTX_set_alpn_select_cb(authority->server, choose_protocol, NULL);
    SSL_CTX_set_verify(authority->client, SSL_VERIFY_PEER, NULL);
    return SSL_CTX_set_alpn_protos(authority->client, protocols, sizeof(protocols) - 1) == 0 &&
           corral_trust_serve(&authority->trust, SSL_CTX_get_cert_store(authority->client)) &&
           BIO_meth_set_read_ex(authority->buffers, read_buffer) &&
           BIO_meth_set_write_ex(authority->buffers, write_buffer) &&
           BIO_meth_set_ctrl(authority->buffers, control_buffer);
}

static bool make_identity(struct corral_authority *authority, const char *id)
{
    authority->key = EVP_EC_gen("P-256");
    authority->leaf_key = EVP_EC_gen("P-256");
    if (!authority->key || !authority->leaf_key)
        return false;
    authority->certificate = corral_certify_authority(authority->key, id);

    BIO *text = BIO_new(BIO_s_mem());
    if (text && authority->certificate && PEM_write_bio_X509(text, authority->certificate)) {
        char *data;
        long size = BIO_get_mem_data(text, &data);

        authority->pem = strndup(data, (size_t)size);
    }
    BIO_free(text);
    return authority->pem;
}

int corral_authority_new(const char *trusted_file, const char *trusted_folder,
                         struct corral_authority **ret_authority, struct corral_error *err)
{
    struct corral_id id;
    int r = corral_id_new(&id, err);

    if (r < 0)
        return r;
    struct corral_authority *authority = calloc(1, sizeof(*authority));
    if (!authority)
        return CORRAL_FAIL_MEMORY(err);

    if (OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL) && make_contexts(authority) &&
        make_identity(authority, id.text))
        r = corral_trust_load(&authority->trust, trusted_file, trusted_folder, err);
    else
        r = CORRAL_FAIL(err, SYSTEM, EIO,
                        "check the OpenSSL installation, or leave out `intercept`",
                        "cannot make a certificate authority: %s",
                        ERR_reason_error_string(ERR_get_error()) ?: "out of memory");
    if (r < 0) {
        corral_authority_free(&authority);
        return r;
    }
    *ret_authority = authority;
    return 0;
}

const char *corral_authority_certificate(const struct corral_authority *authority)
{
    return authority->pem;
}

void corral_authority_free(struct corral_authority **authority)
{
    struct corral_authority *old = *authority;

    if (!old)
        return;
    CORRAL_EACH (leaf, old->leaves)
        X509_free(leaf->certificate);
    SSL_CTX_free(old->server);
    SSL_CTX_free(old->client);
    corral_trust_free(&old->trust);
    BIO_meth_free(old->buffers);
    X509_free(old->certificate);
    EVP_PKEY_free(old->key);
    EVP_PKEY_free(old->leaf_key);
    free(old->pem);
    free(old);
    *authority = NULL;
}

static X509 *leaf_for(struct corral_authority *authority, const char *host)
{
    CORRAL_EACH (leaf, authority->leaves)
        if (leaf->certificate && corral_text_is(leaf->host.text, host) &&
            X509_cmp_current_time(X509_get0_notAfter(leaf->certificate)) > 0)
            return leaf->certificate;

    struct leaf *leaf = &authority->leaves[authority->n_issued++ % LEAVES_MAX];
    X509_free(leaf->certificate);
    snprintf(leaf->host.text, sizeof(leaf->host.text), "%s", host);
    leaf->certificate =
        corral_certify_host(authority->certificate, authority->key, authority->leaf_key, host);
    return leaf->certificate;
}

static BIO *wrap(const struct corral_authority *authority, struct corral_buffer *buffer)
{
    BIO *bio = BIO_new(authority->buffers);

    if (bio) {
        BIO_set_data(bio, buffer);
        BIO_set_init(bio, 1);
    }
    return bio;
}

static SSL *new_end(const struct corral_authority *authority, SSL_CTX *context,
                    struct corral_buffer *in, struct corral_buffer *out)
{
    SSL *ssl = SSL_new(context);

    if (!ssl)
        return NULL;
    SSL_set_bio(ssl, wrap(authority, in), wrap(authority, out));
    if (SSL_get_rbio(ssl) && SSL_get_wbio(ssl))
        return ssl;
    SSL_free(ssl);
    return NULL;
}

SSL *corral_authority_pose(struct corral_authority *authority, const char *host,
                           struct corral_buffer *in, struct corral_buffer *out)
{
    X509 *leaf = leaf_for(authority, host);
    SSL *ssl = leaf ? new_end(authority, authority->server, in, out) : NULL;

    if (!ssl || !SSL_use_cert_and_key(ssl, leaf, authority->leaf_key, NULL, 1)) {
        SSL_free(ssl);
        return NULL;
    }
    SSL_set_accept_state(ssl);
    return ssl;
}

static bool expect_host(SSL *ssl, const char *host)
{
    struct corral_address address;

    if (corral_address_parse(host, &address))
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set_tlsext_host_name(ssl, host) && SSL_set1_host(ssl, host);
}

SSL *corral_authority_approach(struct corral_authority *authority, const char *host,
                               struct corral_buffer *in, struct corral_buffer *out)
{
    SSL *ssl = new_end(authority, authority->client, in, out);

    if (!ssl || !expect_host(ssl, host)) {
        SSL_free(ssl);
        return NULL;
    }
    SSL_set_connect_state(ssl);
    return ssl;
}
