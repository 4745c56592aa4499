/*
 * Says where the secrets are in files and folders, and never what they are. Trusts no file: it is
 * read as bytes, a piece at a time, whatever its size, and inside a folder no link is followed and
 * only regular files are opened (tests/integration/test_detection.py).
 */
#pragma once

#include "base/progress.h"
#include "base/safe.h"
#include "secrets/detector.h"
#include "secrets/vault.h"

/* Start with the first four set, and `report` initialised. */
struct corral_scanner {
    struct corral_detector *detector;
    struct corral_arena *arena; /* For the report. */
    Corral__SecretScan *report;
    struct corral_error *err;
    struct corral_progress *progress; /* May be NULL. */
    struct corral_safe piece;
};

#define CORRAL_AUTO_SCANNER __attribute__((cleanup(corral_scanner_close)))

void corral_scanner_close(struct corral_scanner *scanner);

/* A detector that knows the stored secrets too, unless the vault is locked. */
int corral_scanner_detector(struct corral_rulebook *rulebook, const char *state,
                            const struct corral_vault_key *key,
                            struct corral_detector **ret_detector, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* What cannot be read or wholly scanned is no failure of these: it goes in the report. */
int corral_scan_text(struct corral_scanner *scanner, const void *text, size_t size)
    CORRAL_MUST_CHECK;
int corral_scan_stream(struct corral_scanner *scanner, int fd, const char *path) CORRAL_MUST_CHECK;
/* A file, a pipe or a folder, or a link to one. */
int corral_scan_path(struct corral_scanner *scanner, const char *path) CORRAL_MUST_CHECK;
