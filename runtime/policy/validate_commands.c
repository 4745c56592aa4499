/*
 * What makes a policy's `commands` valid. A rule that could never match is refused, since whoever
 * wrote it would believe that it holds.
 */
#include <limits.h>
#include <string.h>

#include "base/path.h"
#include "policy/check.h"

static int check_program(const char *program, struct corral_error *err)
{
    if (!*corral_path_base(program))
        return corral_check_invalid(NULL, "the program's name is missing",
                                    "give a name such as \"git\"", err);
    if (strlen(program) >= PATH_MAX)
        return CORRAL_FAIL(err, LIMIT, ENAMETOOLONG, "give the program's name alone",
                           "it is longer than the limit of %d bytes", PATH_MAX - 1);
    if (program[0] != '/' && strchr(program, '/'))
        return CORRAL_FAIL(err, POLICY, EINVAL, "give the program's name, or its absolute path",
                           "\"%.200s\" is a relative path", program);
    if (strpbrk(program, "*?"))
        return CORRAL_FAIL(err, POLICY, EINVAL, "name each program",
                           "\"%.200s\" is a pattern, and none is expanded here", program);
    return 0;
}

int corral_policy_check_forbidden(const char *program, struct corral_error *err)
{
    if (program[0] != '/' && strpbrk(program, " \t\n"))
        return CORRAL_FAIL(err, POLICY, EINVAL,
                           "name the program alone, or deny it with these arguments by a rule",
                           "\"%.200s\" is more than a program's name", program);
    return check_program(program, err);
}

static int check_prefix(const Corral__CommandRule *rule, const struct corral_place *place,
                        struct corral_error *err)
{
    const char *example = "give the program and each argument apart, as in [\"git\", \"push\"]";

    if (!rule->n_prefix)
        return corral_check_invalid(CORRAL_PLACE(place, "prefix"), "the prefix is empty", example,
                                    err);
    if (strpbrk(corral_path_base(rule->prefix[0]), " \t\n"))
        return corral_check_invalid(CORRAL_ITEM(place, "prefix", 0),
                                    "the program's name holds a space", example, err);
    if (check_program(rule->prefix[0], err) < 0)
        return corral_schema_blame(err, CORRAL_ITEM(place, "prefix", 0));

    for (size_t i = 1; i < rule->n_prefix; i++) {
        if (strlen(rule->prefix[i]) < PATH_MAX)
            continue;
        corral_error_fill(err, CORRAL_ERROR_LIMIT, E2BIG, "end the prefix before it",
                          "the word is longer than the limit of %d bytes", PATH_MAX - 1);
        return corral_schema_blame(err, CORRAL_ITEM(place, "prefix", i));
    }
    return corral_check_count(CORRAL_PLACE(place, "prefix"), rule->n_prefix,
                              CORRAL_POLICY_PREFIX_MAX, err);
}

static int check_rule(const Corral__CommandRule *rule, const struct corral_place *place,
                      struct corral_error *err)
{
    if (check_prefix(rule, place, err) < 0)
        return corral_error_code(err);
    if (!rule->action)
        return corral_check_invalid(CORRAL_PLACE(place, "action"), "the action is missing",
                                    "add \"action\": \"deny\", \"ask\" or \"allow\"", err);
    if (strlen(rule->reason) <= CORRAL_POLICY_REASON_SIZE_MAX)
        return 0;
    corral_error_fill(err, CORRAL_ERROR_LIMIT, E2BIG, "shorten it",
                      "the reason is longer than the limit of %d bytes",
                      CORRAL_POLICY_REASON_SIZE_MAX);
    return corral_schema_blame(err, CORRAL_PLACE(place, "reason"));
}

int corral_policy_check_command_rule(const Corral__CommandRule *rule, struct corral_error *err)
{
    return check_rule(rule, NULL, err);
}

int corral_check_commands(const Corral__Policy *policy, struct corral_error *err)
{
    const struct corral_place *place = CORRAL_PLACE(NULL, "commands");
    const Corral__CommandPolicy *commands = policy->commands;

    if (!commands)
        return 0;
    if (corral_check_count(CORRAL_PLACE(place, "forbidden"), commands->n_forbidden,
                           CORRAL_POLICY_FORBIDDEN_MAX, err) < 0 ||
        corral_check_count(CORRAL_PLACE(place, "rules"), commands->n_rules,
                           CORRAL_POLICY_COMMAND_RULES_MAX, err) < 0)
        return corral_error_code(err);

    for (size_t i = 0; i < commands->n_forbidden; i++)
        if (corral_policy_check_forbidden(commands->forbidden[i], err) < 0)
            return corral_schema_blame(err, CORRAL_ITEM(place, "forbidden", i));
    for (size_t i = 0; i < commands->n_rules; i++)
        if (check_rule(commands->rules[i], CORRAL_ITEM(place, "rules", i), err) < 0)
            return corral_error_code(err);
    return 0;
}
