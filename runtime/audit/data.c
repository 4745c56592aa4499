/*
 * Every statement is a constant: names, keys and values are only ever bound to one.
 */
#include "audit/data.h"

#include <inttypes.h>
#include <string.h>

#include "base/schema.h"
#include "base/text.h"

#define ROW_BYTES(row) "length(CAST(" row ".key AS BLOB)) + length(" row ".value)"

/* The triggers keep each space's sums, so that a put need not add them up. */
static const struct corral_database_format format = {
    .file = "data.sqlite",
    .application_id = 0x4372726c, /* "Crrl" */
    .version = 1,
    /* clang-format off */
    .schema =
        "CREATE TABLE data (space TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL,"
        " PRIMARY KEY (space, key));"
        "CREATE TABLE spaces (name TEXT PRIMARY KEY, keys INTEGER NOT NULL,"
        " bytes INTEGER NOT NULL) WITHOUT ROWID;"
        "CREATE TRIGGER added AFTER INSERT ON data BEGIN"
        " INSERT OR IGNORE INTO spaces VALUES (new.space, 0, 0);"
        " UPDATE spaces SET keys = keys + 1, bytes = bytes + " ROW_BYTES("new")
        " WHERE name = new.space; END;"
        "CREATE TRIGGER removed AFTER DELETE ON data BEGIN"
        " UPDATE spaces SET keys = keys - 1, bytes = bytes - (" ROW_BYTES("old") ")"
        " WHERE name = old.space;"
        " DELETE FROM spaces WHERE name = old.space AND keys = 0; END;",
    /* clang-format on */
};

static const char remove_key[] = "DELETE FROM data WHERE space = ?1 AND key = ?2";

static int check_space(const char *space, struct corral_error *err)
{
    size_t length =
        strspn(space, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_");

    if (length == 0 || space[length] || length > CORRAL_DATA_NAME_MAX)
        return CORRAL_FAIL(err, USAGE, EINVAL, "use 1 to 64 letters, digits, \".\", - and _",
                           "\"%.80s\" cannot be the name of a space", space);
    return 0;
}

static int check_place(const char *space, const char *key, struct corral_error *err)
{
    size_t length = strlen(key);

    if (length == 0 || !corral_text_valid(key, length))
        return CORRAL_FAIL(err, USAGE, EINVAL, "give some text in UTF-8", "the key is %s",
                           length ? "not text" : "empty");
    if (length > CORRAL_DATA_KEY_MAX)
        return CORRAL_FAIL(err, LIMIT, E2BIG, "use a digest of it",
                           "a key of %zu bytes is over the limit of %d", length,
                           CORRAL_DATA_KEY_MAX);
    return check_space(space, err);
}

static int begin(const struct corral_data *data, enum corral_database_use use,
                 struct corral_database *db)
{
    *db = (struct corral_database){data->arena, data->progress, data->err};
    return corral_database_begin(db, data->folder, &format, use);
}

/* Judges the store as a put has left it, before that is committed. */
static int check_quotas(struct corral_database *db, const struct corral_database_parameters *put)
{
    static const struct quota {
        int64_t most;
        const char *noun, *remedy;
    } quotas[] = {
        {CORRAL_DATA_SPACE_KEYS_MAX, "keys in a space", "remove some of its keys"},
        {CORRAL_DATA_SPACE_BYTES_MAX, "bytes in a space", "remove some of its keys"},
        {CORRAL_DATA_SPACES_MAX, "spaces", "clear a space, or use one that is there"},
        {CORRAL_DATA_BYTES_MAX, "bytes in all spaces", "remove some keys, or clear a space"},
    };
    int r = corral_database_ask(db,
                                "SELECT keys, bytes, (SELECT count(*) FROM spaces),"
                                " (SELECT sum(bytes) FROM spaces) FROM spaces WHERE name = ?1",
                                put);
    if (r < 0)
        return r;

    CORRAL_EACH (quota, quotas)
        if (corral_database_number(db, (int)(quota - quotas)) > quota->most)
            return CORRAL_FAIL(db->err, LIMIT, EDQUOT, quota->remedy,
                               "storing it in \"%s\" would go over the limit of %" PRId64 " %s",
                               put->texts[0], quota->most, quota->noun);
    return 0;
}

int corral_data_put(const struct corral_data *data, const Corral__PutData *request)
{
    struct corral_database_parameters put = {{request->space, request->key}, request->value};
    CORRAL_AUTO_DATABASE struct corral_database db = {0};
    int r;

    if (request->value.len > CORRAL_DATA_VALUE_MAX)
        return CORRAL_FAIL(data->err, LIMIT, E2BIG, "keep it in a file, and store the path",
                           "the value is over the limit of %d MiB", CORRAL_DATA_VALUE_MAX >> 20);
    if ((r = check_place(request->space, request->key, data->err)) < 0 ||
        (r = begin(data, CORRAL_DATABASE_CREATE, &db)) < 0 ||
        (r = corral_database_ask(&db, remove_key, &put)) < 0 ||
        (r = corral_database_ask(&db, "INSERT INTO data VALUES (?1, ?2, ?3)", &put)) < 0 ||
        (r = check_quotas(&db, &put)) < 0)
        return r;
    return corral_database_commit(&db);
}

/* Reads the key's value, or if it is there to change something, removes it. */
static int use_key(const struct corral_data *data, const Corral__DataKey *key,
                   enum corral_database_use use, Corral__Datum **ret_datum)
{
    struct corral_database_parameters place = {{key->space, key->key}};
    Corral__Datum *datum = corral_schema_new(data->arena, &corral__datum__descriptor);
    CORRAL_AUTO_DATABASE struct corral_database db = {0};

    if (!datum)
        return CORRAL_FAIL_MEMORY(data->err);

    int r = check_place(key->space, key->key, data->err) ?: begin(data, use, &db);
    if (r > 0)
        r = corral_database_ask(&db, "SELECT value FROM data WHERE space = ?1 AND key = ?2",
                                &place);

    datum->found = r > 0;
    if (datum->found && use == CORRAL_DATABASE_READ)
        r = corral_database_bytes(&db, 0, CORRAL_DATA_VALUE_MAX, &datum->value);
    else if (datum->found)
        r = corral_database_ask(&db, remove_key, &place) ?: corral_database_commit(&db);
    if (r == 0)
        *ret_datum = datum;
    return r;
}

int corral_data_get(const struct corral_data *data, const Corral__DataKey *request,
                    Corral__Datum **ret_datum)
{
    return use_key(data, request, CORRAL_DATABASE_READ, ret_datum);
}

int corral_data_remove(const struct corral_data *data, const Corral__DataKey *request,
                       Corral__Datum **ret_datum)
{
    return use_key(data, request, CORRAL_DATABASE_CHANGE, ret_datum);
}

/* Returns whether the space has anything in it. */
static int measure(const struct corral_data *data, const struct corral_database_parameters *place,
                   enum corral_database_use use, struct corral_database *db, Corral__DataKeys *keys)
{
    int r;

    if ((r = check_space(place->texts[0], data->err)) < 0 || (r = begin(data, use, db)) <= 0 ||
        (r = corral_database_ask(db, "SELECT keys, bytes FROM spaces WHERE name = ?1", place)) <= 0)
        return r;
    keys->count = (uint64_t)corral_database_number(db, 0);
    keys->bytes = (uint64_t)corral_database_number(db, 1);
    return 1;
}

static int read_page(struct corral_database *db, const struct corral_database_parameters *place,
                     Corral__DataKeys *keys)
{
    int r = corral_database_ask(
        db, "SELECT key FROM data WHERE space = ?1 AND key > ?2 ORDER BY key", place);

    for (size_t i = 0; r > 0 && i < CORRAL_DATA_PAGE_KEYS; i++, r = corral_database_next(db)) {
        ProtobufCBinaryData key;

        if ((r = corral_database_bytes(db, 0, CORRAL_DATA_KEY_MAX, &key)) < 0)
            return r;
        CORRAL_APPEND(db->arena, keys->keys, keys->n_keys, (char *)key.data);
    }
    keys->more = r > 0;
    return r < 0 ? r : corral_arena_check(db->arena, db->err);
}

int corral_data_list(const struct corral_data *data, const Corral__ListData *request,
                     Corral__DataKeys **ret_keys)
{
    struct corral_database_parameters place = {{request->space, request->after}};
    Corral__DataKeys *keys = corral_schema_new(data->arena, &corral__data_keys__descriptor);
    CORRAL_AUTO_DATABASE struct corral_database db = {0};

    if (!keys)
        return CORRAL_FAIL_MEMORY(data->err);

    int r = measure(data, &place, CORRAL_DATABASE_READ, &db, keys);
    if (r > 0)
        r = read_page(&db, &place, keys);
    if (r == 0)
        *ret_keys = keys;
    return r;
}

int corral_data_clear(const struct corral_data *data, const Corral__ClearData *request,
                      Corral__DataKeys **ret_keys)
{
    struct corral_database_parameters place = {{request->space}};
    Corral__DataKeys *keys = corral_schema_new(data->arena, &corral__data_keys__descriptor);
    CORRAL_AUTO_DATABASE struct corral_database db = {0};

    if (!keys)
        return CORRAL_FAIL_MEMORY(data->err);

    int r = measure(data, &place, CORRAL_DATABASE_CHANGE, &db, keys);
    if (r > 0)
        r = corral_database_ask(&db, "DELETE FROM data WHERE space = ?1", &place)
                ?: corral_database_commit(&db);
    if (r == 0)
        *ret_keys = keys;
    return r;
}
