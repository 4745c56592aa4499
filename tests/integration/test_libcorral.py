"""libcorral in a process of its own: finding the supervisor, and what a host's death leaves.

tests/unit/client_test.c covers the calls themselves.
"""

import contextlib
import os
import shutil
import signal
from pathlib import Path
from subprocess import PIPE

import pytest
from harness import BIN, CORRAL, HANG, program, wait_readable, write

STEPS = ["prepare", "held", "commit", "running"]
LINGER = "touch ran; setsid sleep 1000 & echo up; exec sleep 1000"


class Stepper:
    """tests/programs/host.c, with a shell script as its command."""

    def __init__(self, host, script, **options):
        self.process = host.spawn(program("host"), "sh", "-c", script, stdin=PIPE, **options)
        self.supervisor = int(self.read())

    def read(self):
        wait_readable(self.process.stdout)
        return self.process.stdout.readline().strip() or pytest.fail(self.process.stderr.read())

    def take(self, *steps):
        for step in steps:
            print(step, file=self.process.stdin, flush=True)
            assert self.read() == step

    def kill(self):
        self.process.kill()
        self.process.wait(HANG)

    def expect_streams_released(self):
        """Standard error ends only when the last process that was given it has."""
        wait_readable(self.process.stderr)
        assert self.process.stderr.read() == ""


def family(pid):
    """A pidfd for the process and for each of its descendants. Some may be coming or going."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        yield os.pidfd_open(pid)
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield from family(int(child))


def expect_ended(pidfds):
    assert pidfds
    for pidfd in pidfds:
        wait_readable(pidfd)
        os.close(pidfd)


@pytest.fixture(params=[[], ["session"]], ids=["own sandbox", "session"])
def opening(request):
    return request.param


def test_a_host_that_lives_runs_its_command(host, opening):
    stepper = Stepper(host, "touch ran; echo up; echo said >&2")
    stepper.take(*opening, *STEPS, "finished")
    assert stepper.process.communicate(timeout=HANG) == ("", "said\n")
    assert stepper.process.returncode == 0
    assert (host.workspace / "ran").exists()
    assert not Path(f"/proc/{stepper.supervisor}").exists()


@pytest.mark.parametrize("holder", [[], ["fork"]], ids=["alone", "with a forked child"])
@pytest.mark.parametrize("last", STEPS)
def test_a_host_killed_at_any_step_leaves_nothing(host, opening, last, holder):
    stepper = Stepper(host, LINGER)
    stepper.take(*opening, *STEPS[: STEPS.index(last) + 1], *holder)
    pidfds = list(family(stepper.supervisor))
    stepper.kill()

    expect_ended(pidfds)
    stepper.expect_streams_released()
    if last != "commit":  # Just after commit, the command may or may not have got that far.
        assert (host.workspace / "ran").exists() == (last == "running")
    stepper.process.stdin.close()


def test_a_prepare_that_is_read_after_the_hosts_death_never_runs(host, opening):
    stepper = Stepper(host, LINGER)
    stepper.take(*opening)
    pidfds = list(family(stepper.supervisor))
    signal.pidfd_send_signal(pidfds[0], signal.SIGSTOP)
    try:
        stepper.take("prepare")
        stepper.kill()
    finally:
        signal.pidfd_send_signal(pidfds[0], signal.SIGCONT)

    expect_ended(pidfds)
    stepper.expect_streams_released()
    assert not (host.workspace / "ran").exists()


@pytest.mark.parametrize("last", ["held", "running"])
def test_a_shared_supervisor_outlives_a_killed_host_but_its_sandbox_does_not(host, last):
    path = host.root / "socket"
    server = host.spawn(CORRAL, "serve", "--socket", path, cwd=host.outside)
    wait_readable(server.stdout)

    stepper = Stepper(host, LINGER, env={"HOST_SOCKET": str(path)})
    assert stepper.supervisor == server.pid
    stepper.take(*STEPS[: STEPS.index(last) + 1])
    stepper.kill()
    stepper.expect_streams_released()
    assert (host.workspace / "ran").exists() == (last == "running")

    # It lands in the host's directory, and not the server's.
    Stepper(host, "touch next; echo", env={"HOST_SOCKET": str(path)}).take(*STEPS)
    assert (host.workspace / "next").exists()


def test_the_supervisor_is_outside_the_hosts_process_group(host):
    stepper = Stepper(host, "echo up; exec sleep 1000", start_new_session=True)
    stepper.take(*STEPS)
    assert os.getpgid(stepper.supervisor) != os.getpgid(stepper.process.pid)


def test_the_supervisor_inherits_no_descriptor(host):
    with write(host.outside / "private").open() as private:
        stepper = Stepper(host, "true", pass_fds=[private.fileno()])

    def holds(pid):
        return any(os.readlink(fd) == private.name for fd in Path(f"/proc/{pid}/fd").iterdir())

    assert holds(stepper.process.pid)
    assert not holds(stepper.supervisor)


def test_a_host_may_ignore_sigchld_and_block_signals_that_its_command_needs(host):
    def unusual():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    script = "kill -USR1 $$; echo ignored >&2"
    assert host.native("sh", "-c", script, preexec_fn=unusual).stderr == "ignored\n"

    stepper = Stepper(host, script, preexec_fn=unusual)
    stepper.take("prepare", "held", "commit", "finished")
    assert stepper.process.communicate(timeout=HANG) == ("", "")
    assert stepper.process.returncode == 0


def test_a_host_may_have_closed_its_standard_streams(host):
    def close_streams():
        os.closerange(0, 3)

    assert host.native(program("corral-example"), preexec_fn=close_streams).returncode == 0


def test_the_supervisor_is_found_beside_the_library_and_never_in_path(host):
    moved = host.root / "moved"
    moved.mkdir()
    for name in ("host", "libcorral.so.0"):
        shutil.copy(BIN / name, moved)
    path = {"PATH": f"{BIN}:/usr/bin:/bin"}

    done = host.native(moved / "host", env=path)
    assert done.returncode == 1
    assert f"the corral program is not installed with libcorral, in {moved}" in done.stderr
    done = host.native(moved / "host", env={**path, "HOST_PROGRAM": "corral"})
    assert done.stderr == "host: cannot start corral: No such file or directory\n"

    assert host.native(moved / "host", env={"HOST_PROGRAM": CORRAL}).returncode == 0
    shutil.copy(CORRAL, moved)
    assert host.native(moved / "host").returncode == 0


def test_the_example(host):
    done = host.native(program("corral-example"))
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        "hello from read-only",
        "exited with 0; the network boundary was enforced",
    ]
