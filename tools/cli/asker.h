/*
 * Gets answers to questions on the command line: from the program that --approver names, or else
 * from the user.
 *
 * The prompt is on the user's own terminal, which the target never holds. While it is up nothing is
 * relayed in either direction, so the target can neither read the answer nor draw over the
 * question.
 */
#pragma once

#include "terminal/console.h"
#include "tools/cli/cli.h"

/* Must not move once it is open. */
struct corral_asker {
    struct corral_loop *loop;
    struct corral_console *console;
    const char *approver; /* Canonical, or NULL. */
    bool may_prompt;
    void (*answered)(struct corral_asker *asker, const Corral__Question *question,
                     Corral__Consent consent);

    struct corral_link pending;
    struct corral_watch terminal; /* Open while a prompt is up, for the first of `pending`. */
    struct termios modes;
};

/* Where --approver leads, or NULL if it was not given. */
int corral_cli_approver(struct corral_cli *cli, const char **ret_path) CORRAL_MUST_CHECK;

void corral_asker_open(struct corral_asker *asker, struct corral_loop *loop,
                       struct corral_console *console, const char *approver,
                       void (*answered)(struct corral_asker *, const Corral__Question *,
                                        Corral__Consent));

/* Returns false if there is nobody to ask. */
bool corral_asker_ask(struct corral_asker *asker, const Corral__Question *question);
void corral_asker_withdraw(struct corral_asker *asker, uint32_t question);

/* Harmless on a zeroed one. */
void corral_asker_close(struct corral_asker *asker);
