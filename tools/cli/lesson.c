/*
 * Tidying never widens: a rule is dropped only if one that was also agreed to covers it. Paths are
 * written with ${workspace} and ~, so that the policy serves another checkout and another user.
 */
#include "tools/cli/lesson.h"

#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"

void corral_lesson_add(struct corral_cli *cli, struct corral_lesson *lesson,
                       const Corral__Question *question)
{
    struct corral_rule rule = {corral_arena_strdup(&cli->arena, question->scope), CORRAL_ALLOW,
                               corral_text_is(question->op, "read") ? CORRAL_OPS_READ
                                                                    : CORRAL_OPS_ALL,
                               CORRAL_ORIGIN_POLICY};

    /* One that the policy itself asks about stays a question. */
    if (!corral_text_is(question->origin, "policy"))
        CORRAL_APPEND(&cli->arena, lesson->learned.items, lesson->learned.count, rule);
}

/* Whether a rule of the profile's lies between the two, so that the upper one does not reach. */
static bool is_shielded(const struct corral_plan *plan, const char *upper, const char *path)
{
    const struct corral_rule *nearest = corral_rules_decide(&plan->rules, CORRAL_WRITE, path).rule;

    return nearest && corral_path_below(nearest->path, upper);
}

static bool is_covered(const struct corral_lesson *lesson, const struct corral_plan *plan,
                       const struct corral_rule *rule)
{
    CORRAL_EACH_IN (other, lesson->learned.items, lesson->learned.count) {
        bool same = other->ops == rule->ops && corral_text_is(other->path, rule->path);

        if ((same ? other < rule : (other->ops & rule->ops) == rule->ops) &&
            corral_path_within(rule->path, other->path) &&
            !is_shielded(plan, other->path, rule->path))
            return true;
    }
    return false;
}

static char *shorten(struct corral_arena *arena, const struct corral_plan *plan, const char *path)
{
    if (corral_path_within(path, plan->workspace))
        return corral_arena_printf(arena, CORRAL_WORKSPACE_VARIABLE "%s",
                                   path + strlen(plan->workspace));
    if (corral_path_within(path, plan->home))
        return corral_arena_printf(arena, "~%s", path + strlen(plan->home));
    return (char *)path;
}

int corral_lesson_policy(struct corral_cli *cli, struct corral_lesson *lesson,
                         const struct corral_plan *plan, Corral__Policy **ret_policy)
{
    Corral__Policy *policy = cli->policy;
    Corral__FileRule **files = NULL, *spelled;
    size_t count = 0;

    CORRAL_EACH_IN (rule, policy->files, policy->n_files) {
        (*rule)->path = shorten(&cli->arena, plan, (*rule)->path);
        (*rule)->literal &= corral_policy_is_pattern((*rule)->path);
        CORRAL_APPEND(&cli->arena, files, count, *rule);
    }

    corral_rules_sort(&lesson->learned);
    CORRAL_EACH_IN (rule, lesson->learned.items, lesson->learned.count) {
        if (is_covered(lesson, plan, rule) ||
            !(spelled = corral_plan_spell_rule(&cli->arena, rule)))
            continue;
        spelled->path = shorten(&cli->arena, plan, rule->path);
        spelled->n_ops = rule->ops == CORRAL_OPS_ALL ? 0 : spelled->n_ops;
        /* The command may have removed it, and can do without it then. */
        spelled->optional = access(rule->path, F_OK) < 0;
        CORRAL_APPEND(&cli->arena, files, count, spelled);
    }

    policy->files = files;
    policy->n_files = count;
    policy->workspace = "";
    *ret_policy = policy;
    return corral_arena_check(&cli->arena, &cli->err);
}
