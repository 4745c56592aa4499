/*
 * Runs the embedded seccomp filter in a small BPF evaluator, which reaches ABIs that the running
 * kernel may lack. The numbers are the kernel's, and do not come from libseccomp as the filter's
 * do.
 */
#include <linux/audit.h>
#include <linux/net.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "launch/embedded.h"
#include "support.h"

#define ALLOW SECCOMP_RET_ALLOW
#define BLOCK (SECCOMP_RET_ERRNO | EPERM)
#define UNKNOWN (SECCOMP_RET_ERRNO | ENOSYS)
#define HIGH_HALF (1ULL << 32)

enum { ABSENT = -1, X32_BIT = 1 << 30 };

static const struct call {
    const char *name;
    int x86_64, x86;
    uint32_t verdict;
    uint64_t args[3];
} calls[] = {
    {"read", 0, 3, ALLOW},
    {"execve", 59, 11, ALLOW},
    {"ptrace", 101, 26, ALLOW},
    {"personality", 135, 136, ALLOW},
    {"process_vm_readv", 310, 347, ALLOW},
    {"pidfd_send_signal", 424, 424, ALLOW},
    {"pidfd_open", 434, 434, ALLOW},
    {"clone3", 435, 435, ALLOW},
    {"epoll_pwait2", 441, 441, ALLOW},
    {"landlock_restrict_self", 446, 446, ALLOW},
    {"file_setattr", 469, 469, ALLOW},

    {"mount", 165, 21, BLOCK},
    {"umount", ABSENT, 22, BLOCK},
    {"umount2", 166, 52, BLOCK},
    {"pivot_root", 155, 217, BLOCK},
    {"open_by_handle_at", 304, 342, BLOCK},
    {"setns", 308, 346, BLOCK},
    {"bpf", 321, 357, BLOCK},
    {"perf_event_open", 298, 336, BLOCK},
    {"userfaultfd", 323, 374, BLOCK},
    {"add_key", 248, 286, BLOCK},
    {"request_key", 249, 287, BLOCK},
    {"keyctl", 250, 288, BLOCK},
    {"syslog", 103, 103, BLOCK},
    {"init_module", 175, 128, BLOCK},
    {"finit_module", 313, 350, BLOCK},
    {"delete_module", 176, 129, BLOCK},
    {"kexec_load", 246, 283, BLOCK},
    {"kexec_file_load", 320, ABSENT, BLOCK},
    {"io_uring_setup", 425, 425, BLOCK},
    {"io_uring_enter", 426, 426, BLOCK},
    {"io_uring_register", 427, 427, BLOCK},
    {"open_tree", 428, 428, BLOCK},
    {"move_mount", 429, 429, BLOCK},
    {"fsopen", 430, 430, BLOCK},
    {"fsconfig", 431, 431, BLOCK},
    {"fsmount", 432, 432, BLOCK},
    {"fspick", 433, 433, BLOCK},
    {"mount_setattr", 442, 442, BLOCK},
    {"open_tree_attr", 467, 467, BLOCK},
    {"a future call", 511, 511, UNKNOWN},
    {"x32's ioctl without its bit", 514, ABSENT, UNKNOWN},

    {"clone", 56, 120, ALLOW, {CLONE_VM | CLONE_THREAD}},
    {"clone of a user namespace", 56, 120, BLOCK, {CLONE_NEWUSER | CLONE_NEWNS}},
    {"unshare", 272, 310, ALLOW, {CLONE_FILES}},
    {"unshare of a user namespace", 272, 310, BLOCK, {CLONE_NEWUSER | HIGH_HALF}},

    {"TIOCGWINSZ", 16, 54, ALLOW, {0, TIOCGWINSZ}},
    {"TIOCSTI", 16, 54, BLOCK, {0, TIOCSTI}},
    {"TIOCSTI with a high half", 16, 54, BLOCK, {0, TIOCSTI | HIGH_HALF}},
    {"TIOCLINUX", 16, 54, BLOCK, {0, TIOCLINUX}},
    {"TIOCSETD", 16, 54, BLOCK, {0, TIOCSETD}},

    {"vsock with a high half", 41, 359, BLOCK, {AF_VSOCK | HIGH_HALF}},
    {"socketcall to connect", ABSENT, 102, ALLOW, {SYS_CONNECT}},
    {"socketcall for a socket", ABSENT, 102, BLOCK, {SYS_SOCKET}},
    {"socketcall for a pair", ABSENT, 102, BLOCK, {SYS_SOCKETPAIR}},
};

static void require_x86(void)
{
#ifndef __x86_64__
    cr_skip_test("the filter was compiled for another processor");
#endif
}

TestSuite(filter, .init = require_x86);

struct program {
    const struct sock_filter *code;
    uint32_t size;
};

#define PROGRAM(name) ((struct program){name, name##_size})

static uint32_t evaluate(struct program program, uint32_t arch, int number, const uint64_t args[3])
{
    struct seccomp_data data = {.nr = number, .arch = arch, .args = {args[0], args[1], args[2]}};
    uint32_t a = 0;

    for (size_t pc = 0; pc < program.size / sizeof(*program.code); pc++) {
        struct sock_filter op = program.code[pc];

        if (op.code == (BPF_RET | BPF_K))
            return op.k;
        if (op.code == (BPF_LD | BPF_W | BPF_ABS) && op.k <= sizeof(data) - sizeof(a))
            memcpy(&a, (char *)&data + op.k, sizeof(a));
        else if (op.code == (BPF_ALU | BPF_AND | BPF_K))
            a &= op.k;
        else if (op.code == (BPF_JMP | BPF_JA))
            pc += op.k;
        else if (op.code == (BPF_JMP | BPF_JEQ | BPF_K))
            pc += a == op.k ? op.jt : op.jf;
        else if (op.code == (BPF_JMP | BPF_JGT | BPF_K))
            pc += a > op.k ? op.jt : op.jf;
        else if (op.code == (BPF_JMP | BPF_JGE | BPF_K))
            pc += a >= op.k ? op.jt : op.jf;
        else
            cr_assert_fail("instruction %zu has the unknown code %#x", pc, op.code);
    }
    cr_assert_fail("the filter ran past its end");
    return 0;
}

static void expect_on_both_abis(struct program program, const struct call *call)
{
    if (call->x86_64 != ABSENT)
        cr_expect_eq(evaluate(program, AUDIT_ARCH_X86_64, call->x86_64, call->args), call->verdict,
                     "%s on x86-64", call->name);
    if (call->x86 != ABSENT)
        cr_expect_eq(evaluate(program, AUDIT_ARCH_I386, call->x86, call->args), call->verdict,
                     "%s on i386", call->name);
}

Test(filter, x86_64_and_i386_get_the_same_verdicts)
{
    CORRAL_EACH (call, calls)
        expect_on_both_abis(PROGRAM(corral_filter), call);
}

Test(filter, nesting_lifts_only_the_ban_on_namespaces_and_mounts)
{
    static const char lifted[] = "|mount|umount|umount2|setns|open_tree|move_mount|fsopen|fsconfig|"
                                 "fsmount|fspick|mount_setattr|clone of a user namespace|";
    static const struct call bounded[] = {
        {"clone3", 435, 435, UNKNOWN},
        {"clone of a cgroup namespace", 56, 120, BLOCK, {CLONE_NEWCGROUP | CLONE_NEWUSER}},
        {"unshare", 272, 310, ALLOW, {CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET}},
        {"unshare of a cgroup namespace", 272, 310, BLOCK, {CLONE_NEWCGROUP | CLONE_NEWUSER}},
        {"unshare of no mounts", 272, 310, BLOCK, {0x100000 | CLONE_NEWNS}},
        {"open_tree of a copy", 428, 428, ALLOW, {0, 0, 1}},
        {"open_tree of a namespace", 428, 428, BLOCK, {0, 0, 2}},
        {"open_tree with a future flag", 428, 428, BLOCK, {0, 0, 1 << 24}},
        {"fsmount of a namespace", 432, 432, BLOCK, {0, 2}},
    };
    char name[64];

    CORRAL_EACH (call, calls) {
        struct call expected = *call;

        snprintf(name, sizeof(name), "|%s|", call->name);
        if (strstr(lifted, name))
            expected.verdict = ALLOW;
        if (strcmp(call->name, "clone3") != 0 && !strstr(call->name, "unshare of"))
            expect_on_both_abis(PROGRAM(corral_nesting_filter), &expected);
    }
    CORRAL_EACH (call, bounded)
        expect_on_both_abis(PROGRAM(corral_nesting_filter), call);
}

Test(filter, only_common_socket_families_are_allowed)
{
    for (unsigned family = AF_UNIX; family < 2 * AF_MAX; family++) {
        bool common =
            family == AF_UNIX || family == AF_INET || family == AF_INET6 || family == AF_NETLINK;
        uint32_t verdict = common ? ALLOW : BLOCK;

        expect_on_both_abis(PROGRAM(corral_filter),
                            &(struct call){"socket", 41, 359, verdict, {family}});
        expect_on_both_abis(PROGRAM(corral_filter),
                            &(struct call){"socketpair", 53, 360, verdict, {family}});
    }
}

Test(filter, x32_and_foreign_architectures_get_nothing)
{
    static const uint64_t args[3];

    cr_expect_eq(evaluate(PROGRAM(corral_filter), AUDIT_ARCH_X86_64, 0, args), ALLOW);
    cr_expect_eq(evaluate(PROGRAM(corral_filter), AUDIT_ARCH_AARCH64, 0, args),
                 SECCOMP_RET_KILL_PROCESS);
    for (int number = 0; number < 1024; number++) {
        cr_assert_eq(evaluate(PROGRAM(corral_filter), AUDIT_ARCH_X86_64, X32_BIT | number, args),
                     UNKNOWN, "%d", number);
        cr_assert_neq(evaluate(PROGRAM(corral_filter), AUDIT_ARCH_AARCH64, number, args), ALLOW,
                      "%d", number);
    }
}

Test(filter, forbidding_sockets_leaves_unix_and_netlink)
{
    static const struct call cases[] = {
        {"IPv4", 41, 359, BLOCK, {AF_INET}},
        {"IPv6", 41, 359, BLOCK, {AF_INET6}},
        {"packet", 41, 359, BLOCK, {AF_PACKET}},
        {"IPv4 with a high half", 41, 359, BLOCK, {AF_INET | HIGH_HALF}},
        {"socketcall for a socket", ABSENT, 102, BLOCK, {SYS_SOCKET}},
        {"Unix", 41, 359, ALLOW, {AF_UNIX}},
        {"netlink", 41, 359, ALLOW, {AF_NETLINK}},
        {"x32, which the default filter answers", X32_BIT | 41, ABSENT, UNKNOWN, {AF_INET}},
    };

    CORRAL_EACH (call, cases)
        expect_on_both_abis(PROGRAM(corral_no_sockets_filter), call);
}

Test(filter, forbidding_binding_leaves_only_a_netlink_address)
{
    static const struct call cases[] = {
        {"IPv4", 49, 361, BLOCK, {3, 0, 16}},
        {"IPv6", 49, 361, BLOCK, {3, 0, 28}},
        {"IPv4 with a high half", 49, 361, BLOCK, {3, 0, 16 | HIGH_HALF}},
        {"listen", 50, 363, BLOCK},
        {"socketcall to bind", ABSENT, 102, BLOCK, {SYS_BIND}},
        {"socketcall to bind, with 12 in a spare register", ABSENT, 102, BLOCK, {SYS_BIND, 0, 12}},
        {"socketcall to listen", ABSENT, 102, BLOCK, {SYS_LISTEN}},
        {"netlink", 49, 361, ALLOW, {3, 0, 12}},
        {"connect", 42, 362, ALLOW},
        {"socketcall to connect", ABSENT, 102, ALLOW, {SYS_CONNECT}},
    };

    CORRAL_EACH (call, cases)
        expect_on_both_abis(PROGRAM(corral_no_binding_filter), call);
}
