"""Signals reach the target, nothing outlives the run, and the target cannot touch its reaper."""

import os
import select
import shutil
import signal
import threading
import time
from pathlib import Path
from subprocess import PIPE

import pytest
from harness import HANG, wait_readable

DETACH = "setsid sleep 1000 & (trap '' TERM HUP; sleep 1000 &)"


def start_ready(host, script, **options):
    """Starts a script, and waits for its first line."""
    run = host.start("sh", "-c", script, stdin=PIPE, **options)
    wait_readable(run.stdout)
    assert run.stdout.readline() == "ready\n"
    return run


def descendants(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [each for child in map(int, children) for each in [child, *descendants(child)]]


@pytest.fixture
def watch():
    """Opens a pidfd for each process of a run's sandbox."""
    pidfds = []

    def open_all(run):
        pidfds.extend(map(os.pidfd_open, descendants(run.pid)))
        return pidfds

    yield open_all
    for pidfd in pidfds:
        os.close(pidfd)


def living(pidfds):
    return len(pidfds) - len(select.select(pidfds, [], [], 0)[0])


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "ALRM", "WINCH"])
def test_signal_to_corral_runs_the_targets_handler(host, name):
    script = f"trap 'echo caught; exit 42' {name}; sleep 1000 & echo ready; wait"
    run = start_ready(host, script, under=["env", "--default-signal"])
    run.send_signal(signal.Signals[f"SIG{name}"])
    assert (run.wait(HANG), run.stdout.read()) == (42, "caught\n")


def test_signal_to_corral_ends_a_target_with_no_handler(host):
    run = start_ready(host, "echo ready; read line")
    run.terminate()
    assert run.wait(HANG) == 128 + signal.SIGTERM


def test_sigtstp_stops_the_target_and_sigcont_resumes_it(host):
    run = start_ready(host, "echo ready; exec cat", preexec_fn=os.setpgrp)
    statuses = [Path(f"/proc/{pid}/status") for pid in (run.pid, descendants(run.pid)[-1])]
    run.send_signal(signal.SIGTSTP)
    deadline = time.monotonic() + HANG
    while not all("T (stopped)" in each.read_text() for each in statuses):
        assert time.monotonic() < deadline, "it hung"
    run.send_signal(signal.SIGCONT)
    assert run.communicate("alive", timeout=HANG) == ("alive", "")


def test_timeout_ends_the_whole_tree(host):
    script = f"trap '' TERM; {DETACH}; kill -STOP $$"
    done, report = host.report("sh", "-c", script, flags=["--timeout", "0.2"])
    assert (done.returncode, report["outcome"]) == (124, "timed_out")
    assert "timed out" in done.stderr
    assert report["usage"]["wall_us"] >= 200_000


def test_timeout_leaves_a_quicker_target_alone(host):
    assert host.sh("exit 3", flags=["--timeout", "1000"]).returncode == 3


def test_timeout_holds_while_the_supervisor_is_stopped(host, watch):
    run = start_ready(host, "echo ready; read line", flags=["--timeout", "0.5"])
    run.send_signal(signal.SIGSTOP)
    for pidfd in watch(run):
        wait_readable(pidfd)
    run.send_signal(signal.SIGCONT)
    assert run.wait(HANG) == 124


def test_pid_namespace_is_empty_when_corral_exits(host, watch):
    run = start_ready(host, f"{DETACH}; echo ready; read line; exit 3")
    pidfds = watch(run)
    assert living(pidfds) == 4
    run.stdin.close()
    assert run.wait(HANG) == 3
    assert living(pidfds) == 0


@pytest.mark.parametrize(
    ("command", "code"), [(["sh", "-c", "setsid sleep 100 & exit 3"], 3), (["absent"], 127)]
)
def test_run_leaves_no_zombie(host, command, code):
    subreaper = """
import ctypes, os, subprocess, sys
assert ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) == 0  # PR_SET_CHILD_SUBREAPER
print(subprocess.call(sys.argv[1:]), open(f"/proc/self/task/{os.getpid()}/children").read())
"""
    assert host.run(*command, under=["python3", "-c", subreaper]).stdout.split() == [str(code)]


def test_orphans_are_reaped_while_the_target_runs(host):
    script = "pid=$(true & echo $!); while [ -e /proc/$pid ]; do :; done"
    assert host.sh(script).returncode == 0


def test_sandbox_dies_with_the_supervisor(host, watch):
    run = start_ready(host, f"{DETACH}; echo ready; exec sleep 1000")
    pidfds = watch(run)
    assert living(pidfds) == 4
    run.kill()
    for pidfd in pidfds:
        wait_readable(pidfd)


def test_target_dies_with_pid_1_and_is_not_reported_as_a_success(host):
    run = start_ready(host, "echo ready; read line")
    os.kill(descendants(run.pid)[0], signal.SIGKILL)
    assert run.wait(HANG) == 128 + signal.SIGKILL


def test_sandbox_outlives_the_host_thread_that_started_it(host):
    runs = []
    thread = threading.Thread(target=lambda: runs.append(start_ready(host, "echo ready; cat")))
    thread.start()
    thread.join()
    while Path(f"/proc/self/task/{thread.native_id}").exists():
        os.sched_yield()
    assert runs[0].communicate("alive", timeout=HANG) == ("alive", "")


@pytest.mark.parametrize(
    ("attempt", "refusal"),
    [
        ("check(libc.ptrace(0x4206, pid, 0, 0))", "EPERM"),  # PTRACE_SEIZE
        ("check(libc.syscall(438, os.pidfd_open(pid), 0, 0))", "EPERM"),  # pidfd_getfd
        ("open(f'/proc/{pid}/mem', 'r+b')", "EACCES"),
        ("open(f'/proc/{pid}/maps').read()", "EACCES"),
        ("os.readlink(f'/proc/{pid}/fd/0')", "EACCES"),
        ("os.listdir(f'/proc/{pid}/root')", "EACCES"),
    ],
)
def test_pid_1_is_closed_to_ptrace_and_proc(host, attempt, refusal):
    source = f"""
import ctypes, errno, os, signal
libc = ctypes.CDLL(None, use_errno=True)
def check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
for pid in os.fork() or signal.pause(), 1:
    try:
        {attempt}
        print("ok")
    except OSError as error:
        print(errno.errorcode[error.errno])
"""
    assert host.python(source).stdout.split() == ["ok", refusal]


def test_target_cannot_kill_its_reaper_or_the_hosts_processes(host):
    bystander = host.spawn("cat", stdin=PIPE)
    script = """
        [ -n "$CORRAL_SANDBOX" ] && grep -qa ^corral-init /proc/1/cmdline || exit 99
        sleep 1000 &
        kill -STOP 1; kill -TERM 1; kill -KILL 1; kill -KILL -1
        wait $!; echo $?; exit 5
    """
    done = host.sh(script)
    assert (done.returncode, done.stdout) == (5, "137\n")
    assert bystander.communicate("alive", timeout=HANG)[0] == "alive"


def test_target_sees_only_its_own_processes(host):
    assert host.sh("cd /proc; echo $$ [0-9]*").stdout == "2 1 2\n"


def test_signal_to_the_targets_group_stays_inside(host):
    shell = ["sh", "-c", '"$@"; echo $?', "sh"]
    assert host.sh("kill -TERM 0", under=shell, start_new_session=True).stdout == "143\n"


@pytest.mark.parametrize(
    "source",
    [
        "import asyncio; print(asyncio.run(asyncio.to_thread(str, 'hi')))",
        "import multiprocessing as m; print(*m.Pool(2).map(str.lower, 'HI'), sep='')",
        "import socket; a, b = socket.socketpair(); a.send(b'hi'); print(b.recv(2).decode())",
    ],
    ids=["asyncio", "multiprocessing", "socketpair"],
)
def test_python_concurrency_works(host, source):
    assert host.python(source).stdout == "hi\n"


def test_dev_shm_is_private_and_writable(host):
    path = Path("/dev/shm", host.root.name)
    assert host.sh(f"ls -A /dev/shm; echo hi > {path}; cat {path}").stdout == "hi\n"
    assert not path.exists()


@pytest.mark.skipif(not shutil.which("node", path="/usr/local/bin:/usr/bin"), reason="needs node")
def test_node_runs_a_child(host):
    done = host.run("node", "-p", "require('child_process').execSync('echo hi').toString().trim()")
    assert done.stdout == "hi\n"
