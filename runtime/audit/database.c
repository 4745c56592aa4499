/*
 * Only SQLite ever opens the file: closing any other descriptor for it would drop the locks that
 * this process's other threads hold.
 */
#include "audit/database.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/folder.h"
#include "base/path.h"

enum { PATIENCE_SECONDS = 10, RETRY_US = 2000 };

static int load(struct corral_database *db)
{
    void *library = dlopen("libsqlite3.so.0", RTLD_LAZY | RTLD_LOCAL);
    bool complete = library != NULL;

#define LOOK_UP(name) complete = complete && (db->name = dlsym(library, #name));
    CORRAL_SQLITE_FUNCTIONS(LOOK_UP)

    if (!complete)
        return CORRAL_FAIL(db->err, UNSUPPORTED, ELIBACC, "install SQLite (Debian: libsqlite3-0)",
                           "cannot load SQLite: %s", dlerror());
    return 0;
}

static int fail_damaged(struct corral_database *db, const char *why)
{
    return CORRAL_FAIL(db->err, DAMAGED, EBADMSG,
                       "restore it from a copy, or move it away to start afresh",
                       "%s is damaged: %s", db->path, why);
}

static int check(struct corral_database *db, int code)
{
    switch (code) {
    case SQLITE_OK:
    case SQLITE_DONE:
        return 0;
    case SQLITE_ROW:
        return 1;
    case SQLITE_BUSY:
        return CORRAL_FAIL(db->err, BUSY, EBUSY, "try again, or end the program that holds it",
                           "%s has been locked for %d seconds", db->path, PATIENCE_SECONDS);
    case SQLITE_NOTADB:
    case SQLITE_CORRUPT:
    case SQLITE_CONSTRAINT:
    case SQLITE_ERROR: /* The statements are constants, so it is the tables that are wrong. */
        return fail_damaged(db, db->sqlite3_errmsg(db->handle));
    case SQLITE_NOMEM:
        return CORRAL_FAIL_MEMORY(db->err);
    case SQLITE_FULL:
        return CORRAL_FAIL_SYSTEM(db->err, ENOSPC, "cannot write %s", db->path);
    default:
        return CORRAL_FAIL_SYSTEM(db->err, db->sqlite3_system_errno(db->handle) ?: EIO,
                                  "cannot use %s (%s)", db->path, db->sqlite3_errmsg(db->handle));
    }
}

static void end_statement(struct corral_database *db)
{
    db->sqlite3_finalize(db->statement);
    db->statement = NULL;
}

static int execute(struct corral_database *db, const char *sql)
{
    end_statement(db);
    return check(db, db->sqlite3_exec(db->handle, sql, NULL, NULL, NULL));
}

static int wait_for_lock(void *argument, int tries)
{
    const struct corral_database *db = argument;

    if ((db->progress && db->progress->cancelled) || tries >= PATIENCE_SECONDS * 1000000 / RETRY_US)
        return 0;
    usleep(RETRY_US);
    return 1;
}

/* Returns whether it is there. SQLite would make it open to others, and its journal likewise. */
static int find_file(struct corral_database *db, const char *folder, const char *name, bool create)
{
    CORRAL_AUTO_CLOSE int folder_fd = corral_open_private_folder(folder, create, db->err);
    struct stat status;

    if (folder_fd < 0)
        return folder_fd == -ENOENT && !create ? 0 : folder_fd;
    if (create && mknodat(folder_fd, name, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
        return CORRAL_FAIL_SYSTEM(db->err, errno, "cannot create %s", db->path);
    if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT && !create
                   ? 0
                   : CORRAL_FAIL_SYSTEM(db->err, errno, "cannot use %s", db->path);

    /* SQLite takes a file of one byte for an empty one. */
    if (!S_ISREG(status.st_mode) || status.st_size == 1)
        return fail_damaged(db, "it is not a database");
    return 1;
}

/* Returns whether it has its tables. */
static int check_format(struct corral_database *db, const struct corral_database_format *format)
{
    int r = corral_database_ask(db,
                                "SELECT application_id, user_version,"
                                " (SELECT count(*) FROM sqlite_master)"
                                " FROM pragma_application_id, pragma_user_version",
                                NULL);
    if (r < 0)
        return r;

    int64_t id = corral_database_number(db, 0), version = corral_database_number(db, 1);
    if (id == 0 && version == 0 && corral_database_number(db, 2) == 0)
        return 0;
    if (id != format->application_id || version < 1)
        return fail_damaged(db, "it is another program's database");
    if (version > format->version)
        return CORRAL_FAIL(db->err, UNSUPPORTED, EPROTONOSUPPORT, "upgrade Corral",
                           "%s has format version %" PRId64 ", and this Corral knows only %d",
                           db->path, version, format->version);
    return 1;
}

static int create_tables(struct corral_database *db, const struct corral_database_format *format)
{
    const char *sql =
        corral_arena_printf(db->arena, "PRAGMA application_id = %d; PRAGMA user_version = %d; %s",
                            format->application_id, format->version, format->schema);

    return corral_arena_check(db->arena, db->err) ?: execute(db, sql) ?: 1;
}

int corral_database_begin(struct corral_database *db, const char *folder,
                          const struct corral_database_format *format, enum corral_database_use use)
{
    bool create = use == CORRAL_DATABASE_CREATE;
    int r;

    db->path = corral_path_join(db->arena, folder, format->file);
    if ((r = corral_arena_check(db->arena, db->err)) < 0 ||
        (r = find_file(db, folder, format->file, create)) <= 0 || (r = load(db)) < 0 ||
        (r = check(db, db->sqlite3_open_v2(db->path, &db->handle, SQLITE_OPEN_READWRITE, NULL))) <
            0)
        return r;

    /* Removing the journal is what commits, and only EXTRA syncs that. */
    db->sqlite3_busy_handler(db->handle, wait_for_lock, db);
    if ((r = execute(db, "PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON")) < 0 ||
        (r = execute(db, use == CORRAL_DATABASE_READ ? "BEGIN" : "BEGIN IMMEDIATE")) < 0 ||
        (r = check_format(db, format)) != 0)
        return r;
    return create ? create_tables(db, format) : 0;
}

int corral_database_commit(struct corral_database *db)
{
    return execute(db, "COMMIT");
}

void corral_database_close(struct corral_database *db)
{
    if (!db->handle)
        return;
    end_statement(db);
    db->sqlite3_close(db->handle);
    db->handle = NULL;
}

static int bind(struct corral_database *db, const struct corral_database_parameters *parameters)
{
    const ProtobufCBinaryData *blob = &parameters->blob;
    int count = db->sqlite3_bind_parameter_count(db->statement), code = SQLITE_OK;

    for (int i = 0; code == SQLITE_OK && i < count && i < (int)CORRAL_COUNT(parameters->texts); i++)
        code = db->sqlite3_bind_text(db->statement, i + 1, parameters->texts[i], -1, SQLITE_STATIC);

    /* A null pointer would bind NULL, and not an empty value. */
    if (code == SQLITE_OK && count == 3)
        code = db->sqlite3_bind_blob(db->statement, 3, blob->len ? (void *)blob->data : "",
                                     (int)blob->len, SQLITE_STATIC);
    return check(db, code);
}

int corral_database_ask(struct corral_database *db, const char *sql,
                        const struct corral_database_parameters *parameters)
{
    int r;

    end_statement(db);
    if ((r = check(db, db->sqlite3_prepare_v2(db->handle, sql, -1, &db->statement, NULL))) < 0 ||
        (parameters && (r = bind(db, parameters)) < 0))
        return r;
    return corral_database_next(db);
}

int corral_database_next(struct corral_database *db)
{
    return check(db, db->sqlite3_step(db->statement));
}

int64_t corral_database_number(const struct corral_database *db, int column)
{
    return db->sqlite3_column_int64(db->statement, column);
}

int corral_database_bytes(struct corral_database *db, int column, size_t most,
                          ProtobufCBinaryData *ret_bytes)
{
    const void *bytes = db->sqlite3_column_blob(db->statement, column);
    size_t size = (size_t)db->sqlite3_column_bytes(db->statement, column);

    if (size > most)
        return fail_damaged(db, "it holds more than could have been stored");

    uint8_t *copy = corral_arena_alloc(db->arena, size + 1, 1);
    if (!copy || (size && !bytes))
        return CORRAL_FAIL_MEMORY(db->err);
    *ret_bytes = (ProtobufCBinaryData){size, size ? memcpy(copy, bytes, size) : copy};
    return 0;
}
