/*
 * File rules with canonical paths, and the one function that decides by them. Pure.
 *
 * The mounts and `corral decide` are both derived from corral_rules_decide(), so they agree:
 *   - The rule with the longest path wins, whatever the order.
 *   - At one path the policy's rules beat the profile's, and then deny beats ask beats allow.
 *   - `write` covers `delete` and `rename`, unless a rule for that path names them.
 *   - Allowing only `read` makes a path read-only, unless a rule for that path allows `write`.
 *   - What cannot be read cannot be changed.
 */
#pragma once

#include <sys/types.h>

#include "base/arena.h"
#include "corral/policy.pb-c.h"

#define CORRAL_ALLOW CORRAL__ACTION__ACTION_ALLOW
#define CORRAL_ASK CORRAL__ACTION__ACTION_ASK
#define CORRAL_DENY CORRAL__ACTION__ACTION_DENY

#define CORRAL_READ CORRAL__FILE_OP__FILE_OP_READ
#define CORRAL_WRITE CORRAL__FILE_OP__FILE_OP_WRITE
#define CORRAL_DELETE CORRAL__FILE_OP__FILE_OP_DELETE
#define CORRAL_RENAME CORRAL__FILE_OP__FILE_OP_RENAME

enum {
    CORRAL_OPS_READ = CORRAL_BIT(CORRAL_READ),
    CORRAL_OPS_ALL = CORRAL_BIT(CORRAL_READ) | CORRAL_BIT(CORRAL_WRITE),
};

enum corral_origin {
    CORRAL_ORIGIN_POLICY,
    CORRAL_ORIGIN_WORKSPACE,
    CORRAL_ORIGIN_PROTECTED, /* A name in the workspace that tools outside act on. */
    CORRAL_ORIGIN_STATE,     /* Corral's own stored data. */
    CORRAL_ORIGIN_PRIVATE,   /* The sandbox has its own folder there, so the host's is denied. */
    CORRAL_ORIGIN_GENERATED, /* The sandbox has its own file there. */
    CORRAL_ORIGIN_DEVICE,
    CORRAL_ORIGIN_SYSTEM,
    CORRAL_ORIGIN_TOOLCHAIN,
    CORRAL_ORIGIN_PROGRAM,
    CORRAL_ORIGIN_GIT,
};

/* What stood at a path when it was resolved. The mode is 0 if nothing did. */
struct corral_inode {
    dev_t device;
    ino_t number;
    mode_t mode;
};

struct corral_rule {
    const char *path;
    Corral__Action action;
    unsigned ops; /* CORRAL_BIT of each operation that the rule names. */
    enum corral_origin origin;
    struct corral_inode inode;
    const char *content; /* Of a generated file. */
};

struct corral_rules {
    struct corral_rule *items;
    size_t count;
};

struct corral_ruling {
    Corral__Action action;
    const struct corral_rule *rule; /* NULL if no rule speaks, which denies. */
};

const char *corral_origin_name(enum corral_origin origin);
unsigned corral_rule_ops(const Corral__FileRule *rule);

/* Puts rules in the order of corral_path_compare(), which the functions below rely on. */
void corral_rules_sort(struct corral_rules *rules);

/* The rules for exactly that path. */
struct corral_rules corral_rules_at(const struct corral_rules *rules, const char *path);

struct corral_ruling corral_rules_decide(const struct corral_rules *rules, Corral__FileOp op,
                                         const char *path);

static inline bool corral_rules_allow(const struct corral_rules *rules, Corral__FileOp op,
                                      const char *path)
{
    return corral_rules_decide(rules, op, path).action == CORRAL_ALLOW;
}
