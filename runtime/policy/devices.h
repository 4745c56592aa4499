/*
 * Which of the host's devices a sandbox may be given. Pure.
 *
 * The list stops mistakes: it holds the devices that are known to lead around a boundary. What any
 * other driver lets its users do is the business of whoever passes it through.
 * Tested in test_devices.py and tests/unit/devices_test.c.
 */
#pragma once

#include <sys/stat.h>

#include "base/arena.h"

enum { CORRAL_POLICY_DEVICES_MAX = 64 };

/* Why what lies at that canonical path cannot be passed through, as "is ...". NULL if it can. */
const char *corral_device_fault(const char *path, const struct stat *status);

/* The option that would pass it through. Empty if there is none. */
char *corral_device_remedy(struct corral_arena *arena, const char *path, const struct stat *status);
