/*
 * A random text with the shape of a secret, so that programs which check a credential's format
 * accept it. It keeps only what all credentials of that kind have in common, and holds no byte but
 * letters and digits that the value does not hold too (tests/unit/keyring_test.c).
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Both have `size` bytes and a NUL. */
void corral_stand_in_make(const char *value, size_t size, char *stand_in);
