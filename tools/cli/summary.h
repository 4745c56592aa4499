/*
 * Changes in words, one to a line, with every path escaped.
 */
#pragma once

#include <stdio.h>

#include "corral/undo.pb-c.h"
#include "tools/cli/cli.h"

/* Such as "modified  run.sh  (mode 644 -> 755)", after `lead`. */
void corral_summary_print(FILE *out, const char *lead, const Corral__Change *change, bool colour);

/* The first of them, on standard error. Returns how many of `count` it left out. */
size_t corral_summary_say(const char *lead, Corral__Change *const *changes, size_t count);

/* On standard error, if the changes may not be the execution's own, or not all of them. */
void corral_summary_say_doubts(struct corral_cli *cli, const Corral__Attribution *attribution);

/* What --txn and --changes have to say at the end of a run. */
void corral_summary_say_result(struct corral_cli *cli, const Corral__Result *result);
