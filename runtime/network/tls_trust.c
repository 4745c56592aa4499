/*
 * OpenSSL is slow to decode a certificate, and a system has hundreds, of which a session needs one
 * or two. So only their subjects are decoded at first, and the rest when a chain leads to one.
 */
#include "network/tls_trust.h"

#include <dirent.h>
#include <fnmatch.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

#include "base/text.h"

struct corral_root {
    X509_NAME *subject;
    const uint8_t *der; /* NULL once it is in the store. */
    long size;
};

/* The layout is in RFC 5280, section 4.1. */
static X509_NAME *subject_of(const uint8_t *at, long size)
{
    enum { WRAPPERS = 2, FIELDS_BEFORE = 4, FAILED = 0x80 };
    const uint8_t *end = at + size;

    for (int passed = 0; passed < WRAPPERS + FIELDS_BEFORE;) {
        int tag, class;

        if (ASN1_get_object(&at, &size, &tag, &class, end - at) & FAILED)
            return NULL;
        if (passed >= WRAPPERS)
            at += size;
        passed += class == V_ASN1_UNIVERSAL; /* The version is not, and may be left out. */
    }
    return d2i_X509_NAME(NULL, &at, end - at);
}

static bool add(struct corral_trust *trust, const uint8_t *der, long size)
{
    /* A system's bundle and its folder hold the same ones. */
    CORRAL_EACH_IN (root, trust->roots, trust->n_roots)
        if (root->size == size && memcmp(root->der, der, (size_t)size) == 0)
            return true;

    uint8_t *copy = corral_arena_alloc(&trust->arena, (size_t)size, 1);
    X509_NAME *subject = copy ? subject_of(der, size) : NULL;
    size_t before = trust->n_roots;

    if (subject)
        CORRAL_APPEND(&trust->arena, trust->roots, trust->n_roots,
                      (struct corral_root){subject, memcpy(copy, der, (size_t)size), size});
    if (trust->n_roots == before)
        X509_NAME_free(subject);
    return trust->n_roots > before;
}

/* Returns how many certificates it holds. */
static int load_file(struct corral_trust *trust, const char *path)
{
    FILE *file = fopen(path, "re");
    char *label, *header;
    uint8_t *der;
    long size;
    int count = 0;

    if (!file)
        return -errno;
    while (PEM_read(file, &label, &header, &der, &size)) {
        if (corral_text_is(label, PEM_STRING_X509) ||
            corral_text_is(label, PEM_STRING_X509_TRUSTED))
            count += add(trust, der, size);
        OPENSSL_free(label);
        OPENSSL_free(header);
        OPENSSL_free(der);
    }
    ERR_clear_error();
    fclose(file);
    return count;
}

/* As for OpenSSL, only files that are named by a hash count, and a folder may be missing. */
static void load_folder(struct corral_trust *trust, const char *path)
{
    DIR *folder = opendir(path);

    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (strspn(entry->d_name, "0123456789abcdef") == 8 &&
            fnmatch(".[0-9]*", entry->d_name + 8, 0) == 0)
            load_file(trust, corral_arena_printf(&trust->arena, "%s/%s", path, entry->d_name));
    closedir(folder);
}

int corral_trust_load(struct corral_trust *trust, const char *file, const char *folders,
                      struct corral_error *err)
{
    int r = load_file(trust, file ?: X509_get_default_cert_file());

    if (file && r <= 0)
        return CORRAL_FAIL(err, SYSTEM, r < 0 ? -r : EBADMSG,
                           "set SSL_CERT_FILE to a file of PEM certificates, or unset it",
                           "cannot read trusted certificates from %s: %s", file,
                           r < 0 ? strerror(-r) : "it holds none");

    char *rest = corral_arena_strdup(&trust->arena, folders ?: X509_get_default_cert_dir());
    while (rest)
        load_folder(trust, strsep(&rest, ":"));
    return corral_arena_check(&trust->arena, err);
}

void corral_trust_free(struct corral_trust *trust)
{
    CORRAL_EACH_IN (root, trust->roots, trust->n_roots)
        X509_NAME_free(root->subject);
    corral_arena_free(&trust->arena);
    *trust = (struct corral_trust){0};
}

static int find_issuer(X509 **ret_issuer, X509_STORE_CTX *context, X509 *certificate)
{
    X509_STORE *store = X509_STORE_CTX_get0_store(context);
    struct corral_trust *trust = X509_STORE_get_ex_data(store, 0);

    CORRAL_EACH_IN (root, trust->roots, trust->n_roots) {
        if (!root->der || X509_NAME_cmp(root->subject, X509_get_issuer_name(certificate)) != 0)
            continue;

        const uint8_t *at = root->der;
        X509 *decoded = d2i_X509_AUX(NULL, &at, root->size);
        if (decoded && X509_STORE_add_cert(store, decoded))
            root->der = NULL;
        X509_free(decoded);
    }
    return X509_STORE_CTX_get1_issuer(ret_issuer, context, certificate);
}

bool corral_trust_serve(struct corral_trust *trust, X509_STORE *store)
{
    X509_STORE_set_get_issuer(store, find_issuer);
    return X509_STORE_set_ex_data(store, 0, trust);
}
