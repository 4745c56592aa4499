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

/* In its place, under `allow_userns`: see seccomp/nesting.h. */
extern const struct sock_filter corral_nesting_filter[];
extern const uint32_t corral_nesting_filter_size;

/* See seccomp/forbid.h. */
extern const struct sock_filter corral_no_sockets_filter[], corral_no_binding_filter[];
extern const uint32_t corral_no_sockets_filter_size, corral_no_binding_filter_size;
extern const struct sock_filter corral_no_clone3_filter[];
extern const uint32_t corral_no_clone3_filter_size;

/* Those that hand calls to the broker: see seccomp/trap.h. */
extern const struct sock_filter corral_explain_filter[], corral_serve_filter[],
    corral_sockets_filter[], corral_execs_filter[], corral_no_execs_filter[];
extern const uint32_t corral_explain_filter_size, corral_serve_filter_size,
    corral_sockets_filter_size, corral_execs_filter_size, corral_no_execs_filter_size;
