/*
 * Tests the validator and its limits. Each case goes through both forms, which must agree.
 */
#include "policy/policy.h"

#include <limits.h>

#include "base/json.h"
#include "base/message.h"
#include "support.h"

#define RULE(members) "{'files': [{" members "}]}"
#define PATH(path) RULE("'action': 'allow', 'path': '" path "'")
#define NETWORK(members) "{'network': {" members "}}"
#define HOST_RULE(members) NETWORK("'rules': [{" members "}]")
#define COMMAND(rule) "{'commands': {'rules': [{" rule "}]}}"
#define HOST(host) HOST_RULE("'action': 'allow', 'host': '" host "'")
#define ALLOW(members) HOST_RULE("'action': 'allow', 'host': 'a.test', " members)
#define HTTP(members) ALLOW("'http': [{" members "}]")

static struct corral_arena arena;
static struct corral_error err;
static Corral__Policy *policy;

/* Takes JSON with single quotes for double ones. */
static int decode(const char *source)
{
    char *text = corral_arena_strdup(&arena, source);
    struct corral_error wire_err;
    ProtobufCMessage *message;

    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    ASSERT_OK(
        corral_json_read(&arena, &corral__policy__descriptor, text, strlen(text), &message, &err));

    ProtobufCBinaryData wire = corral_message_pack(&arena, message);
    int r = corral_policy_from_json(&arena, text, strlen(text), &policy, &err);

    cr_assert_eq(corral_policy_from_wire(&arena, wire.data, wire.len, &policy, &wire_err), r);
    if (r < 0)
        cr_expect_str_eq(wire_err.message, err.message);
    return r;
}

Test(policy, refuses_what_is_malformed)
{
    static const struct {
        const char *good, *bad;
        int errnum;
        const char *message;
    } cases[] = {
        {"{'profile': 'read-only'}", "{'profile': 'readonly'}", EINVAL,
         "profile: unknown profile \"readonly\""},
        {"{'workspace': '~/a'}", "{'workspace': 'a'}", EINVAL,
         "workspace: \"a\" is not an absolute path"},
        {"{'workspace': '/a'}", "{'workspace': '${workspace}'}", EINVAL,
         "workspace: no variable is expanded here"},
        {PATH("/"), PATH(""), EINVAL, "files[0].path: the path is missing"},
        {PATH("~"), PATH("~bob"), EINVAL, "files[0].path: \"~bob\" is not an absolute path"},
        {PATH("${workspace}/a"), PATH("${workspace}a"), EINVAL,
         "files[0].path: \"${workspace}a\" is not an absolute path"},
        {PATH("/a/$b"), PATH("/a/${b}"), EINVAL, "files[0].path: \"/a/${b}\" holds a variable"},
        {RULE("'path': '/*', 'action': 'deny', 'literal': true"), PATH("/*"), EINVAL,
         "files[0].path: a glob cannot start at the root"},
        {PATH("**/*.pem"), PATH("/a/*/../b"), EINVAL,
         "files[0].path: a glob cannot hold ., .. or //, or end in /"},
        {PATH("/a"), RULE("'path': '/a'"), EINVAL, "files[0].action: the action is missing"},
        {"{'backup': {'exclude': ['~/a']}}", "{'backup': {'exclude': ['a']}}", EINVAL,
         "backup.exclude[0]: \"a\" is not an absolute path"},
        {"{'backup': {'exclude': ['/a/b']}}", "{'backup': {'exclude': ['/a/*']}}", EINVAL,
         "backup.exclude[0]: this is a path, and takes no glob or variable"},
        {RULE("'path': '/a', 'action': 'ask', 'modifiers': ['recycle']"),
         RULE("'path': '/a', 'action': 'deny', 'modifiers': ['recycle']"), EINVAL,
         "files[0].modifiers: this rule allows no change for them to modify"},
        {"{'unlisted_files': 'ask'}", "{'unlisted_files': 'allow'}", EINVAL,
         "unlisted_files: \"allow\" would open every file"},
        {"{'ask_timeout_ms': 86400000}", "{'ask_timeout_ms': 86400001}", EINVAL,
         "ask_timeout_ms: it is longer than the limit of a day"},
        {"{'env': ['A', 'B=c d']}", "{'env': ['A', 'B =secret']}", EINVAL,
         "env[1]: the variable's name is empty or holds a space"},
        {"{'env': ['A=']}", "{'env': ['=A']}", EINVAL,
         "env[0]: the variable's name is empty or holds a space"},
        {"{'env': ['CORRAL_SANDBOXED=1']}", "{'env': ['CORRAL_SANDBOX=1']}", EINVAL,
         "env[0]: CORRAL_SANDBOX always holds the profile's name"},
        {HOST("a.test"), HOST("https://a.test/"), EINVAL,
         "network.rules[0].host: this is a URL, and not a host"},
        {HOST("::1"), HOST("a.test:443"), EINVAL,
         "network.rules[0].host: \"a.test:443\" has a port, or is a malformed IPv6 address"},
        {HOST("*.a.test"), HOST("a.*.test"), EINVAL,
         "network.rules[0].host: \"a.*.test\" has a * that is not its whole first part"},
        {HOST("a.test."), HOST(".a.test"), EINVAL,
         "network.rules[0].host: \".a.test\" starts with a dot"},
        {HOST("10.0.0.0/8"), HOST("10.0.0.1/8"), EINVAL,
         "network.rules[0].host: \"10.0.0.1/8\" has bits set after its prefix"},
        {HOST("fd00::/33"), HOST("10.0.0.0/33"), EINVAL,
         "network.rules[0].host: \"10.0.0.0/33\" has no valid prefix length"},
        {HOST("a_b.test"), HOST("a.test/v1"), EINVAL,
         "network.rules[0].host: \"a.test/v1\" has a path"},
        {HOST("*"), HOST(""), EINVAL, "network.rules[0].host: the host is missing"},
        {HOST("*"), HOST_RULE("'host': '*'"), EINVAL,
         "network.rules[0].action: the action is missing"},
        {ALLOW("'ports': [1]"), ALLOW("'ports': [1, 0]"), EINVAL,
         "network.rules[0].ports[1]: 0 is not a port"},
        {ALLOW("'ports': [65535]"), ALLOW("'ports': [65536]"), EINVAL,
         "network.rules[0].ports[0]: 65536 is not a port"},
        {ALLOW("'ops': ['resolve']"), ALLOW("'ops': ['resolve'], 'ports': [1]"), EINVAL,
         "network.rules[0].ports: resolving a name has no port"},
        {ALLOW("'intercept': true"), HOST_RULE("'host': '*', 'action': 'deny', 'intercept': true"),
         EINVAL, "network.rules[0].intercept: a rule that denies has no connection to look into"},
        {ALLOW("'http': [{}]"), ALLOW("'http': [{}], 'ops': ['sendto']"), EINVAL,
         "network.rules[0].http: this rule has no connection to look into"},
        {HTTP("'methods': ['GET']"), HTTP("'methods': ['get']"), EINVAL,
         "network.rules[0].http[0].methods[0]: this is not a method in capitals"},
        {HTTP("'path': '/a/'"), HTTP("'path': '/a/../b'"), EINVAL,
         "network.rules[0].http[0].path: a path cannot hold ., .. or //"},
        {HTTP("'path': '/a%20b'"), HTTP("'path': '/%61'"), EINVAL,
         "network.rules[0].http[0].path: no request would have this path once it is normalised"},
        {HTTP("'path': '/a?'"), HTTP("'path': '/a?b=c'"), EINVAL,
         "network.rules[0].http[0].path: a rule cannot look at the query"},
        {NETWORK("'unlisted': 'ask'"), NETWORK("'unlisted': 'allow'"), EINVAL,
         "network.unlisted: \"allow\" would open private addresses too"},
        {NETWORK("'publish': [{'port': 1}, {'port': 1, 'host_port': 2}]"),
         NETWORK("'publish': [{'port': 1}, {'port': 2, 'host_port': 1}]"), EINVAL,
         "network.publish[1]: the host's port 1 is published twice"},
        {NETWORK("'sockets': ['~/s']"), NETWORK("'sockets': ['s']"), EINVAL,
         "network.sockets[0]: \"s\" is not an absolute path"},
        {NETWORK("'shared': true"), NETWORK("'shared': true, 'threat_lists': ['/t']"), EINVAL,
         "network.shared: it cannot go with a threat list, which would have no effect"},
        {NETWORK("'shared': true"), "{'live': ['network'], 'network': {'shared': true}}", EINVAL,
         "network.shared: it cannot go with live network rules, which would have no effect"},
        {NETWORK("'forbid_sockets': true, 'rules': [{'host': '*', 'action': 'deny'}]"),
         NETWORK("'forbid_sockets': true, 'rules': [{'host': '*', 'action': 'ask'}]"), EINVAL,
         "network.forbid_sockets: it cannot go with a rule that allows or asks, which would have "
         "no effect"},
        {NETWORK("'forbid_binding': true"),
         NETWORK("'forbid_binding': true, 'publish': [{'port': 1}]"), EINVAL,
         "network.forbid_binding: it cannot go with a published port, which would have no effect"},
        {COMMAND("'prefix': ['git'], 'action': 'ask'"), COMMAND("'action': 'ask'"), EINVAL,
         "commands.rules[0].prefix: the prefix is empty"},
        {COMMAND("'prefix': ['git', 'a b'], 'action': 'ask'"),
         COMMAND("'prefix': ['git push'], 'action': 'ask'"), EINVAL,
         "commands.rules[0].prefix[0]: the program's name holds a space"},
        {COMMAND("'prefix': ['git'], 'action': 'deny'"), COMMAND("'prefix': ['git']"), EINVAL,
         "commands.rules[0].action: the action is missing"},
        {"{'live': ['commands'], 'commands': {'forbidden': ['/bin/su']}}",
         "{'commands': {'forbidden': ['bin/su']}}", EINVAL,
         "commands.forbidden[0]: \"bin/su\" is a relative path"},
        {"{'limits': {'cpus': 0.01}}", "{'limits': {'cpus': 0.009}}", ERANGE,
         "limits.cpus: 0.009 is out of range"},
        {"{'require': ['pids_limit'], 'limits': {'pids': 1}}", "{'require': ['pids_limit']}",
         EINVAL, "require[0]: there is no such limit to enforce"},
    };

    CORRAL_EACH (c, cases) {
        ASSERT_OK(decode(c->good));
        expect_refusal(decode(c->bad), &err, c->errnum, c->message);
        cr_expect_eq(err.kind, CORRAL_ERROR_POLICY);
    }
}

Test(policy, unspecified_value_on_the_wire_is_refused)
{
    ASSERT_OK(corral_policy_from_wire(&arena, BYTES("\30\1"), &policy, &err));
    expect_refusal(corral_policy_from_wire(&arena, BYTES("\30\0"), &policy, &err), &err, EINVAL,
                   "require: a value is unspecified");
}

static char *repeat(const char *head, const char *unit, size_t count, const char *tail)
{
    char *text =
        corral_arena_alloc(&arena, strlen(head) + strlen(unit) * count + strlen(tail) + 1, 1);
    char *end = stpcpy(text, head);

    while (count-- > 0)
        end = stpcpy(end, unit);
    stpcpy(end, tail);
    return text;
}

Test(policy, limits_are_exact)
{
    static const struct {
        const char *head, *unit, *tail; /* Between them, the head and the tail hold one unit. */
        size_t limit;
        int errnum;
        const char *message;
    } cases[] = {
        {"{'files': [", "{'path': '/', 'action': 'deny'},", "{'path': '/', 'action': 'deny'}]}",
         CORRAL_POLICY_FILE_RULES_MAX, E2BIG,
         "files: 10001 entries are more than the limit of 10000"},
        {"{'network': {'rules': [", "{'host': '*', 'action': 'deny'},",
         "{'host': '*', 'action': 'deny'}]}}", CORRAL_POLICY_NETWORK_RULES_MAX, E2BIG,
         "network.rules: 4097 entries are more than the limit of 4096"},
        {"{'network': {'rules': [{'host': '*', 'action': 'allow', 'http': [", "{},", "{}]}]}}",
         CORRAL_POLICY_HTTP_RULES_MAX, E2BIG,
         "network.rules[0].http: 257 entries are more than the limit of 256"},
        {"{'network': {'threat_lists': [", "'/t',", "'/t']}}", CORRAL_POLICY_THREAT_LISTS_MAX,
         E2BIG, "network.threat_lists: 9 entries are more than the limit of 8"},
        {"{'env': [", "'A',", "'A']}", CORRAL_POLICY_ENV_MAX, E2BIG,
         "env: 1025 entries are more than the limit of 1024"},
        {"{'require': [", "'network',", "'network']}", CORRAL_POLICY_WORDS_MAX, E2BIG,
         "require: 65 entries are more than the limit of 64"},
        {"{'env': ['A", "=", "']}", CORRAL_POLICY_ENV_SIZE_MAX, E2BIG,
         "env[0]: the variable is longer than the limit of 131071 bytes"},
        {"{'workspace': '/", "a", "'}", PATH_MAX - 1, ENAMETOOLONG,
         "workspace: the path is longer than the limit of 4095 bytes"},
    };

    CORRAL_EACH (c, cases) {
        ASSERT_OK(decode(repeat(c->head, c->unit, c->limit - 1, c->tail)));
        expect_refusal(decode(repeat(c->head, c->unit, c->limit, c->tail)), &err, c->errnum,
                       c->message);
        cr_expect_eq(err.kind, CORRAL_ERROR_LIMIT);
    }
}

Test(policy, size_is_limited_in_both_forms)
{
    static const char message[] = "the policy is larger than the limit of 4 MiB";
    size_t limit = CORRAL_POLICY_SIZE_MAX;
    const char *text = repeat("{}", " ", limit, "");

    ASSERT_OK(corral_policy_from_json(&arena, text, limit, &policy, &err));
    expect_refusal(corral_policy_from_json(&arena, text, limit + 1, &policy, &err), &err, EFBIG,
                   message);
    expect_refusal(corral_policy_from_wire(&arena, text, limit + 1, &policy, &err), &err, EFBIG,
                   message);
}
