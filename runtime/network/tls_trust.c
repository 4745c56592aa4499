/*
 * A system's bundle and its folder hold the same certificates, and OpenSSL is slow to decode one.
 * So each is decoded only the first time that it is met.
 */
#include "network/tls_trust.h"

#include <dirent.h>
#include <fnmatch.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

#include "base/arena.h"
#include "base/digest.h"
#include "base/text.h"

struct loader {
    X509_STORE *store;
    struct corral_arena *arena;
    struct corral_digest *seen;
    size_t n_seen;
};

static bool add(struct loader *loader, const uint8_t *der, long size)
{
    struct corral_digest digest = corral_digest_of(der, (size_t)size);

    CORRAL_EACH_IN (seen, loader->seen, loader->n_seen)
        if (corral_text_is(seen->text, digest.text))
            return true;

    X509 *certificate = d2i_X509_AUX(NULL, &der, size);
    bool added = certificate && X509_STORE_add_cert(loader->store, certificate);
    X509_free(certificate);
    if (added)
        CORRAL_APPEND(loader->arena, loader->seen, loader->n_seen, digest);
    return added;
}

/* Returns how many certificates it holds. */
static int load_file(struct loader *loader, const char *path)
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
            count += add(loader, der, size);
        OPENSSL_free(label);
        OPENSSL_free(header);
        OPENSSL_free(der);
    }
    ERR_clear_error();
    fclose(file);
    return count;
}

/* As for OpenSSL, only files that are named by a hash count, and a folder may be missing. */
static void load_folder(struct loader *loader, const char *path)
{
    DIR *folder = opendir(path);

    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (strspn(entry->d_name, "0123456789abcdef") == 8 &&
            fnmatch(".[0-9]*", entry->d_name + 8, 0) == 0)
            load_file(loader, corral_arena_printf(loader->arena, "%s/%s", path, entry->d_name));
    closedir(folder);
}

int corral_trust_load(X509_STORE *store, const char *file, const char *folders,
                      struct corral_error *err)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    struct loader loader = {.store = store, .arena = &arena};
    int r = load_file(&loader, file ?: X509_get_default_cert_file());

    if (file && r <= 0)
        return CORRAL_FAIL(err, SYSTEM, r < 0 ? -r : EBADMSG,
                           "set SSL_CERT_FILE to a file of PEM certificates, or unset it",
                           "cannot read trusted certificates from %s: %s", file,
                           r < 0 ? strerror(-r) : "it holds none");

    char *rest = corral_arena_strdup(&arena, folders ?: X509_get_default_cert_dir());
    while (rest)
        load_folder(&loader, strsep(&rest, ":"));
    return corral_arena_check(&arena, err);
}
