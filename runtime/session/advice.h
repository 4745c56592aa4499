/*
 * Notices that say why a command lacked a device or a namespace. They are advice: the filter
 * refuses a namespace without telling us, so the need for one is guessed from the command line.
 */
#pragma once

#include "session/execution.h"

bool corral_advice_expects_nesting(const struct corral_command *command);

/* Adds them to the result of an execution that has run. */
void corral_advice_give(struct corral_execution *execution);
