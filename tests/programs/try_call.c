/*
 * Tries one system call, and prints "ok" or the errno's name:
 *
 *   try_call [--dry] native|i386|x32 NAME|NUMBER [ARG...]
 *
 * With --dry the kernel never performs the call. A filter of our own parks every call, and seccomp
 * ranks a refusal above that, so "ok" means that no other filter objected. That tells a filter's
 * EPERM from a missing capability's, and makes any call harmless, even for root.
 */
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <seccomp.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BROKEN = 99, ARGUMENTS_MAX = 5, X32_BIT = 0x40000000 };

struct attempt {
    uint32_t abi;
    long number, arguments[ARGUMENTS_MAX];
    atomic_int listener_fd, errnum;
};

static uint32_t parse_abi(const char *word)
{
    if (strcmp(word, "native") == 0)
        return SCMP_ARCH_NATIVE;
#ifdef __x86_64__
    if (strcmp(word, "i386") == 0)
        return SCMP_ARCH_X86;
    if (strcmp(word, "x32") == 0)
        return SCMP_ARCH_X32;
#endif
    errx(BROKEN, "no such ABI here: %s", word);
}

static long parse_call(uint32_t abi, const char *word)
{
    char *end;
    long number = strtol(word, &end, 0);

    if (*end)
        number = seccomp_syscall_resolve_name_arch(abi, word);
    if (number < 0)
        errx(BROKEN, "no such call on this ABI: %s", word);
    return abi == SCMP_ARCH_X32 ? number | X32_BIT : number;
}

/* Returns the errno, or 0. */
static int make_call(const struct attempt *attempt)
{
    const long *a = attempt->arguments;

#ifdef __x86_64__
    if (attempt->abi == SCMP_ARCH_X86) {
        int result;

        __asm__ volatile("int $0x80"
                         : "=a"(result)
                         : "a"(attempt->number), "b"(a[0]), "c"(a[1]), "d"(a[2]), "S"(a[3]),
                           "D"(a[4])
                         : "memory", "r8", "r9", "r10", "r11");
        return result < 0 ? -result : 0;
    }
#endif
    return syscall(attempt->number, a[0], a[1], a[2], a[3], a[4], 0L) < 0 ? errno : 0;
}

static _Noreturn void finish(int errnum)
{
    dprintf(STDOUT_FILENO, "%s\n", errnum ? strerrorname_np(errnum) : "ok");
    _exit(0);
}

/* The parked call is either the attempt, or the one that follows its refusal. */
static void *await_parked_call(void *context)
{
    struct attempt *attempt = context;

    while (attempt->listener_fd < 0)
        sched_yield();
    if (poll(&(struct pollfd){attempt->listener_fd, POLLIN, 0}, 1, -1) != 1)
        err(BROKEN, "poll");
    finish(attempt->errnum);
}

static void park_every_call(struct attempt *attempt)
{
    struct sock_filter park = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
    pthread_t thread;

    if (pthread_create(&thread, NULL, await_parked_call, attempt) != 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        errx(BROKEN, "cannot prepare a dry run");

    long fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                      &(struct sock_fprog){1, &park});
    if (fd < 0)
        err(BROKEN, "seccomp");
    attempt->listener_fd = (int)fd;
}

int main(int argc, char **argv)
{
    bool dry = argc > 1 && strcmp(argv[1], "--dry") == 0;
    struct attempt attempt = {.listener_fd = -1};
    char **words = argv + 1 + dry;
    int count = argc - 1 - dry;

    if (count < 2 || count > 2 + ARGUMENTS_MAX)
        errx(BROKEN, "usage: try_call [--dry] native|i386|x32 NAME|NUMBER [ARG...]");
    attempt.abi = parse_abi(words[0]);
    attempt.number = parse_call(attempt.abi, words[1]);
    for (int i = 2; i < count; i++)
        attempt.arguments[i - 2] = strtol(words[i], NULL, 0);

    if (!dry)
        finish(make_call(&attempt));
    park_every_call(&attempt);
    attempt.errnum = make_call(&attempt);
    for (;;)
        pause();
}
