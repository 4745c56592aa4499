/*
 * The modes that a target has switched on in the user's terminal with escape sequences: the
 * alternate screen, mouse reports and their like. A target that is killed cannot switch them off.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CORRAL_DISPLAY_PARAMETERS_MAX = 16 };

/* Starts zeroed. */
struct corral_display {
    uint32_t changed; /* A bit for each mode that is not as a shell expects it. */

    int state;
    char leader; /* Of a control sequence, such as the ? of CSI ? 25 h, or 0. */
    unsigned parameters[CORRAL_DISPLAY_PARAMETERS_MAX];
    size_t last_parameter;
};

/* Takes output in pieces that may end anywhere. */
void corral_display_follow(struct corral_display *display, const char *data, size_t size);

/* Writes what undoes the changes, if there are any. Safe in a child that has only been forked. */
void corral_display_reset(struct corral_display *display, int fd);
