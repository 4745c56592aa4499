/*
 * The policies that come with Corral: one file each in presets/, which is built into the program.
 *
 * A preset is only a shorter way to write a policy. It is expanded at the front door, so planning
 * and the digest never see its name (test_a_preset_is_the_same_as_its_policy).
 */
#pragma once

#include "corral/records.pb-c.h"
#include "policy/policy.h"

enum { CORRAL_POLICY_PRESETS_MAX = 16 };

/* The names in alphabetical order, and NULL after the last. */
const char *corral_preset_name(size_t index);

/* Refuses an unknown name, and offers the nearest. */
int corral_preset_check(const char *name, struct corral_error *err) CORRAL_MUST_CHECK;

int corral_preset_read(struct corral_arena *arena, const char *name, Corral__Preset **ret_preset,
                       struct corral_error *err) CORRAL_MUST_CHECK;

/*
 * Validates a policy, and returns it with its presets in place of their names. Lists are joined,
 * the policy's own entries last, and a setting of the policy's beats a preset's. The result shares
 * memory with `policy`, and is `policy` itself if that names no preset.
 */
int corral_presets_expand(struct corral_arena *arena, const Corral__Policy *policy,
                          Corral__Policy **ret_policy, struct corral_error *err) CORRAL_MUST_CHECK;
