/*
 * What the build puts inside the supervisor, so that nothing is looked for at run time.
 */
#pragma once

#include <linux/filter.h>
#include <stdint.h>

extern const unsigned char corral_trampoline[];
extern const uint32_t corral_trampoline_size;

extern const struct sock_filter corral_filter[];
extern const uint32_t corral_filter_size; /* In bytes. */
