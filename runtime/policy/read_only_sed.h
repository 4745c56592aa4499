/*
 * Whether a script for sed only prints.
 */
#pragma once

#include <stdbool.h>

bool corral_sed_only_prints(const char *script);
