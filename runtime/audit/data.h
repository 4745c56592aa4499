/*
 * Host data: keys and values in named spaces, in the file data.sqlite of the state folder.
 *
 * Each call is one transaction, and is on the disk when it returns. Any number of threads and
 * processes may call at once. Nothing in a request is trusted
 * (tests/integration/test_host_data.py).
 */
#pragma once

#include "audit/database.h"
#include "corral/data.pb-c.h"

/* A space's bytes, and the total, count keys and values. */
enum {
    CORRAL_DATA_NAME_MAX = 64,
    CORRAL_DATA_KEY_MAX = 1 << 10,
    CORRAL_DATA_VALUE_MAX = 1 << 20,
    CORRAL_DATA_SPACE_KEYS_MAX = 10000,
    CORRAL_DATA_SPACE_BYTES_MAX = 16 << 20,
    CORRAL_DATA_SPACES_MAX = 256,
    CORRAL_DATA_BYTES_MAX = 64 << 20,
    CORRAL_DATA_PAGE_KEYS = 1000,
};

struct corral_data {
    const char *folder;
    struct corral_arena *arena;             /* Holds the answers. */
    const struct corral_progress *progress; /* Cancelling ends a wait for a lock. May be NULL. */
    struct corral_error *err;
};

int corral_data_put(const struct corral_data *data, const Corral__PutData *request)
    CORRAL_MUST_CHECK;
int corral_data_get(const struct corral_data *data, const Corral__DataKey *request,
                    Corral__Datum **ret_datum) CORRAL_MUST_CHECK;
int corral_data_remove(const struct corral_data *data, const Corral__DataKey *request,
                       Corral__Datum **ret_datum) CORRAL_MUST_CHECK;
int corral_data_list(const struct corral_data *data, const Corral__ListData *request,
                     Corral__DataKeys **ret_keys) CORRAL_MUST_CHECK;
int corral_data_clear(const struct corral_data *data, const Corral__ClearData *request,
                      Corral__DataKeys **ret_keys) CORRAL_MUST_CHECK;
