/*
 * Puts a failed launch into words: which of the machine's settings stopped it, and the remedy.
 * `corral run` and `corral doctor` both report what this finds. It reads settings and changes none.
 */
#pragma once

#include "base/error.h"
#include "launch/blueprint.h"
#include "trampoline/wire.h"

/* What is known about the machine. A number that could not be read is -1. */
struct corral_machine {
    int kernel_major, kernel_minor;
    long max_user_namespaces;
    long unprivileged_userns_clone; /* Debian's switch. */
    long apparmor_restricts;        /* Ubuntu's. */
    long seccomp_filters;           /* That Corral itself runs under. */
    bool is_root;
    bool in_corral;
    char proc_mask[64];         /* A mount that covers part of /proc, or "". */
    const char *other_kind_off; /* Such as "net", if user.max_net_namespaces is 0. Or NULL. */
    const char *root_lacks;     /* A capability that root needs, or NULL. */
    char apparmor_profile[192]; /* The one that was installed with this program, or "". */
};

struct corral_machine corral_machine_read(void);
uint64_t corral_machine_memory(void); /* In bytes, or 0 if the kernel will not say. */
bool corral_machine_is_old(const struct corral_machine *machine);

/* Pure. The blueprint may be NULL. Returns the error's code. */
int corral_diagnose_on(const struct corral_machine *machine,
                       const struct corral_blueprint *blueprint,
                       const struct corral_wire_failure *failure, struct corral_error *err);

/* The same, for this machine. */
int corral_diagnose(const struct corral_blueprint *blueprint,
                    const struct corral_wire_failure *failure, struct corral_error *err);
