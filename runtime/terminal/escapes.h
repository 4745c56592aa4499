/*
 * What each token does to a screen: the part of xterm that its terminfo entry promises, and the
 * common queries. A token that is not named in escapes.c does nothing.
 */
#pragma once

#include "terminal/screen.h"

void corral_escapes_obey(struct corral_screen *screen, const struct corral_token *token);

/* Returns to how a terminal starts. The history and the title stay. */
void corral_escapes_reset(struct corral_screen *screen);
