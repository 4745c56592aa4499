/*
 * A screen as the message that a host asked for. A NULL view is the default one.
 */
#pragma once

#include "base/arena.h"
#include "corral/terminal.pb-c.h"
#include "terminal/screen.h"

/* Unpacked, a cell can take 300 bytes, and the server has one arena for them all. */
enum { CORRAL_VIEW_CELLS_MAX = 100000 };

/* Refuses a region that reaches beyond the screen, or has too many cells. */
int corral_view_check(const Corral__View *view, const struct corral_screen *screen,
                      struct corral_error *err) CORRAL_MUST_CHECK;

/*
 * `raw` holds the newest bytes from the target. The message points into that and into the screen,
 * so it must be packed before either changes. `match` may be NULL.
 */
int corral_view_take(const Corral__View *view, const struct corral_screen *screen,
                     const struct corral_buffer *raw, const char *match, struct corral_arena *arena,
                     Corral__Screen **ret_message, struct corral_error *err) CORRAL_MUST_CHECK;
