/*
 * Tests the precedence that policy/rules.h states, with each set of rules in every order.
 */
#include "policy/rules.h"

#include "support.h"

enum {
    R = CORRAL_BIT(CORRAL_READ),
    W = CORRAL_BIT(CORRAL_WRITE),
    D = CORRAL_BIT(CORRAL_DELETE),
    N = CORRAL_BIT(CORRAL_RENAME),
    ALL = CORRAL_OPS_ALL,
};

#define POLICY(action, ops, path)                        \
    {                                                    \
        path, CORRAL_##action, ops, CORRAL_ORIGIN_POLICY \
    }
#define PROFILE(action, ops, path)                          \
    {                                                       \
        path, CORRAL_##action, ops, CORRAL_ORIGIN_PROTECTED \
    }

static const struct precedence {
    const char *name, *path;
    const char *verdicts; /* For read, write, delete and rename: + allows, ? asks, - denies. */
    struct corral_rule rules[3];
} cases[] = {
    {"no rule denies", "/a", "----"},
    {"a rule covers what is below it", "/a/b/c", "++++", {POLICY(ALLOW, ALL, "/a")}},
    {"the root covers everything", "/a", "++++", {POLICY(ALLOW, ALL, "/")}},
    {"a shared prefix is not covered", "/ab", "----", {POLICY(ALLOW, ALL, "/a")}},
    {"a parent is not covered", "/a", "----", {POLICY(ALLOW, ALL, "/a/b")}},
    {"a longer deny wins", "/a/b/c", "----", {POLICY(ALLOW, ALL, "/a"), POLICY(DENY, ALL, "/a/b")}},
    {"a longer allow wins", "/a/b", "++++", {POLICY(DENY, ALL, "/a"), POLICY(ALLOW, ALL, "/a/b")}},
    {"neighbours do not matter",
     "/a/b",
     "++++",
     {POLICY(ALLOW, ALL, "/a"), POLICY(DENY, ALL, "/a.b"), POLICY(DENY, ALL, "/a/a")}},
    {"ask beats allow", "/a", "????", {POLICY(ALLOW, ALL, "/a"), POLICY(ASK, ALL, "/a")}},
    {"deny beats both",
     "/a",
     "----",
     {POLICY(ALLOW, ALL, "/a"), POLICY(ASK, ALL, "/a"), POLICY(DENY, ALL, "/a")}},
    {"policy beats profile", "/a", "++++", {PROFILE(DENY, ALL, "/a"), POLICY(ALLOW, ALL, "/a")}},
    {"protection outlasts a wider rule",
     "/a/b",
     "+---",
     {POLICY(ALLOW, ALL, "/a"), PROFILE(DENY, W, "/a/b")}},
    {"protection yields to a rule inside",
     "/a/b",
     "++++",
     {PROFILE(DENY, W, "/a"), POLICY(ALLOW, ALL, "/a/b")}},
    {"write covers delete and rename",
     "/a",
     "+---",
     {POLICY(ALLOW, ALL, "/a"), POLICY(DENY, W, "/a")}},
    {"unless a rule names them", "/a", "+-+-", {POLICY(ALLOW, R | D, "/a"), POLICY(DENY, W, "/a")}},
    {"rename alone can be denied", "/a", "+++-", {POLICY(ALLOW, ALL, "/a"), POLICY(DENY, N, "/a")}},
    {"allowing read makes it read-only",
     "/a/b",
     "+---",
     {POLICY(ALLOW, ALL, "/a"), POLICY(ALLOW, R, "/a/b")}},
    {"also over the profile", "/a", "+---", {PROFILE(ALLOW, ALL, "/a"), POLICY(ALLOW, R, "/a")}},
    {"unless write is allowed there",
     "/a",
     "++++",
     {POLICY(ALLOW, R, "/a"), POLICY(ALLOW, W, "/a")}},
    {"the unreadable cannot be changed",
     "/a/b",
     "----",
     {POLICY(DENY, R, "/a"), POLICY(ALLOW, W, "/a/b")}},
    {"denying write grants no read", "/a", "----", {POLICY(DENY, W, "/a")}},
};

static void expect_verdicts(const struct precedence *c, const char *order)
{
    static const char signs[] = {[CORRAL_ALLOW] = '+', [CORRAL_ASK] = '?', [CORRAL_DENY] = '-'};
    struct corral_rule items[CORRAL_COUNT(c->rules)];
    struct corral_rules rules = {items, 0};
    char seen[5] = "";

    for (const char *digit = order; *digit; digit++)
        if (c->rules[*digit - '0'].path)
            items[rules.count++] = c->rules[*digit - '0'];
    corral_rules_sort(&rules);

    for (Corral__FileOp op = CORRAL_READ; op <= CORRAL_RENAME; op++)
        seen[op - CORRAL_READ] = signs[corral_rules_decide(&rules, op, c->path).action];
    cr_expect_str_eq(seen, c->verdicts, "%s, in the order %s: got %s", c->name, order, seen);
}

Test(rules, precedence_holds_in_every_order)
{
    static const char *const orders[] = {"012", "021", "102", "120", "201", "210"};

    CORRAL_EACH (c, cases)
        CORRAL_EACH (order, orders)
            expect_verdicts(c, *order);
}

Test(rules, ruling_names_its_rule)
{
    struct corral_rule items[] = {POLICY(ALLOW, ALL, "/a"), POLICY(ALLOW, R, "/a/b"),
                                  POLICY(DENY, W, "/a/b")};
    struct corral_rules rules = {items, CORRAL_COUNT(items)};

    cr_expect_eq(corral_rules_decide(&rules, CORRAL_READ, "/a/b/c").rule, &items[1]);
    cr_expect_eq(corral_rules_decide(&rules, CORRAL_WRITE, "/a/b/c").rule, &items[2]);
    cr_expect_null(corral_rules_decide(&rules, CORRAL_READ, "/b").rule);
    cr_expect_eq(corral_rules_at(&rules, "/a/b").count, 2);
    cr_expect_eq(corral_rules_at(&rules, "/a/b/c").count, 0);
}
