/*
 * Rewrites a file's text with a stand-in for each secret in it, byte for byte. The text is hostile.
 *
 * A secret that cannot have a key, because it is too short or too long or the keyring is full,
 * becomes a row of "x". Tested in test_secret_files.py.
 */
#pragma once

#include "secrets/detector.h"
#include "secrets/keyring.h"
#include "secrets/vault.h"

struct corral_disguise {
    const char *path; /* New keys are named after it. */
    const char *name; /* It tells the format. */
    char **hosts;     /* For a secret whose entry names none. */
    size_t n_hosts;
    /* A key from an earlier entry may gain this one's hosts. Not if a target can write the file. */
    bool widens;

    struct corral_keyring *keyring; /* Not held. */
    const struct corral_vault *vault;
    struct corral_detector *detector;
};

/* Fails if the text cannot be wholly scanned. */
int corral_disguise_text(const struct corral_disguise *disguise, const struct corral_safe *text,
                         struct corral_safe *ret_shown, struct corral_error *err) CORRAL_MUST_CHECK;

/* Reads a regular file for that. One of more than `limit` bytes gives -EFBIG. */
int corral_disguise_read(int fd, size_t limit, struct corral_safe *ret_text) CORRAL_MUST_CHECK;
