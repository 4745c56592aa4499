/*
 * Things that a sandbox must not allow, tried from inside. `corral doctor` runs the trampoline as
 * its target, so that it needs no program of the host's.
 */
#pragma once

#include "trampoline/wire.h"

/* The errno from asking clone3() for a user namespace, or 0 if it gave one. */
int32_t corral_probe_nesting(void);

/* Fills in what becomes of the calls that a policy can forbid. */
void corral_probe_sockets(struct corral_wire_ready *ready);

/* Leaves a detached child that holds standard output for ever, and tries to nest. */
enum corral_probe_status corral_probe_run(void);
