/*
 * A reaper's children: hearing of them, and killing them. They are hostile.
 */
#pragma once

#include <stdbool.h>

/* A descriptor that is readable when a child ends or stops, for this process and its forks. */
long corral_children_open(void);
void corral_children_acknowledge(int fd);

/*
 * Sends SIGKILL to each child that `spare` does not claim, and returns how many there were. Their
 * own children fall to the caller, who reaps and calls again until there are none.
 */
long corral_children_kill(bool (*spare)(const void *context, int pid), const void *context);
