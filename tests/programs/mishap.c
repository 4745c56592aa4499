/*
 * Runs a command, and spoils one of its calls that change the disk:
 *
 *     mishap LOG N ACTION COMMAND [ARG...]
 *
 * The calls of all its threads are counted together, from 1. At the Nth, the action is one of:
 *
 *   kill     the process dies before the call is made
 *   EIO      the call fails
 *   ENOSPC   the call fails, and so does each later one that needs room, as on a full disk
 *
 * Each call gets a line in LOG: its name and its paths, with tabs between them. Syncs report
 * success and do nothing, since a process that is killed loses nothing that it has written.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <seccomp.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BROKEN = 99 };

struct kind {
    const char *name;
    /* A letter for each argument: a descriptor, a folder's descriptor, a path, or none of those. */
    const char *arguments;
    enum { ALTERS, GROWS, SYNCS } effect;
};

static const struct kind kinds[] = {
    {"openat", "dp", GROWS},      {"write", "f", GROWS},        {"writev", "f", GROWS},
    {"pwrite64", "f", GROWS},     {"fallocate", "f", GROWS},    {"mkdir", "p", GROWS},
    {"mkdirat", "dp", GROWS},     {"mknodat", "dp", GROWS},     {"symlinkat", "-dp", GROWS},
    {"linkat", "--dp", GROWS},    {"setxattr", "p", GROWS},     {"fsetxattr", "f", GROWS},
    {"rename", "pp", ALTERS},     {"renameat", "dpdp", ALTERS}, {"renameat2", "dpdp", ALTERS},
    {"unlink", "p", ALTERS},      {"unlinkat", "dp", ALTERS},   {"rmdir", "p", ALTERS},
    {"ftruncate", "f", ALTERS},   {"chmod", "p", ALTERS},       {"fchmod", "f", ALTERS},
    {"fchmodat", "dp", ALTERS},   {"fchownat", "dp", ALTERS},   {"utimensat", "dp", ALTERS},
    {"removexattr", "p", ALTERS}, {"fsync", "f", SYNCS},        {"fdatasync", "f", SYNCS},
    {"syncfs", "f", SYNCS},       {"sync", "", SYNCS},
};

enum { KINDS = sizeof(kinds) / sizeof(*kinds) };

struct mishap {
    sem_t known;
    FILE *log;
    int listener_fd, numbers[KINDS];
    long count, fatal;
    const char *action;
};

static void print_descriptor(FILE *log, pid_t caller, int fd)
{
    char link[64], path[PATH_MAX];

    snprintf(link, sizeof(link), "/proc/%d/fd/%d", caller, fd);
    ssize_t size = readlink(link, path, sizeof(path));
    if (size > 0)
        fwrite(path, 1, (size_t)size, log);
}

static void print_path(FILE *log, pid_t caller, int dir_fd, uint64_t address)
{
    char path[PATH_MAX] = "";
    struct iovec ours = {path, sizeof(path) - 1};
    struct iovec theirs = {(void *)address, ours.iov_len}; /* NOLINT(performance-no-int-to-ptr) */

    process_vm_readv(caller, &ours, 1, &theirs, 1, 0);
    if (strncmp(path, "/proc/self/fd/", 14) == 0) {
        print_descriptor(log, caller, (int)strtol(path + 14, NULL, 10));
        return;
    }
    if (*path != '/' && dir_fd != AT_FDCWD) {
        print_descriptor(log, caller, dir_fd);
        fputs(*path ? "/" : "", log);
    }
    fputs(path, log);
}

static void note(FILE *log, const struct kind *kind, const struct seccomp_notif *call)
{
    int dir_fd = AT_FDCWD;

    fputs(kind->name, log);
    for (size_t i = 0; kind->arguments[i]; i++) {
        char letter = kind->arguments[i];

        fputs(letter == 'f' || letter == 'p' ? "\t" : "", log);
        if (letter == 'f')
            print_descriptor(log, (pid_t)call->pid, (int)call->data.args[i]);
        else if (letter == 'p')
            print_path(log, (pid_t)call->pid, dir_fd, call->data.args[i]);
        else if (letter == 'd')
            dir_fd = (int)call->data.args[i];
    }
    fputc('\n', log);
    fflush(log);
}

/* A write to a pipe or a socket does not. */
static bool reaches_disk(const struct kind *kind, const struct seccomp_notif *call)
{
    struct stat status;
    char link[64];

    snprintf(link, sizeof(link), "/proc/%u/fd/%d", call->pid, (int)call->data.args[0]);
    return *kind->arguments != 'f' ||
           (stat(link, &status) == 0 && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)));
}

static struct seccomp_notif_resp judge(struct mishap *mishap, const struct seccomp_notif *call)
{
    struct seccomp_notif_resp go_on = {call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    const struct kind *kind = kinds;

    while (mishap->numbers[kind - kinds] != call->data.nr)
        kind++;
    if (!reaches_disk(kind, call))
        return go_on;
    note(mishap->log, kind, call);

    bool now = ++mishap->count == mishap->fatal, later = mishap->count > mishap->fatal;
    if (now && strcmp(mishap->action, "kill") == 0)
        kill((pid_t)call->pid, SIGKILL);
    if (strcmp(mishap->action, "ENOSPC") == 0 && (now || (later && kind->effect == GROWS)))
        return (struct seccomp_notif_resp){call->id, .error = -ENOSPC};
    if (now)
        return (struct seccomp_notif_resp){call->id, .error = -EIO};
    return kind->effect == SYNCS ? (struct seccomp_notif_resp){call->id} : go_on;
}

/* This thread starts before the filter is loaded, so its own calls are not trapped. */
static void *judge_calls(void *context)
{
    struct mishap *mishap = context;

    sem_wait(&mishap->known);
    for (;;) {
        struct seccomp_notif call = {0};

        if (ioctl(mishap->listener_fd, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0) {
            struct seccomp_notif_resp answer = judge(mishap, &call);

            ioctl(mishap->listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
        }
    }
    return NULL;
}

static void trap_calls(struct mishap *mishap)
{
    struct scmp_arg_cmp creates = SCMP_A2(SCMP_CMP_MASKED_EQ, O_CREAT, O_CREAT);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

    for (size_t i = 0; i < KINDS; i++) {
        int number = mishap->numbers[i] = seccomp_syscall_resolve_name(kinds[i].name);

        if (seccomp_rule_add_array(filter, SCMP_ACT_NOTIFY, number, number == SCMP_SYS(openat),
                                   &creates) < 0)
            errx(BROKEN, "cannot add a rule for %s", kinds[i].name);
    }
    if (seccomp_load(filter) < 0)
        errx(BROKEN, "cannot load the filter");
    mishap->listener_fd = seccomp_notify_fd(filter);
    sem_post(&mishap->known);
}

int main(int argc, char **argv)
{
    static struct mishap mishap;
    pthread_t thread;
    int status;

    if (argc < 5)
        errx(BROKEN, "usage: mishap LOG N kill|EIO|ENOSPC COMMAND [ARG...]");
    mishap.log = fopen(argv[1], "we");
    mishap.fatal = strtol(argv[2], NULL, 10);
    mishap.action = argv[3];
    if (!mishap.log || sem_init(&mishap.known, 0, 0) < 0 ||
        pthread_create(&thread, NULL, judge_calls, &mishap) != 0)
        err(BROKEN, "cannot prepare");
    trap_calls(&mishap);

    pid_t command = fork();
    if (command == 0) {
        execvp(argv[4], argv + 4);
        err(BROKEN, "cannot run %s", argv[4]);
    }
    if (waitpid(command, &status, 0) < 0)
        err(BROKEN, "cannot wait for %s", argv[4]);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
