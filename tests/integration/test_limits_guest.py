"""Limits that cgroup v2 keeps. The guest is slow, so each test does a good deal."""

import json
import os
import signal
from pathlib import Path

import pytest
import systemd
import wire
from guest import USER_CGROUP
from harness import CORRAL, HANG
from hogs import MIB, verdict
from wire import command, until, word

servers = wire.servers

pytestmark = pytest.mark.guest

BOUNDARIES = ["memory_limit", "pids_limit", "cpu_limit"]


def children(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_dir())


class Cgroup:
    def __init__(self):
        self.path = Path("/sys/fs/cgroup/test")
        self.path.mkdir()

    def entry(self, then='exec "$@"'):
        return ["sh", "-ec", f"echo 0 > {self.path}/cgroup.procs; {then}", "sh"]

    def remove(self):
        (self.path / "cgroup.kill").write_text("1")
        until(lambda: "populated 0" in (self.path / "cgroup.events").read_text())
        for folder, _, _ in os.walk(self.path, topdown=False):
            os.rmdir(folder)


@pytest.fixture
def cgroup():
    made = Cgroup()
    yield made
    made.remove()


def test_a_cgroup_keeps_each_limit(host, as_user):
    def report(argv, boundary, **limits):
        flags = host.policy({"limits": limits, "require": [boundary]})
        done, report = host.report(*argv, flags=flags, under=as_user())
        assert report["evidence"][boundary] == "enforced"
        return done, report

    script = "for i in 1 2 3; do dd if=/dev/zero bs=8M count=1 | sleep 300 & done; wait"
    memory = report(["sh", "-c", script], "memory_limit", memory_bytes=16 * MIB)[1]
    assert verdict(memory) == ("limit_exceeded", "memory", 137)
    assert memory["usage"]["peak_memory_bytes"] > 15 * MIB

    script = "for i in 1 2 3 4 5 6 7 8; do sleep 300 & echo $i; done"
    done, pids = report(["sh", "-c", script], "pids_limit", pids=4)
    assert (done.stdout, verdict(pids)) == ("1\n2\n3\n", ("limit_exceeded", "pids", 2))

    script = "for i in 1 2; do timeout 300 sh -c 'while :; do :; done' & done; wait"
    cpu = report(["sh", "-c", script], "cpu_limit", cpus=0.5, cpu_time_ms=1000)[1]
    assert verdict(cpu) == ("limit_exceeded", "cpu_time", 137)
    assert cpu["usage"]["cpu_us"] >= 1_000_000
    assert children(USER_CGROUP) == ["shell"]


def test_no_cgroup_is_left_behind(host, as_user):
    under = as_user()
    flags = ["--cpus", "0.5"]
    running = host.start("sh", "-c", "echo ready; sleep 300", flags=flags, under=under)
    assert running.stdout.readline() == "ready\n"
    (made,) = USER_CGROUP.glob("corral-*")
    assert (made / "cpu.max").read_text() == "50000 100000\n"

    assert "cpu enforced" in host.corral("doctor", under=under).stdout
    assert made.exists()

    running.send_signal(signal.SIGKILL)
    running.wait(HANG)
    until(lambda: "populated 0" in (made / "cgroup.events").read_text())
    assert host.run("true", flags=flags, under=under).returncode == 0
    assert children(USER_CGROUP) == ["shell"]


def test_a_session_and_those_that_join_it_share_a_cgroup(servers):
    peer = servers.spawn()
    session = peer.open_session(policy={"limits": {"memory_bytes": 16 * MIB}})
    hog = command("dd", "if=/dev/zero", "of=/dev/null", "bs=32M", "count=1")
    for read_only in False, True:
        result = peer.finish(peer.start(hog, session=session, read_only=read_only))[0]
        assert (word(result, "outcome"), word(result, "limit")) == ("limit_exceeded", "memory")
        assert word(result.evidence, "memory_limit") == "enforced"
    assert peer.output("echo alive", session=session) == "alive\n"
    peer.done(close_session={"session": session})
    until(lambda: children(Path("/sys/fs/cgroup/system")) == ["shell"])


def test_a_limit_around_corral_is_not_escaped(host, cgroup):
    (cgroup.path / "memory.max").write_text("512M")
    for then, expected in ('exec "$@"', "enforced"), ('"$@"; true', "best_effort"):
        report = host.report("true", flags=["--pids", "9"], under=cgroup.entry(then))[1]
        assert (report["evidence"]["pids_limit"], children(cgroup.path)) == (expected, [])


def test_systemd_gives_a_scope(host, cgroup):
    """The user's manager is given no CPU controller, as before systemd 252."""
    run = f"{CORRAL} run --memory 64M --pids 9 --cpus 0.5 --report"
    log = systemd.run(
        host,
        cgroup,
        f"""
        left() {{ find /sys/fs/cgroup -name 'corral-*'; }}
        id={systemd.NOBODY}
        {run} root.json -- true
        rm -r {host.home}/.local; chown -R $id:$id {host.home}
        setpriv --reuid $id --regid $id --clear-groups {run} user.json -- true
        for i in $(seq 300); do [ "$(left)" ] || break; sleep 0.2; done
        left
        """,
    )
    assert log == ""
    for who, cpu in ("root", "enforced"), ("user", "best_effort"):
        evidence = json.loads((host.workspace / f"{who}.json").read_text())["evidence"]
        assert [evidence[name] for name in BOUNDARIES] == ["enforced", "enforced", cpu], evidence
