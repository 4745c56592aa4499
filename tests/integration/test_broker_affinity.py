"""The broker keeps a busy caller on its own CPU, and no program may be the worse for it."""

import os

import pytest
from harness import write

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")

PRELUDE = r"""
import os, sys, threading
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
    while is_held(status):
        os.sched_yield()
"""


def run(host, source):
    write(host.workspace / "tree" / "file")
    rule = {"path": "${workspace}/tree", "action": "allow", "modifiers": ["recycle"]}
    done = host.python(PRELUDE + source, flags=host.policy({"files": [rule]}))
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
