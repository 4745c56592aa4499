/*
 * Secrets through libcorral's public header: that each call reaches the real supervisor as it was
 * given, and that the library keeps no copy of a value.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "client_fixture.h"

#define VALUE "made-up-0123456789"
#define SHOW "printf %s \"$TOKEN\""
#define TICKET "ticket-583158315831"
#define ADD_RULE "{\"add\": [{\"kind\": \"ticket\", \"pattern\": \"ticket-[0-9]{12}\"}]}"
#define NOT_SENT(name, ...) \
    REFUSED(corral_client_##name(client, __VA_ARGS__, &made, &failure), USAGE, EINVAL)

TestSuite(client_secrets, .init = set_up, .fini = tear_down, .timeout = TIMEOUT_S);

static const char *output_of(const char *script)
{
    struct corral_request *run = execute(script);

    EXPECT_NUMBER(result(run), "exit_code", 0);
    return corral_request_output(run, 1, NULL);
}

static void expect_stand_in(const char *text, const char *value)
{
    cr_expect_eq(strlen(text), strlen(value), "%s", text);
    cr_expect_str_neq(text, value);
}

Test(client_secrets, the_vault_keeps_a_secret_for_a_policy_to_name)
{
    CALL(add_secret, NULL, "TOKEN", LIST("a.test"), BYTES(VALUE), CORRAL_SECRET_ASK);

    struct corral_record *kept = CALL(update_secret, NULL, "TOKEN", NULL, BYTES(VALUE), 0);
    EXPECT_TEXT(kept, "secrets[0].hosts[0]", "a.test");
    EXPECT_NUMBER(kept, "secrets[0].ask", 1);
    EXPECT_NUMBER(CALL(update_secret, NULL, "TOKEN", LIST("b.test"), NULL, 0, 0), "secrets[0].ask",
                  0);

    corral_spec_set_text(spec, CORRAL_SPEC_POLICY,
                         "{\"secrets\": {\"use\": [{\"name\": \"TOKEN\"}]}}");
    expect_stand_in(output_of(SHOW), VALUE);
    CALL(remove_secret, NULL, "TOKEN");
    EXPECT_NUMBER(CALL(list_secrets, NULL), "secrets", 0);
}

Test(client_secrets, the_vaults_key_can_be_a_passphrase_or_the_hosts)
{
    static const char key[32] = "not at all random";

    CALL(set_vault_key, CORRAL_KEY_HOST, key, sizeof(key));
    CALL(lock_vault);
    OK(corral_client_list_secrets(client, NULL, &made, &failure));
    REFUSED(corral_request_wait(made, CORRAL_EVENT_FINISHED, CORRAL_FOREVER, &failure), DENIED,
            ENOKEY);
    CALL(unlock_vault, CORRAL_KEY_HOST, key, sizeof(key));
    CALL(set_vault_key, CORRAL_KEY_PASSPHRASE, BYTES("a few words"));
    EXPECT_TEXT(CALL(list_secrets, NULL), "protection", "passphrase");
    CALL(set_vault_key, CORRAL_KEY_FILE, NULL, 0);
    EXPECT_TEXT(CALL(list_secrets, NULL), "protection", "key_file");
}

Test(client_secrets, nothing_empty_is_sent_as_something_else)
{
    NOT_SENT(add_secret, "", "TOKEN", LIST("a.test"), BYTES(VALUE), 0);
    NOT_SENT(update_secret, NULL, "TOKEN", NULL, BYTES(""), 0);
    NOT_SENT(update_secret, NULL, "TOKEN", LIST(NULL), NULL, 0, 0);
    NOT_SENT(set_vault_key, CORRAL_KEY_PASSPHRASE, BYTES(""));
    NOT_SENT(set_vault_key, CORRAL_KEY_FILE, BYTES("a few words"));
    NOT_SENT(clear_secret_answers, "session", LIST(NULL));
    NOT_SENT(scan_file, "");

    corral_spec_add_secret(spec, "TOKEN", LIST("a.test"), BYTES(VALUE), 0);
    NOT_SENT(prune, spec);
}

Test(client_secrets, a_session_has_secrets_of_its_own)
{
    corral_spec_add_secret(spec, "TOKEN", LIST("a.test"), BYTES(VALUE), CORRAL_SECRET_ASK);
    corral_spec_set_text(spec, CORRAL_SPEC_POLICY, "{\"live\": [\"secrets\"]}");
    const char *session = corral_record_text(answer(open_session()), "id");

    EXPECT_NUMBER(CALL(list_secrets, session), "secrets[0].ask", 1);
    CALL(add_secret, session, "OTHER", LIST("b.test"), BYTES(VALUE "0"), 0);
    CALL(remove_secret, session, "TOKEN");
    EXPECT_TEXT(CALL(list_secrets, session), "secrets[0].name", "OTHER");
    EXPECT_NUMBER(CALL(list_secrets, NULL), "secrets", 0);
}

/* Reads through /proc, so that a sanitizer lets it look at what has been freed. */
static bool is_in_memory(const char *value, size_t size)
{
    enum { MAPPING_MAX = 64 << 20 };
    char *copy = mmap(NULL, MAPPING_MAX, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    FILE *maps = fopen("/proc/self/maps", "re"), *memory = fopen("/proc/self/mem", "re");
    bool found = false;

    cr_assert(copy != MAP_FAILED && maps && memory);
    for (char line[PATH_MAX + 128], *rest; !found && fgets(line, sizeof(line), maps);) {
        size_t start = strtoul(line, &rest, 16), length = strtoul(rest + 1, &rest, 16) - start;

        if (strncmp(rest, " rw-p", 5) != 0 || length > MAPPING_MAX)
            continue;

        ssize_t n = pread(fileno(memory), copy, length, (off_t)start);
        found = n > 0 && memmem(copy, (size_t)n, value, size);
    }
    fclose(maps);
    fclose(memory);
    munmap(copy, MAPPING_MAX);
    return found;
}

Test(client_secrets, no_copy_of_a_value_is_left)
{
    /* It is longer than any register, and in shared memory, which the search leaves out. */
    enum { SIZE = 400 };
    char *value = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    cr_assert_neq(value, MAP_FAILED);
    for (size_t i = 0; i < SIZE; i++)
        value[i] = (char)('a' + i * i % 23);

    corral_spec_add_secret(spec, "TOKEN", LIST("a.test"), value, SIZE, 0);
    cr_expect_eq(strlen(output_of(SHOW)), SIZE);
    cr_expect(is_in_memory(value, SIZE));
    fresh_spec();
    OK(corral_client_add_secret(client, NULL, "TOKEN", LIST("a.test"), value, SIZE, 0, &made,
                                &failure));
    cr_expect_not(is_in_memory(value, SIZE));
    EXPECT_TEXT(answer(made), "secrets[0].name", "TOKEN");
}

Test(client_secrets, scans_follow_the_rules_of_detection)
{
    char path[PATH_MAX];

    EXPECT_NUMBER(CALL(scan_text, BYTES(TICKET)), "findings", 0);
    CALL(change_detection, ADD_RULE);
    EXPECT_TEXT(CALL(scan_text, BYTES(TICKET)), "findings[0].kind", "ticket");
    output_of("printf '\\n%s' " TICKET " >notes");
    cr_assert(realpath("notes", path));
    EXPECT_NUMBER(CALL(scan_file, path), "findings[0].line", 2);

    CALL(change_detection, "{\"enabled\": true}");
    EXPECT_NUMBER(CALL(get_detection), "enabled", 1);
    EXPECT_NUMBER(CALL(change_detection, "{\"enabled\": false}"), "enabled", 0);
}

Test(client_secrets, a_read_is_answered_with_stand_ins_and_remembered)
{
    CALL(change_detection, ADD_RULE);
    output_of("printf " TICKET " >notes");
    fresh_spec();
    corral_spec_set_text(spec, CORRAL_SPEC_POLICY, "{\"secrets\": {\"detect\": true}}");
    const char *session = corral_record_text(answer(open_session()), "id");

    fresh_spec();
    corral_spec_set_text(spec, CORRAL_SPEC_SESSION, session);
    corral_spec_set_number(spec, CORRAL_SPEC_QUESTIONS, 1);
    struct corral_request *run = execute("cat notes");
    cr_assert_eq(wait_for(run, CORRAL_EVENT_FINISHED), CORRAL_EVENT_ASKED);

    struct corral_record *asked = corral_request_event(run);
    EXPECT_TEXT(asked, "question.secret_kinds[0]", "ticket");
    OK(corral_client_consent(client, (uint32_t)corral_record_number(asked, "question.id"),
                             CORRAL_CONSENT_STAND_INS, &failure));
    result(run);
    expect_stand_in(corral_request_output(run, 1, NULL), TICKET);

    EXPECT_TEXT(CALL(list_secret_answers, session), "answers[0].disclosure", "stand_ins");
    EXPECT_NUMBER(CALL(clear_secret_answers, session, NULL), "answers", 1);
    EXPECT_NUMBER(CALL(list_secret_answers, session), "answers", 0);
}

Test(client_secrets, redact_masks_output_and_a_patch)
{
    CALL(change_detection, ADD_RULE);
    const char *id = corral_record_text(CALL(begin_transaction, spec), "id");

    for (unsigned redact = 0; redact <= 1; redact++) {
        unsigned flags = CORRAL_DIFF_PATCH | (redact ? CORRAL_DIFF_REDACT : 0);
        size_t size;

        corral_spec_set_number(spec, CORRAL_SPEC_REDACT, redact);
        const char *output = output_of("echo " TICKET " end | tee notes");
        const void *patch = corral_record_bytes(CALL(diff, id, flags, 0), "patch", &size);
        cr_expect(strstr(output, " end") && memmem(patch, size, BYTES(" end")));
        cr_expect_eq(!strstr(output, TICKET), redact);
        cr_expect_eq(!memmem(patch, size, BYTES(TICKET)), redact);
    }
}
