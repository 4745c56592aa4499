/*
 * Compiles a filter to BPF at build time: corral-compile-filter PROCESSOR NAME FILE.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/compat.h"
#include "base/macro.h"
#include "seccomp/aide.h"
#include "seccomp/default.h"
#include "seccomp/ferry.h"
#include "seccomp/forbid.h"
#include "seccomp/trap.h"

enum { ARM_PRIVATE_FIRST = 0xf0000, ARM_PRIVATE_LAST = 0xf07ff };

struct machine {
    const char *processor;
    uint32_t abis[2];
};

static const struct machine machines[] = {
    {"x86_64", {SCMP_ARCH_X86_64, SCMP_ARCH_X86}},
    {"aarch64", {SCMP_ARCH_AARCH64, SCMP_ARCH_ARM}},
};

struct range {
    uint32_t last; /* It starts where the one before it ends. */
    uint32_t errnum;
    bool mounts; /* A nested namespace needs these calls, and nesting.c bounds them. */
};

/*
 * libseccomp can block a call on a second ABI only if it knows the name, and it cannot say "every
 * call from here on". Calls from 424 up have one number everywhere, so ranges ahead of its program
 * cover them, and cover them in fewer instructions.
 */
static const struct range ranges[] = {
    {SYS_io_uring_setup - 1, 0},
    /* io_uring, whose requests no filter sees. */
    {SYS_io_uring_register, EPERM},
    /* open_tree, move_mount, fsopen and the rest. */
    {SYS_fspick, EPERM, .mounts = true},
    {SYS_mount_setattr - 1, 0},
    {SYS_mount_setattr, EPERM, .mounts = true},
    {CORRAL_NR_OPEN_TREE_ATTR - 1, 0},
    {CORRAL_NR_OPEN_TREE_ATTR, EPERM},
    {CORRAL_NR_FILE_SETATTR, 0},
    /* A call that nobody has reviewed looks like one that the kernel does not have yet. */
    {ARM_PRIVATE_FIRST - 1, ENOSYS},
    {ARM_PRIVATE_LAST, 0},
    /* The same goes for all of x32, whose numbers have bit 30 set. */
    {UINT32_MAX, ENOSYS},
};

static bool is_blocked(const struct range *range, bool nesting)
{
    return range->errnum && !(nesting && range->mounts);
}

static int write_ranges(int fd, bool nesting)
{
    struct sock_filter program[1 + 2 * CORRAL_COUNT(ranges)] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    };
    size_t length = 1, total = 1;

    CORRAL_EACH (range, ranges)
        total += is_blocked(range, nesting) ? 2 : 1;

    /* A range that is not blocked goes on to libseccomp's program, which follows this one. */
    CORRAL_EACH (range, ranges) {
        uint8_t onward = (uint8_t)(total - length - 1);
        bool blocked = is_blocked(range, nesting);

        program[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, range->last,
                                                         blocked ? 1 : 0, blocked ? 0 : onward);
        if (blocked)
            program[length++] =
                (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | range->errnum);
    }

    size_t size = length * sizeof(program[0]);
    return write(fd, program, size) == (ssize_t)size ? 0 : -EIO;
}

static int keep_all(scmp_filter_ctx filter, const struct machine *machine)
{
    int r = seccomp_arch_remove(filter, SCMP_ARCH_NATIVE);

    CORRAL_EACH (abi, machine->abis)
        r = r < 0 ? r : seccomp_arch_add(filter, *abi);
    return r < 0 ? r : seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
}

static int compile(scmp_filter_ctx filter, const struct machine *machine, bool nesting, int fd)
{
    int r;

    if ((r = keep_all(filter, machine)) < 0 ||
        (r = nesting ? corral_filter_add_nesting(filter) : corral_filter_add_default(filter)) < 0 ||
        (r = write_ranges(fd, nesting)) < 0)
        return r;
    return seccomp_export_bpf(filter, fd);
}

/* The default filter has an answer for x32, which a kill from this one would override. */
static int compile_extra(scmp_filter_ctx filter, const struct machine *machine,
                         int (*add)(scmp_filter_ctx), int fd)
{
    int r;

    if ((r = keep_all(filter, machine)) < 0 ||
        (r = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS))) < 0 ||
        (r = add(filter)) < 0)
        return r;
    return seccomp_export_bpf(filter, fd);
}

/* `otherwise` is the action for a call on any other ABI. */
static int keep_native(scmp_filter_ctx filter, const struct machine *machine, uint32_t otherwise)
{
    int r;

    if ((r = seccomp_arch_remove(filter, SCMP_ARCH_NATIVE)) < 0 ||
        (r = seccomp_arch_add(filter, machine->abis[0])) < 0)
        return r;
    return seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, otherwise);
}

/* Only for the native ABI. A call on any other goes on to the mounts. */
static int compile_traps(scmp_filter_ctx filter, const struct machine *machine, const char *name,
                         int fd)
{
    static const struct {
        const char *name;
        unsigned traps;
    } sets[] = {
        {"execs", CORRAL_TRAP_EXECS},
        {"explain", CORRAL_TRAP_TO_EXPLAIN},
        {"serve", CORRAL_TRAP_TO_EXPLAIN | CORRAL_TRAP_TO_SERVE},
        {"sockets", CORRAL_TRAP_SOCKETS},
    };
    int r = keep_native(filter, machine, SCMP_ACT_ALLOW);

    CORRAL_EACH (set, sets)
        if (r >= 0 && strcmp(set->name, name) == 0)
            return (r = corral_filter_add_traps(filter, set->traps)) < 0
                       ? r
                       : seccomp_export_bpf(filter, fd);
    return r < 0 ? r : -EINVAL;
}

static int compile_allowances(scmp_filter_ctx filter, const struct machine *machine,
                              int (*add)(scmp_filter_ctx), uint32_t otherwise, int fd)
{
    int r;

    if ((r = seccomp_reset(filter, otherwise)) < 0 ||
        (r = keep_native(filter, machine, SCMP_ACT_KILL_PROCESS)) < 0 || (r = add(filter)) < 0)
        return r;
    return seccomp_export_bpf(filter, fd);
}

int main(int argc, char **argv)
{
    const struct machine *machine = NULL;

    CORRAL_EACH (known, machines)
        if (argc == 4 && strcmp(argv[1], known->processor) == 0)
            machine = known;
    if (!machine) {
        fputs("usage: corral-compile-filter x86_64|aarch64 NAME FILE\n", stderr);
        return 2;
    }

    /* What the build machine's kernel supports does not matter. */
    seccomp_api_set(6);

    int fd = open(argv[3], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    int r = fd < 0 ? -errno : 0;
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

    if (r == 0 && !filter)
        r = -ENOMEM;
    if (r == 0 && strcmp(argv[2], "default") == 0)
        r = compile(filter, machine, false, fd);
    else if (r == 0 && strcmp(argv[2], "nesting") == 0)
        r = compile(filter, machine, true, fd);
    else if (r == 0 && strcmp(argv[2], "aide") == 0)
        r = compile_allowances(filter, machine, corral_filter_add_aide, SCMP_ACT_KILL_PROCESS, fd);
    else if (r == 0 && strcmp(argv[2], "ferry") == 0)
        r = compile_allowances(filter, machine, corral_filter_add_ferry, SCMP_ACT_ERRNO(EPERM), fd);
    else if (r == 0 && strcmp(argv[2], "no_sockets") == 0)
        r = compile_extra(filter, machine, corral_filter_forbid_sockets, fd);
    else if (r == 0 && strcmp(argv[2], "no_binding") == 0)
        r = compile_extra(filter, machine, corral_filter_forbid_binding, fd);
    else if (r == 0 && strcmp(argv[2], "no_clone3") == 0)
        r = compile_extra(filter, machine, corral_filter_forbid_clone3, fd);
    else if (r == 0 && strcmp(argv[2], "no_execs") == 0)
        r = compile_extra(filter, machine, corral_filter_forbid_execs, fd);
    else if (r == 0)
        r = compile_traps(filter, machine, argv[2], fd);
    seccomp_release(filter);
    if (r == 0 && close(fd) == 0)
        return 0;

    fprintf(stderr, "cannot compile %s: %s\n", argv[3], strerror(r < 0 ? -r : errno));
    unlink(argv[3]);
    return 1;
}
