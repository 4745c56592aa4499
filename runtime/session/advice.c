/*
 * Tested by test_absent_devices_are_skipped_and_none_at_all_is_said,
 * test_a_store_that_may_hold_a_password_is_left_out and
 * test_chromium_is_told_which_option_its_own_sandbox_needs.
 */
#include "session/advice.h"

#include "base/path.h"
#include "base/text.h"

static const char *const nesting_programs[] = {
    "chromium", "chromium-browser", "chrome",        "google-chrome",  "google-chrome-stable",
    "electron", "headless_shell",   "brave-browser", "microsoft-edge", "chrome-headless-shell",
    "unshare",
};

bool corral_advice_expects_nesting(const struct corral_command *command)
{
    bool expected = false;

    CORRAL_EACH (name, nesting_programs)
        expected |= corral_text_is(corral_path_base(command->argv[0]), *name);
    for (size_t i = 1; expected && i < command->argc; i++)
        expected = !corral_text_is(command->argv[i], "--no-sandbox");
    return expected;
}

void corral_advice_give(struct corral_execution *execution)
{
    const struct corral_plan *plan = execution->session->plan;
    struct corral_result *result = &execution->result;
    const Corral__Result *record = &result->record;
    bool failed = record->exit_code != 0 && (record->outcome == CORRAL__OUTCOME__OUTCOME_EXITED ||
                                             record->outcome == CORRAL__OUTCOME__OUTCOME_SIGNALED);

    if (plan->devices.unmatched && (execution->sole || failed))
        corral_result_add_notice(result, CORRAL__NOTICE_KIND__NOTICE_KIND_NO_DEVICE,
                                 corral_arena_printf(&result->arena,
                                                     "this machine has no device that matches %s",
                                                     plan->devices.unmatched));
    if (failed && plan->withheld.store)
        corral_result_add_notice(
            result, CORRAL__NOTICE_KIND__NOTICE_KIND_PACKAGES_WITHHELD,
            corral_arena_printf(
                &result->arena,
                "your packages were left out, since %s has a password or token that "
                "they would show; to show them anyway, add --read %s",
                plan->withheld.file, corral_text_quote(&result->arena, plan->withheld.store)));
    /* Root would be refused the option, and a browser tells root what to do. */
    if (failed && execution->expects_nesting && !plan->blueprint->nests && plan->identity.uid != 0)
        corral_result_add_notice(
            result, CORRAL__NOTICE_KIND__NOTICE_KIND_USERNS_NEEDED,
            corral_arena_printf(&result->arena,
                                "%s makes user namespaces, which the sandbox refuses; to allow "
                                "them, add --allow-userns",
                                corral_path_base(execution->program)));
}
