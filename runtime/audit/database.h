/*
 * One transaction on a private SQLite file. The library is loaded on demand, since linking it would
 * slow every launch. A file that is damaged, or is of a later version, is never written to.
 */
#pragma once

#include <sqlite3.h>

#include "base/arena.h"
#include "base/progress.h"

#define CORRAL_SQLITE_FUNCTIONS(X)  \
    X(sqlite3_open_v2)              \
    X(sqlite3_close)                \
    X(sqlite3_busy_handler)         \
    X(sqlite3_exec)                 \
    X(sqlite3_prepare_v2)           \
    X(sqlite3_bind_parameter_count) \
    X(sqlite3_bind_text)            \
    X(sqlite3_bind_blob)            \
    X(sqlite3_step)                 \
    X(sqlite3_column_int64)         \
    X(sqlite3_column_blob)          \
    X(sqlite3_column_bytes)         \
    X(sqlite3_finalize)             \
    X(sqlite3_errmsg)               \
    X(sqlite3_system_errno)

enum corral_database_use {
    CORRAL_DATABASE_READ,
    CORRAL_DATABASE_CHANGE,
    CORRAL_DATABASE_CREATE, /* A change that needs the file to be there. */
};

struct corral_database_format {
    const char *file;
    int application_id, version;
    const char *schema;
};

/* Starts with only its first three members set, and must not move. */
struct corral_database {
    struct corral_arena *arena;
    const struct corral_progress *progress; /* May be NULL. */
    struct corral_error *err;

    const char *path;
    sqlite3 *handle;
    sqlite3_stmt *statement; /* The latest. */
#define CORRAL_SQLITE_MEMBER(name) __typeof__(name) *(name);
    CORRAL_SQLITE_FUNCTIONS(CORRAL_SQLITE_MEMBER)
};

/* What ?1, ?2 and ?3 stand for. They must last as long as the statement. */
struct corral_database_parameters {
    const char *texts[2];
    ProtobufCBinaryData blob;
};

#define CORRAL_AUTO_DATABASE __attribute__((cleanup(corral_database_close)))

/* Returns 1 with the transaction begun, or 0 if nothing has ever been stored. */
int corral_database_begin(struct corral_database *db, const char *folder,
                          const struct corral_database_format *format, enum corral_database_use use)
    CORRAL_MUST_CHECK;
int corral_database_commit(struct corral_database *db) CORRAL_MUST_CHECK;
/* Rolls back whatever has not been committed. */
void corral_database_close(struct corral_database *db);

/* These return 1 if there is a row, and 0 if there is none. `parameters` may be NULL. */
int corral_database_ask(struct corral_database *db, const char *sql,
                        const struct corral_database_parameters *parameters) CORRAL_MUST_CHECK;
int corral_database_next(struct corral_database *db) CORRAL_MUST_CHECK;

int64_t corral_database_number(const struct corral_database *db, int column);
/* A copy in the arena, with a NUL after it. One that is over `most` bytes is damage. */
int corral_database_bytes(struct corral_database *db, int column, size_t most,
                          ProtobufCBinaryData *ret_bytes) CORRAL_MUST_CHECK;
