/*
 * Takes an input as a line for sh or bash, or if it has a NUL, as a command's words. Checks that:
 *   - what is opaque is never allowed or called read-only;
 *   - a launch is refused exactly when a host would be told "deny";
 *   - a decision is UTF-8, and has a remedy unless it allows;
 *   - any text, once quoted, is one literal word that comes back as it was.
 */
#include <string.h>

#include "base/text.h"
#include "policy/commands.h"
#include "policy/policy.h"
#include "policy/rules.h"
#include "policy/shell.h"
#include "require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define RULE(verdict, ...)                                                       \
    (&(Corral__CommandRule){.prefix = (char *[]){__VA_ARGS__},                   \
                            .n_prefix = CORRAL_COUNT(((char *[]){__VA_ARGS__})), \
                            .action = (verdict),                                 \
                            .reason = ""})

static void check_decisions(struct corral_arena *arena, char *const *argv, size_t argc)
{
    Corral__CommandRule *given[] = {
        RULE(CORRAL_DENY, "git", "push"),
        RULE(CORRAL_ALLOW, "git", "push", "-n"),
        RULE(CORRAL_ASK, "rm", "-rf"),
        RULE(CORRAL_DENY, "curl", "-X", "POST"),
    };
    struct corral_command_rules rules;
    struct corral_command_terms terms = {&rules, "/w/a", "/w", "/home/a"};
    struct corral_command_ruling asked, launched;

    REQUIRE(corral_command_rules_make(arena, NULL, given, CORRAL_COUNT(given), &rules) == 0);
    REQUIRE(corral_command_judge(&terms, CORRAL_COMMAND_TO_DECIDE, argv, argc, arena, &asked) == 0);
    REQUIRE(corral_command_judge(&terms, CORRAL_COMMAND_TO_LAUNCH, argv, argc, arena, &launched) ==
            0);

    const Corral__Decision *decision = &asked.decision;
    const char *texts[] = {decision->target, decision->reason, decision->not_read_only};
    REQUIRE(!decision->opaque || (decision->action != CORRAL_ALLOW && !decision->read_only));
    REQUIRE(launched.decision.action ==
            (decision->action == CORRAL_DENY ? CORRAL_DENY : CORRAL_ALLOW));
    REQUIRE(*decision->reason && (decision->action == CORRAL_ALLOW || *decision->remedy));
    CORRAL_EACH (text, texts)
        REQUIRE(corral_text_valid(*text, strlen(*text)));
}

static void check_quoting(struct corral_arena *arena, const char *text)
{
    char *argv[] = {"sh", "-c",
                    corral_arena_printf(arena, "echo %s", corral_text_quote(arena, text))};
    struct corral_script script;

    REQUIRE(corral_shell_read(arena, argv, CORRAL_COUNT(argv), &script) == 0);
    REQUIRE(!script.opaque && script.n_steps == 2 && script.steps[1]->n_words == 2);

    const struct corral_shell_word *word = &script.steps[1]->words[1];
    REQUIRE(corral_text_is(word->text, text) && !word->dynamic && !word->glob && !word->tilde);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    char *text = corral_arena_strndup(&arena, (const char *)data, size), **argv = NULL;
    size_t argc = 0;

    for (char *word = text; word <= text + size; word += strlen(word) + 1)
        CORRAL_APPEND(&arena, argv, argc, word);
    if (argc == 1)
        check_decisions(&arena, (char *[]){size % 2 ? "sh" : "bash", "-c", text}, 3);
    else
        check_decisions(&arena, argv, argc);
    check_quoting(&arena, text);
    return 0;
}
