/*
 * Takes a lock named "lock" in a scratch folder, against rivals that are real processes.
 */
#include "base/lock.h"

#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "support.h"

static struct corral_self self;
static struct corral_error err;

static void set_up(void)
{
    scratch_enter();
    ASSERT_OK(corral_self_init(&self, &err));
}

TestSuite(lock, .init = set_up, .fini = scratch_remove, .timeout = TIMEOUT_S);

static int take(const struct corral_self *who, uint64_t timeout_us)
{
    return corral_lock_take(who, AT_FDCWD, "lock", timeout_us, &err);
}

/* The holder's liveness, or a negative errno. */
static int inspect(void)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    struct corral_holder holder;
    int r = corral_lock_inspect(&self, AT_FDCWD, "lock", &arena, &holder);

    return r < 0 ? r : (int)holder.liveness;
}

/* Starts a process that takes the lock, does its work, and dies without releasing it. */
static pid_t start_rival(bool (*work)(void))
{
    pid_t pid = fork();

    cr_assert_geq(pid, 0);
    if (pid == 0)
        _exit(corral_self_init(&self, &err) < 0 || take(&self, TIMEOUT_S * 1000000ULL) < 0 ||
              (work && !work()));
    return pid;
}

static void expect_success(pid_t pid)
{
    int status;

    cr_assert_eq(waitpid(pid, &status, 0), pid);
    cr_expect_eq(status, 0);
}

static void expect_timeout(const char *liveness, pid_t pid)
{
    char part[64];

    cr_assert_eq(take(&self, 1), -ETIMEDOUT);
    cr_expect_eq(err.kind, CORRAL_ERROR_TIMEOUT);
    snprintf(part, sizeof(part), "held by pid %d on ", pid);
    cr_expect(strstr(err.message, part) && strstr(err.message, liveness), "%s", err.message);
}

Test(lock, control_is_taken_and_released_and_leaves_no_file)
{
    cr_expect_eq(inspect(), -ENOENT);
    ASSERT_OK(take(&self, 0));
    cr_expect_eq(inspect(), CORRAL_LIVENESS(CURRENT));
    expect_timeout("current", getpid());
    corral_lock_release(&self, AT_FDCWD, "lock");

    char folder[256];
    cr_assert(getcwd(folder, sizeof(folder)));
    cr_expect_eq(rmdir(folder), 0);
}

static bool stop(void)
{
    return raise(SIGSTOP) == 0;
}

Test(lock, live_owner_keeps_it_and_is_named_and_a_dead_one_loses_it)
{
    pid_t rival = start_rival(stop);

    cr_assert_eq(waitpid(rival, NULL, WUNTRACED), rival);
    expect_timeout("alive", rival);
    corral_lock_release(&self, AT_FDCWD, "lock");
    cr_expect_eq(inspect(), CORRAL_LIVENESS(ALIVE));

    kill(rival, SIGCONT);
    expect_success(rival);
    cr_expect_eq(inspect(), CORRAL_LIVENESS(DEAD));
    ASSERT_OK(take(&self, 0));
    cr_expect_eq(inspect(), CORRAL_LIVENESS(CURRENT));
}

Test(lock, unverified_owners_is_never_taken)
{
    struct corral_self foreign;

    ASSERT_OK(corral_self_init(&foreign, &err));
    foreign.record.pid_namespace++;
    ASSERT_OK(take(&foreign, 0));
    expect_timeout("unverified", getpid());
    cr_expect_eq(inspect(), CORRAL_LIVENESS(UNVERIFIED));
}

Test(lock, file_that_cannot_be_understood_is_never_taken)
{
    static const char *const texts[] = {"", "{", "{\"format_version\": 1}",
                                        "{\"format_version\": 2, \"owner\": {\"pid\": 1}}"};

    CORRAL_EACH (text, texts) {
        make_file("lock");
        cr_assert_eq(corral_fd_write_text(AT_FDCWD, "lock", *text), 0);
        expect_refusal(take(&self, 0), &err, ETIMEDOUT,
                       "the lock lock is held by an owner that this version cannot read");
        cr_assert_eq(unlink("lock"), 0);
    }
}

Test(lock, link_is_not_followed)
{
    cr_assert_eq(symlink("elsewhere", "lock"), 0);
    cr_expect_eq(take(&self, 0), -ELOOP);
    cr_expect_eq(access("elsewhere", F_OK), -1);
}

Test(lock, recovery_waits_for_one_that_is_under_way)
{
    expect_success(start_rival(NULL));

    int fd = open("lock", O_RDWR | O_CLOEXEC);
    cr_assert_eq(flock(fd, LOCK_EX), 0);
    cr_expect_eq(take(&self, 0), -ETIMEDOUT);
    corral_fd_close(&fd);
    ASSERT_OK(take(&self, 0));
}

static bool work_alone(void)
{
    return mkdir("busy", 0700) == 0 && inspect() == CORRAL_LIVENESS(CURRENT) && rmdir("busy") == 0;
}

Test(lock, rivals_for_a_dead_owners_hold_it_one_at_a_time)
{
    pid_t rivals[16];

    CORRAL_EACH (rival, rivals)
        *rival = start_rival(work_alone);
    CORRAL_EACH (rival, rivals)
        expect_success(*rival);
}
