/*
 * What the floor and the command rules say. Pure: it runs nothing, and looks at no file.
 */
#pragma once

#include "base/arena.h"
#include "corral/records.pb-c.h"

struct corral_command_rule;

/* Zeroed, it allows all that is above the floor. */
struct corral_command_rules {
    struct corral_command_rule *items;
    size_t count;
    char **forbidden; /* As the policy has them. */
    size_t n_forbidden;
};

/* `policy` has been validated, or is NULL. The server's rules are added to it. */
int corral_command_rules_make(struct corral_arena *arena, const Corral__CommandPolicy *policy,
                              Corral__CommandRule *const *servers, size_t n_servers,
                              struct corral_command_rules *ret_rules) CORRAL_MUST_CHECK;

/* In canonical order, for the effective policy. NULL if there is nothing in them. */
Corral__CommandPolicy *corral_command_rules_spell(const struct corral_command_rules *rules,
                                                  struct corral_arena *arena);

/* All that a decision rests on. The paths are canonical. */
struct corral_command_terms {
    const struct corral_command_rules *rules;
    const char *cwd, *workspace, *home;
    bool unconfined; /* As in CommandQuery. */
};

enum corral_command_occasion {
    /* For a host: all that the line would run. What is opaque is at best "ask". */
    CORRAL_COMMAND_TO_DECIDE,
    /*
     * Before a launch: the same, but it is denied only for what is known, and is otherwise allowed,
     * since each exec is judged as it comes. Whether it only reads is not worked out.
     */
    CORRAL_COMMAND_TO_LAUNCH,
    /* One exec, by its own words. A shell's script is not looked into. */
    CORRAL_COMMAND_TO_EXECUTE,
};

struct corral_command_ruling {
    /* Its domain is "command", its op "exec", and its target the step that decided it, quoted. */
    Corral__Decision decision;
    bool mentioned; /* The floor or a rule decided it. */
    /* The rule that matched, or NULL. An answer for the session grants its prefix. */
    const Corral__CommandRule *rule;
};

/* Fails only for lack of memory. */
int corral_command_judge(const struct corral_command_terms *terms,
                         enum corral_command_occasion occasion, char *const *argv, size_t argc,
                         struct corral_arena *arena, struct corral_command_ruling *ret_ruling)
    CORRAL_MUST_CHECK;
