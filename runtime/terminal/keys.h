/*
 * Text, pastes and named keys, as the bytes that xterm would send for them.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "corral/terminal.pb-c.h"

/* Appends the keystroke, encoded for a screen's `modes`. On failure, part of it may be there. */
int corral_keys_encode(const Corral__Keystroke *keystroke, unsigned modes,
                       struct corral_buffer *out, struct corral_error *err) CORRAL_MUST_CHECK;
