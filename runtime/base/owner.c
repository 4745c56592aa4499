/*
 * Trusts /proc only where it shows this process's own pid namespace.
 */
#include "base/owner.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/text.h"

enum { STATE_FIELD = 3, START_TIME_FIELD = 22 };

struct process {
    long pid;
    char state;
    uint64_t start_time;
};

static int read_process(const char *path, struct process *ret_process)
{
    char text[2048];
    int r = corral_fd_read_text(AT_FDCWD, path, text, sizeof(text));

    if (r < 0)
        return r;

    /* The second field is the name, in brackets, and may hold anything. */
    const char *state = strrchr(text, ')'), *field = state ? state + 1 : NULL;
    for (int i = STATE_FIELD; field && *field && i < START_TIME_FIELD; i++)
        field = strchr(field + 1, ' ');
    if (!field || !*field)
        return -EBADMSG;

    *ret_process = (struct process){strtol(text, NULL, 10), state[2], strtoull(field, NULL, 10)};
    return 0;
}

static int read_line(const char *path, char *buffer, size_t size)
{
    int r = corral_fd_read_text(AT_FDCWD, path, buffer, size);

    buffer[r < 0 ? 0 : strcspn(buffer, "\n")] = '\0';
    return r;
}

int corral_self_init(struct corral_self *self, struct corral_error *err)
{
    struct process process;
    struct stat pid_namespace, time_namespace;
    int r;

    *self = (struct corral_self){.record = CORRAL__OWNER__INIT};
    if ((r = read_process("/proc/self/stat", &process)) < 0 ||
        (r = process.pid == getpid() ? 0 : -ESRCH) < 0 ||
        (r = corral_check(stat("/proc/self/ns/pid", &pid_namespace))) < 0 ||
        (r = read_line("/proc/sys/kernel/random/boot_id", self->boot_id, sizeof(self->boot_id))) <
            0)
        return CORRAL_FAIL(err, UNSUPPORTED, -r, "mount this pid namespace's proc on /proc",
                           "cannot find this process in /proc: %s", strerror(-r));

    /* Containers often have no machine id; then the name alone has to tell machines apart. */
    read_line("/etc/machine-id", self->machine_id, sizeof(self->machine_id));
    gethostname(self->host_name, sizeof(self->host_name) - 1);

    self->record.pid = (uint32_t)process.pid;
    self->record.start_time = process.start_time;
    self->record.boot_id = self->boot_id;
    self->record.instance_id = self->instance.text;
    self->record.pid_namespace = pid_namespace.st_ino;
    self->record.time_namespace =
        stat("/proc/self/ns/time", &time_namespace) == 0 ? time_namespace.st_ino : 0;
    self->record.host_name = self->host_name;
    self->record.machine_id = self->machine_id;
    return corral_id_new(&self->instance, err);
}

int corral_owner_of_child(const struct corral_self *self, pid_t pid, Corral__Owner *ret_owner)
{
    struct process process;
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    int r = read_process(path, &process);
    if (r < 0)
        return r;

    *ret_owner = self->record;
    ret_owner->pid = (uint32_t)pid;
    ret_owner->start_time = process.start_time;
    return 0;
}

static Corral__Liveness look_for(const Corral__Owner *owner)
{
    struct process process;
    char path[32];

    /* With hidepid, /proc leaves out processes that are there, so only kill() can prove absence. */
    snprintf(path, sizeof(path), "/proc/%u/stat", owner->pid);
    if (read_process(path, &process) < 0)
        return kill((pid_t)owner->pid, 0) < 0 && errno == ESRCH ? CORRAL_LIVENESS(DEAD)
                                                                : CORRAL_LIVENESS(UNVERIFIED);

    bool gone =
        process.start_time != owner->start_time || process.state == 'Z' || process.state == 'X';
    return gone ? CORRAL_LIVENESS(DEAD) : CORRAL_LIVENESS(ALIVE);
}

Corral__Liveness corral_owner_liveness(const struct corral_self *self, const Corral__Owner *owner)
{
    const Corral__Owner *us = &self->record;

    if (!owner || owner->pid == 0 || owner->pid > INT32_MAX || !*owner->boot_id)
        return CORRAL_LIVENESS(UNVERIFIED);

    if (!corral_text_is(owner->boot_id, us->boot_id)) {
        bool here = corral_text_is(owner->machine_id, us->machine_id) &&
                    corral_text_is(owner->host_name, us->host_name);

        return here ? CORRAL_LIVENESS(DEAD) : CORRAL_LIVENESS(UNVERIFIED);
    }
    if (owner->pid_namespace != us->pid_namespace || owner->time_namespace != us->time_namespace)
        return CORRAL_LIVENESS(UNVERIFIED);

    /* Our own pid with another instance is a program that this process ran before an exec. */
    if (owner->pid == us->pid)
        return corral_text_is(owner->instance_id, us->instance_id) ? CORRAL_LIVENESS(CURRENT)
                                                                   : CORRAL_LIVENESS(DEAD);
    return look_for(owner);
}
