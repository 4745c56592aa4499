/*
 * A picture of part of a screen. It refers to nothing outside itself, and the target's text is only
 * ever character data in it (tests/unit/view_test.c).
 */
#pragma once

#include "terminal/screen.h"

/* Appends the document and a NUL. Gives -E2BIG once it is too large for a Screen. */
int corral_svg_draw(const struct corral_screen *screen, struct corral_area area,
                    struct corral_buffer *out) CORRAL_MUST_CHECK;
