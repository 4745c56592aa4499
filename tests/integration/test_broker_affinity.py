"""The broker keeps a busy caller on its own CPU, and no program may be the worse for it."""

import os
from subprocess import PIPE

import pytest
from harness import HANG, write
from test_session_cli import start  # noqa: F401

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")

PRELUDE = r"""
import mmap, os, sys, threading, time
everywhere = os.sched_getaffinity(0)
def watch():
    return os.open("/proc/thread-self/status", os.O_RDONLY)
def is_held(status):
    # Reading an open file is no trapped call, so this does not disturb what it looks at.
    line = os.pread(status, 4096, 0).split(b"Cpus_allowed_list:")[1].split()[0]
    return line.isdigit()
def get_tethered():
    status = watch()
    while not is_held(status):
        os.close(os.open("tree/file", os.O_WRONLY))
    return status
def await_freedom(status):
    deadline = time.monotonic() + 10
    while is_held(status):
        assert time.monotonic() < deadline, "still held"
        os.sched_yield()
"""


def brokered(host):
    write(host.workspace / "tree" / "file")
    rule = {"path": "${workspace}/tree", "action": "allow", "modifiers": ["recycle"]}
    return host.policy({"files": [rule]})


def run(host, source, *flags):
    done = host.python(PRELUDE + source, flags=[*brokered(host), *flags])
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_a_tethered_caller_is_told_of_all_its_cpus(host):
    assert run(host, "get_tethered(); print(os.sched_getaffinity(0) == everywhere)") == ["True"]


def test_a_caller_that_stops_opening_gets_its_cpus_back(host):
    assert run(host, "await_freedom(get_tethered()); print('free')") == ["free"]


def test_what_a_tethered_caller_forks_gets_every_cpu(host):
    source = r"""
for _ in range(20):
    get_tethered()
    report, reported = os.pipe()
    if not (child := os.fork()):
        if not os.fork():
            await_freedom(watch())
            os.write(reported, b"free")
        os._exit(0)
    os.waitpid(child, 0)
    print(os.read(report, 4).decode())
"""
    assert run(host, source) == ["free"] * 20


def test_a_thread_and_a_program_that_it_starts_get_every_cpu(host):
    source = r"""
get_tethered()
thread = threading.Thread(target=lambda: print(os.sched_getaffinity(0) == everywhere, flush=True))
thread.start()
thread.join()
get_tethered()
os.execvp("nproc", ["nproc"])
"""
    assert run(host, source) == ["True", str(len(os.sched_getaffinity(0)))]


@pytest.mark.parametrize("choose", ["min", "max"])
def test_an_affinity_that_the_caller_sets_is_kept(host, choose):
    source = f"""
get_tethered()
chosen = {{{choose}(everywhere)}}
os.sched_setaffinity(0, chosen)
for _ in range(100):
    os.close(os.open("tree/file", os.O_WRONLY))
print(os.sched_getaffinity(0) == chosen)
"""
    assert run(host, source) == ["True"]


def test_a_program_that_a_tethered_thread_becomes_gets_every_cpu(host):
    """The thread takes its leader's pid."""
    source = r"""
def become():
    get_tethered()
    os.execv("/usr/bin/nproc", ["nproc"])
threading.Thread(target=become).start()
"""
    assert run(host, source) == [str(len(os.sched_getaffinity(0)))]


@pytest.mark.parametrize("choose", ["min", "max"])
def test_a_fork_that_is_under_way_when_another_task_places_itself_gets_every_cpu(host, choose):
    source = f"""
waiting, forking = os.pipe()
if not os.fork():
    chosen = {{{choose}(everywhere)}}
    os.read(waiting, 1)
    time.sleep(0.001)
    os.sched_setaffinity(0, chosen)
    os._exit(os.sched_getaffinity(0) != chosen)

# A fork copies the affinity first, and then takes its time over these page tables.
ballast = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)
ballast.madvise(mmap.MADV_NOHUGEPAGE)
ballast[::4096]
ballast[0] = 1
get_tethered()
os.write(forking, b".")
if not os.fork():
    os._exit(os.sched_getaffinity(0) != everywhere)
print(os.wait()[1], os.wait()[1])
"""
    assert run(host, source) == ["0", "0"]


def test_an_affinity_that_another_execution_sets_is_kept(host, start):  # noqa: F811
    session = start(*brokered(host))
    busy = (
        PRELUDE
        + r"""
get_tethered()
print("ready", flush=True)
while True:
    os.close(os.open("tree/file", os.O_WRONLY))
"""
    )
    placed = (
        PRELUDE
        + r"""
for cpu in [min(everywhere), max(everywhere)] * 3:
    os.sched_setaffinity(0, {cpu})
    if not os.fork():
        time.sleep(0.12)  # A tether lasts for less.
        os._exit(os.sched_getaffinity(0) != {cpu})
    print(os.wait()[1])
"""
    )
    write(host.workspace / "busy.py", busy)
    write(host.workspace / "placed.py", placed)
    session.start("exec python3 busy.py")
    assert session.sh("python3 placed.py").stdout.split() == ["0"] * 6


def test_a_caller_that_is_only_explained_is_told_of_all_its_cpus(host):
    """The broker serves a file that the host has replaced, in any run that has one."""
    file = write(host.outside / "file")
    source = f"""{PRELUDE}
print("ready", flush=True)
input()
for _ in range(20):
    for _ in range(50):
        os.close(os.open("{file}", os.O_RDONLY))
    print(os.sched_getaffinity(0) == everywhere)
"""
    process = host.start("python3", "-c", source, flags=["--explain", "--read", file], stdin=PIPE)
    assert process.stdout.readline() == "ready\n"
    write(host.outside / "new").rename(file)
    assert process.communicate("\n", HANG)[0].split() == ["True"] * 20
