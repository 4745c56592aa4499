/*
 * Tests the JSON form on the Policy message, without the policy's own validation.
 */
#include "base/json.h"

#include "corral/policy.pb-c.h"
#include "support.h"

static struct corral_arena arena;
static struct corral_error err;
static ProtobufCMessage *message;

static int parse(const char *text, size_t size)
{
    return corral_json_read(&arena, &corral__policy__descriptor, text, size, &message, &err);
}

static void expect_written(unsigned flags, const char *text)
{
    const char *written = corral_json_write(&arena, message, flags);

    cr_expect_str_eq(written, corral_arena_printf(&arena, "%s\n", text), "got %s", written);
}

Test(json, every_type_survives_a_round_trip)
{
    static const char text[] =
        "{\"workspace\": \"/caf\\u00E9\", \"require\": [\"process_tree\"], "
        "\"files\": [{\"path\": \"/a\", \"action\": \"deny\", \"optional\": true}], "
        "\"limits\": {\"memory_bytes\": 9223372036854775807, \"pids\": 4294967295, "
        "\"cpus\": 2.05}}";

    ASSERT_OK(parse(BYTES(text)));
    expect_written(CORRAL_JSON_SPARSE, text);
}

Test(json, reads_what_editors_save)
{
    static const struct {
        const char *text;
        size_t size;
    } cases[] = {
        {BYTES("{\r\n\t\"env\": [\"\xc3\xa9\"]\r\n}\r\n")},
        {BYTES("\xef\xbb\xbf{\"env\":[\"\xc3\xa9\"]}")},
        {BYTES("\xff\xfe{\0\"\0e\0n\0v\0\"\0:\0[\0\"\0\xe9\0\"\0]\0}\0")},
        {BYTES("\xfe\xff\0{\0\"\0e\0n\0v\0\"\0:\0[\0\"\0\xe9\0\"\0]\0}")},
    };

    CORRAL_EACH (c, cases) {
        ASSERT_OK(parse(c->text, c->size));
        expect_written(CORRAL_JSON_SPARSE, "{\"env\": [\"\\u00E9\"]}");
    }
    expect_refusal(parse(BYTES("\xff\xfe{\0}")), &err, EILSEQ,
                   "byte 4: cannot read the text as UTF-16");
}

Test(json, refusals_name_the_place)
{
    static const struct {
        const char *format, *good, *bad;
        int errnum;
        const char *message;
    } cases[] = {
        {"@", "{}", "[]", EINVAL, "expected an object in { }, but found a list"},
        {"{\"@\": []}", "files", "fils", EINVAL, "top level: unknown key \"fils\""},
        {"{\"files\": [{}, {\"@\": []}]}", "ops", "op", EINVAL, "files[1]: unknown key \"op\""},
        {"{\"env\": @}", "[]", "\"A\"", EINVAL, "env: expected a list in [ ], but found text"},
        {"{\"env\": [@]}", "\"A\"", "null", EINVAL,
         "env[0]: expected text in double quotes, but found null"},
        {"{\"files\": [{\"optional\": @}]}", "true", "1", EINVAL,
         "files[0].optional: expected true or false, but found a number"},
        {"{\"live\": [\"@\"]}", "files", "unspecified", EINVAL,
         "live[0]: unknown value \"unspecified\""},
        {"{\"limits\": {\"pids\": @}}", "1", "1.5", EINVAL,
         "limits.pids: expected a whole number, but found a fraction"},
        {"{\"limits\": {\"pids\": @}}", "0", "-1", ERANGE, "limits.pids: -1 is out of range"},
        {"{\"limits\": {\"pids\": @}}", "4294967295", "4294967296", ERANGE,
         "limits.pids: 4294967296 is out of range"},
        {"{\"env\": [],\n\"@\": []}", "live", "env", EINVAL,
         "line 2, column 5: duplicate object key near '\"env\"'"},
        {"{\"env\": [\"@\"]}", "\\u0001", "\\u0000", EINVAL,
         "line 1, column 17: text may not hold a NUL"},
        {"{}@", " ", "{}", EINVAL, "line 1, column 3: end of file expected near '{'"},
    };

    CORRAL_EACH (c, cases) {
        int at = (int)strcspn(c->format, "@");
        const char *rest = c->format + at + 1;
        char *good = corral_arena_printf(&arena, "%.*s%s%s", at, c->format, c->good, rest);
        char *bad = corral_arena_printf(&arena, "%.*s%s%s", at, c->format, c->bad, rest);

        ASSERT_OK(parse(good, strlen(good)));
        expect_refusal(parse(bad, strlen(bad)), &err, c->errnum, c->message);
    }
}

Test(json, unknown_key_suggests_the_nearest)
{
    cr_assert_eq(parse(BYTES("{\"netwrok\": {}}")), -EINVAL);
    cr_expect_not_null(strstr(err.remedy, "\"network\""), "%s", err.remedy);
}

Test(json, depth_is_limited_outside_strings)
{
    char brackets[CORRAL_JSON_DEPTH_MAX + 2] = "";

    memset(brackets, '[', CORRAL_JSON_DEPTH_MAX + 1);
    char *quoted = corral_arena_printf(&arena, "{\"profile\": \"\\\"%s\"}", brackets);

    ASSERT_OK(parse(quoted, strlen(quoted)));
    cr_expect_eq(parse(brackets, CORRAL_JSON_DEPTH_MAX), -EINVAL, "only cut short");
    expect_refusal(parse(BYTES(brackets)), &err, E2BIG,
                   "line 1: nested deeper than the limit of 32 levels");
}

Test(json, writes_defaults_unless_sparse_and_repairs_text)
{
    Corral__FileRule rule = CORRAL__FILE_RULE__INIT;

    rule.path = "/\xff\x1b";
    message = &rule.base;
    expect_written(CORRAL_JSON_SPARSE, "{\"path\": \"/\\uFFFD\\u001B\"}");
    expect_written(0, "{\"path\": \"/\\uFFFD\\u001B\", \"ops\": [], \"modifiers\": [], "
                      "\"optional\": false, \"literal\": false}");
}
