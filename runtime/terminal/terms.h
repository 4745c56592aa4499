/*
 * What a host may ask of a terminal. Pure, and applied before a pseudo-terminal exists or an aide
 * hears of a request (tests/integration/test_term_server.py).
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "corral/terminal.pb-c.h"

/* Entries are NAME=VALUE, or in a policy NAME. */
struct corral_variables {
    char *const *items;
    size_t count;
};

struct corral_terminal_env {
    struct corral_variables command, policy;
    struct corral_variables planned; /* What the target would get without the command's. */
    bool own_policy;                 /* It came with this terminal, and not with a session. */
};

int corral_terms_check_environment(const struct corral_terminal_env *env, struct corral_error *err)
    CORRAL_MUST_CHECK;
int corral_terms_check_size(const Corral__TerminalSize *size, struct corral_error *err)
    CORRAL_MUST_CHECK;
int corral_terms_check_input(const Corral__SendToTerminal *send, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* These two also fill in the defaults. */
int corral_terms_settle_wait(Corral__WaitForTerminal *wait, struct corral_error *err)
    CORRAL_MUST_CHECK;
int corral_terms_settle_end(Corral__EndTerminal *end, struct corral_error *err) CORRAL_MUST_CHECK;
