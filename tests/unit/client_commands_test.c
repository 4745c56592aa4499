/*
 * Command rules through libcorral's public header. What would do harm is only ever decided on.
 */
#include <string.h>

#include "client_fixture.h"

#define RULE "{\"prefix\": [\"touch\"], \"action\": \"deny\", \"reason\": \"use the generator\"}"
#define POLICY "{\"commands\": {\"rules\": [" RULE "]}}"

TestSuite(client_commands, .init = set_up, .fini = tear_down, .timeout = TIMEOUT_S);

Test(client_commands, words_and_scripts_are_decided)
{
    EXPECT_ACTION(CALL(decide_command, NULL, POLICY, LIST("touch", "a"), 0), "deny");
    EXPECT_ACTION(CALL(decide_command, NULL, POLICY, LIST("echo", "; touch a"), 0), "allow");
    EXPECT_ACTION(CALL(decide_script, NULL, POLICY, "echo; touch a", 0), "deny");

    EXPECT_NUMBER(CALL(decide_script, NULL, NULL, "git status", 0), "read_only", 1);
    EXPECT_NUMBER(CALL(decide_script, NULL, NULL, "git status", CORRAL_DECIDE_UNCONFINED),
                  "read_only", 0);
    EXPECT_NUMBER(CALL(decide_script, NULL, NULL, "git reset --hard", 0), "dangers", 1);
    EXPECT_NUMBER(CALL(decide_script, NULL, NULL, "eval \"$line\"", 0), "opaque", 1);
    REFUSED(corral_client_decide_script(client, NULL, NULL, "ls", 2, &made, &failure), UNSUPPORTED,
            ENOTSUP);
}

Test(client_commands, a_live_rule_refuses_with_its_reason)
{
    corral_spec_set_text(spec, CORRAL_SPEC_POLICY, "{\"live\": [\"commands\"]}");
    struct corral_scope scope = {corral_record_text(answer(open_session()), "id")};

    fresh_spec();
    corral_spec_set_text(spec, CORRAL_SPEC_SESSION, scope.session);
    EXPECT_NUMBER(CALL(change_rules, &scope, "{\"add_commands\": [" RULE "]}"), "commands", 1);
    EXPECT_ACTION(CALL(decide_script, &scope, NULL, "touch made", 0), "deny");
    cr_assert_lt(wait_for(execute("touch made"), CORRAL_EVENT_FINISHED), 0);
    cr_expect(strstr(failure.message, "use the generator"), "%s", failure.message);
    cr_expect(!exists("made"));

    CALL(change_rules, &scope, "{\"replace_commands\": true}");
    EXPECT_NUMBER(result(execute("touch made; true || git reset --hard")), "dangers", 1);
    cr_expect(exists("made"));
}
