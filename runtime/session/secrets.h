/*
 * Fills a session's keyring, and keeps its values out of the commands that the session runs
 * (tests/integration/test_stand_ins.py).
 */
#pragma once

#include "launch/command.h"
#include "secrets/keyring.h"

struct corral_session;

/* Adds the secrets that the plan names, which then holds no value any more. */
int corral_secrets_load(struct corral_session *session, struct corral_plan *plan,
                        struct corral_error *err) CORRAL_MUST_CHECK;

/* Gives the command its secrets' variables, and a stand-in wherever it would have had a value. */
int corral_secrets_disguise(struct corral_session *session, struct corral_command *command,
                            struct corral_arena *arena, struct corral_error *err) CORRAL_MUST_CHECK;
