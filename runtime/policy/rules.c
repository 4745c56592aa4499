/*
 * Decides by looking up the path and then each folder above it, so the cost follows the depth of
 * the path and the logarithm of the number of rules.
 */
#include "policy/rules.h"

#include <stdlib.h>
#include <string.h>

#include "base/path.h"

/* How directly a rule speaks about an operation. Among rules for one path the highest wins. */
enum standing { SILENT, OF_PROFILE, IMPLIED, COVERED, NAMED };

const char *corral_origin_name(enum corral_origin origin)
{
    static const char *const names[] = {
        [CORRAL_ORIGIN_POLICY] = "policy",
        [CORRAL_ORIGIN_WORKSPACE] = "workspace",
        [CORRAL_ORIGIN_PROTECTED] = "protected",
        [CORRAL_ORIGIN_STATE] = "state",
        [CORRAL_ORIGIN_PRIVATE] = "private",
        [CORRAL_ORIGIN_GENERATED] = "generated",
        [CORRAL_ORIGIN_DEVICE] = "device",
        [CORRAL_ORIGIN_SYSTEM] = "system",
        [CORRAL_ORIGIN_TOOLCHAIN] = "toolchain",
        [CORRAL_ORIGIN_PROGRAM] = "program",
        [CORRAL_ORIGIN_GIT] = "git",
    };

    return names[origin];
}

unsigned corral_rule_ops(const Corral__FileRule *rule)
{
    unsigned ops = 0;

    CORRAL_EACH_IN (op, rule->ops, rule->n_ops)
        ops |= CORRAL_BIT(*op);
    return ops ? ops : CORRAL_OPS_ALL;
}

/* A total order, so that the same rules in any order give the same digest. */
static int compare_rules(const void *left, const void *right)
{
    const struct corral_rule *a = left, *b = right;
    int order = corral_path_compare(a->path, b->path);

    if (order == 0)
        order = (int)a->origin - (int)b->origin;
    if (order == 0)
        order = (int)a->action - (int)b->action;
    return order ? order : (int)a->ops - (int)b->ops;
}

void corral_rules_sort(struct corral_rules *rules)
{
    if (rules->count > 0)
        qsort(rules->items, rules->count, sizeof(*rules->items), compare_rules);
}

static struct corral_rules find(const struct corral_rules *rules, const char *path, size_t length)
{
    size_t low = 0, high = rules->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (corral_path_compare_prefix(path, length, rules->items[middle].path) > 0)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < rules->count &&
           corral_path_compare_prefix(path, length, rules->items[high].path) == 0)
        high++;
    return (struct corral_rules){high > low ? rules->items + low : NULL, high - low};
}

struct corral_rules corral_rules_at(const struct corral_rules *rules, const char *path)
{
    return find(rules, path, strlen(path));
}

static enum standing consult(const struct corral_rule *rule, Corral__FileOp op,
                             Corral__Action *ret_action)
{
    enum standing standing = SILENT;

    if (rule->ops & CORRAL_BIT(op))
        standing = NAMED;
    else if (op != CORRAL_READ && rule->ops & CORRAL_BIT(CORRAL_WRITE))
        standing = COVERED;
    else if (rule->action == CORRAL_ALLOW && rule->ops == CORRAL_OPS_READ)
        standing = IMPLIED;

    *ret_action = standing == IMPLIED ? CORRAL_DENY : rule->action;
    return standing == SILENT || rule->origin == CORRAL_ORIGIN_POLICY ? standing : OF_PROFILE;
}

static struct corral_ruling decide_among_equals(struct corral_rules equals, Corral__FileOp op)
{
    struct corral_ruling best = {.action = CORRAL_DENY};
    enum standing highest = SILENT;

    CORRAL_EACH_IN (rule, equals.items, equals.count) {
        Corral__Action action;
        enum standing standing = consult(rule, op, &action);

        if (standing > highest || (standing == highest && best.rule && action > best.action)) {
            best = (struct corral_ruling){action, rule};
            highest = standing;
        }
    }
    return best;
}

static struct corral_ruling decide_one(const struct corral_rules *rules, Corral__FileOp op,
                                       const char *path)
{
    struct corral_ruling ruling = {.action = CORRAL_DENY};

    for (size_t length = strlen(path); length > 0 && !ruling.rule;
         length = corral_path_parent_length(path, length))
        ruling = decide_among_equals(find(rules, path, length), op);
    return ruling;
}

struct corral_ruling corral_rules_decide(const struct corral_rules *rules, Corral__FileOp op,
                                         const char *path)
{
    struct corral_ruling reading = decide_one(rules, CORRAL_READ, path);

    if (op == CORRAL_READ || reading.action == CORRAL_DENY)
        return reading;
    return decide_one(rules, op, path);
}
