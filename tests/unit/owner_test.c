/*
 * Starts from the record of a live process, and changes one thing at a time.
 */
#include "base/owner.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "support.h"

#define EXPECT(name) cr_expect_eq(corral_owner_liveness(&self, &owner), CORRAL_LIVENESS(name))

static struct corral_self self;
static struct corral_error err;
static Corral__Owner owner;
static pid_t child;

static void start_owner(void)
{
    struct corral_self other;
    int ends[2];

    ASSERT_OK(corral_self_init(&self, &err));
    cr_assert_eq(pipe2(ends, O_CLOEXEC), 0);
    if ((child = fork()) == 0) {
        /* A name that looks like the fields that follow it in /proc. */
        prctl(PR_SET_NAME, ") Z 1 (2) 3");
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (corral_self_init(&other, &err) == 0 &&
            corral_fd_write_all(ends[1], &other.record.start_time, sizeof(uint64_t)) == 0)
            pause();
        _exit(1);
    }
    corral_fd_close(&ends[1]);

    owner = self.record;
    owner.pid = (uint32_t)child;
    owner.instance_id = "another";
    cr_assert_eq(read(ends[0], &owner.start_time, sizeof(uint64_t)), sizeof(uint64_t));
    corral_fd_close(&ends[0]);
    EXPECT(ALIVE);
}

static void end_owner(void)
{
    if (child > 0 && kill(child, SIGKILL) == 0)
        waitpid(child, NULL, 0);
    child = 0;
}

TestSuite(owner, .init = start_owner, .fini = end_owner, .timeout = TIMEOUT_S);

Test(owner, only_this_instance_is_current)
{
    struct corral_self earlier;

    owner = self.record;
    EXPECT(CURRENT);
    ASSERT_OK(corral_self_init(&earlier, &err));
    owner = earlier.record;
    EXPECT(DEAD);
}

Test(owner, ended_process_is_dead_even_before_it_is_reaped)
{
    siginfo_t info;

    kill(child, SIGKILL);
    cr_assert_eq(waitid(P_PID, (id_t)child, &info, WEXITED | WNOWAIT), 0);
    EXPECT(DEAD);
    end_owner();
    EXPECT(DEAD);
}

Test(owner, stopped_process_is_alive)
{
    kill(child, SIGSTOP);
    cr_assert_eq(waitpid(child, NULL, WUNTRACED), child);
    EXPECT(ALIVE);
}

Test(owner, reused_pid_is_dead)
{
    owner.start_time--;
    EXPECT(DEAD);
}

Test(owner, another_boot_is_dead_only_on_this_machine)
{
    owner.boot_id = "another";
    EXPECT(DEAD);
    owner.machine_id = "another";
    EXPECT(UNVERIFIED);
    owner.machine_id = self.machine_id;
    owner.host_name = "another";
    EXPECT(UNVERIFIED);
}

Test(owner, another_pid_namespace_is_unverified_though_the_pid_is_free_here)
{
    end_owner();
    owner.pid_namespace++;
    EXPECT(UNVERIFIED);
}

Test(owner, another_time_namespace_is_unverified_though_the_start_time_differs)
{
    owner.start_time++;
    owner.time_namespace++;
    EXPECT(UNVERIFIED);
}

Test(owner, incomplete_record_is_unverified)
{
    static const uint32_t impossible[] = {0, (uint32_t)INT32_MAX + 1, UINT32_MAX};

    cr_expect_eq(corral_owner_liveness(&self, NULL), CORRAL_LIVENESS(UNVERIFIED));
    owner.boot_id = "";
    EXPECT(UNVERIFIED);
    owner.boot_id = self.boot_id;
    CORRAL_EACH (pid, impossible) {
        owner.pid = *pid;
        EXPECT(UNVERIFIED);
    }
}
