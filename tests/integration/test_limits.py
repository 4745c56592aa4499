"""Limits, by whatever means this machine gives. What needs a cgroup is in test_limits_guest.py."""

import fcntl
import json
import os
import shutil

import hogs
import pytest
import terminals
import test_terminal
import wire
from harness import CORRAL, HANG, IS_ROOT
from hogs import MIB, verdict
from terminals import Terminal
from wire import command, shell, word

servers, peer, driver = wire.servers, wire.peer, terminals.driver
terminal = test_terminal.terminal

NODE = shutil.which("node")
PRIVATE_FOLDERS = "/tmp /var/tmp /run /dev/shm ~"
ALL = ["--memory", "256M", "--pids", "64", "--cpus", "1.5", "--cpu-time", "60"]
BOUNDARIES = ["memory_limit", "pids_limit", "cpu_limit"]
NO_CGROUP = ["unshare", "-Urm", "sh", "-ec", 'mount -t tmpfs none /sys/fs; exec "$@"', "sh"]


def limited(**limits):
    return {"policy": {"limits": limits}}


def hit(result):
    return word(result, "outcome"), word(result, "limit")


def logged_ends(host):
    records = map(json.loads, host.corral("audit", "query", "--json").stdout.splitlines())
    return [(each["outcome"], each["exit_code"]) for each in records if each["kind"] == "end"]


def test_a_command_within_its_limits_is_left_alone(host):
    flags = [*ALL, "--private-size", "1M", "--max-output", "3"]
    done, report = host.report("sh", "-c", "echo hi | tee /tmp/x; exit 7", flags=flags)
    assert (done.stdout, done.stderr, verdict(report)) == ("hi\n", "", ("exited", None, 7))
    assert {report["evidence"][name] for name in BOUNDARIES} <= {"enforced", "best_effort"}
    assert not set(BOUNDARIES) & set(host.report("true")[1]["evidence"])


@pytest.mark.skipif(not NODE, reason="needs node")
def test_the_limit_is_not_on_address_space(host):
    env = {"PATH": f"{os.path.dirname(NODE)}:/usr/bin:/bin"}
    done = host.run("node", "-e", "1", flags=["--memory", "512M"], env=env)
    assert (done.returncode, done.stderr) == (0, "")


def test_memory_is_limited_for_the_whole_tree(host):
    done, report = host.report(*hogs.memory(24, processes=4), flags=["--memory", "64M"])
    assert verdict(report) == ("limit_exceeded", "memory", 137)
    assert "memory limit of 64" in done.stderr
    assert "--memory" in done.stderr
    assert report["usage"]["peak_memory_bytes"] > 56 * MIB


def test_shared_memory_counts_once(host):
    source = """
import os, time
held = b'x' * (32 << 20)
for _ in range(5):
    if not os.fork(): break
time.sleep(0.2)
"""
    report = host.report(*hogs.python(source), flags=["--memory", "128M"])[1]
    assert verdict(report) == ("exited", None, 0)


def test_a_child_that_has_yet_to_execute_is_not_charged_its_parents_memory(host):
    """The pipe holds it between vfork and exec, for some rounds of the patrol."""
    source = """
import os
held = b'x' * (48 << 20)
os.mkfifo('/tmp/pipe')
os.system('(sleep 0.3; : > /tmp/pipe) &')
wait = (os.POSIX_SPAWN_OPEN, 9, '/tmp/pipe', os.O_RDONLY, 0)
os.posix_spawn('/bin/true', ['true'], {}, file_actions=[wait])
"""
    report = host.report(*hogs.python(source), flags=["--memory", "80M"])[1]
    assert verdict(report) == ("exited", None, 0)


def test_private_folders_count_as_memory(host):
    script = "head -c 48M /dev/zero > /tmp/x; sleep 30"
    report = host.report("sh", "-c", script, flags=["--memory", "32M", "--private-size", "64M"])[1]
    assert verdict(report) == ("limit_exceeded", "memory", 137)


def test_processes_are_limited(host):
    done, report = host.report(*hogs.forks(30), flags=["--pids", "8"])
    assert verdict(report)[:2] == ("limit_exceeded", "pids")
    assert "limit of 8 processes" in done.stderr
    if not IS_ROOT or report["evidence"]["pids_limit"] == "enforced":
        assert (done.stdout, done.returncode) == ("7\n", 3)


def test_one_process_is_enough_for_one_program(host):
    assert verdict(host.report("false", flags=["--pids", "1"])[1])[2] == 1


def test_cpu_time_is_limited_for_the_whole_tree(host):
    done, report = host.report(*hogs.spin(0.15, processes=3), flags=["--cpu-time", "0.25"])
    assert verdict(report) == ("limit_exceeded", "cpu_time", 137)
    assert report["usage"]["cpu_us"] >= 250_000
    assert "--cpu-time" in done.stderr


def test_a_share_of_a_cpu_holds_a_program_back(host):
    """It spins until it has been paused. Even a crowded machine gives it more than this share."""
    script = "ulimit -t 5; nproc; trap 'exit 11' CONT; while :; do :; done"
    done = host.sh(script, flags=["--cpus", "0.01"], under=NO_CGROUP)
    assert (done.stdout, done.returncode) == ("1\n", 11)


@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm", "~"])
def test_a_private_folder_has_a_size(host, folder):
    script = (
        f"head -c 900K /dev/zero > {folder}/a && echo fits && head -c 2M /dev/zero > {folder}/b"
    )
    done, report = host.report("sh", "-c", script, flags=["--private-size", "1M"])
    assert (done.stdout, verdict(report)) == ("fits\n", ("limit_exceeded", "private_size", 1))
    assert f"{folder.replace('~', str(host.home))} is full" in done.stderr
    assert "--private-size" in done.stderr


def test_private_folders_cannot_fill_the_machine(host):
    def sizes(*flags):
        lines = host.sh(f"stat -fc '%b %S %c' {PRIVATE_FOLDERS}", flags=flags).stdout.splitlines()
        return [
            (int(blocks) * int(size), int(files)) for blocks, size, files in map(str.split, lines)
        ]

    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert machine / 2 < sum(size + files * 1024 for size, files in sizes()) < machine * 0.85
    assert {size for size, _ in sizes("--memory", "64M")} == {32 * MIB}


@pytest.mark.parametrize("flags", [[], ["--redact"]])
@pytest.mark.parametrize("script", ["yes | head -c 10M; sleep 30", "seq 200; seq 200 >&2"])
def test_output_stops_at_the_limit(host, script, flags):
    done, report = host.report("sh", "-c", script, flags=["--max-output", "1000", *flags])
    printed, _, said = done.stderr.partition("corral: ")
    assert len(done.stdout + printed) == 1000
    assert verdict(report) == ("limit_exceeded", "output", 137)
    assert report["output_truncated"]
    assert "--max-output" in said


@pytest.mark.parametrize("verb", ["run", "session"])
def test_output_that_is_read_after_the_end_is_over_the_limit_in_the_audit_log_too(host, verb):
    """Nobody reads until the command has ended, so Corral has yet to see the excess."""
    limit, words = ["--max-output", "100000"], ["run"]
    if verb == "session":
        words, limit = ["session", "exec", host.corral("session", "start", *limit).stdout[:-1]], []
    source = """
import fcntl, os
fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 1 << 18)
os.write(1, bytes(1 << 18))
"""
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    os.mkfifo(host.workspace / "alive")
    argv = ["sh", "-c", 'exec "$@" 3> alive', "sh", *hogs.python(source)]
    run = host.spawn(CORRAL, *words, *limit, "--", *argv, stdout=writer)
    os.close(writer)
    (host.workspace / "alive").read_text()
    assert logged_ends(host) == []
    with open(reader, "rb") as output:
        output.read()
    assert run.wait(HANG) == 137
    if verb == "session":
        host.corral("session", "close", words[-1])
    assert logged_ends(host) == [("limit_exceeded", 137)]


def test_output_is_limited_on_the_users_own_terminal(terminal):
    policy = ["--max-output", "5"]
    run = terminal.run("echo hi", policy=policy)
    assert (terminal.expect("\n"), run.wait(HANG)) == ("hi\r\n", 0)
    run = terminal.run("echo 123456789", policy=policy)
    assert "123456" not in terminal.expect("(?s)12345.*--max-output")
    assert run.wait(HANG) == 137


def test_a_policy_can_demand_a_cgroup(host):
    limits = {"memory_bytes": 256 * MIB, "pids": 64, "cpus": 0.5}
    report = host.report("true", flags=host.policy({"limits": limits}), under=NO_CGROUP)[1]
    assert [report["evidence"][name] for name in BOUNDARIES] == ["best_effort"] * 3
    assert report["exit_code"] == 0

    for name in BOUNDARIES:
        flags = host.policy({"limits": limits, "require": [name]})
        done, report = host.report("touch", "ran", flags=flags, under=NO_CGROUP)
        assert verdict(report) == ("refused", None, 125)
        assert f"the {name} boundary cannot be shown: there is no cgroup v2" in done.stderr
        assert not (host.workspace / "ran").exists()


def test_doctor_says_how_limits_are_kept(host):
    answer = json.loads(host.corral("doctor", "--json", under=NO_CGROUP).stdout)
    check = next(check for check in answer["checks"] if check["name"] == "limits")
    assert (answer["ok"], check["status"]) == (True, "warning")
    assert check["detail"].startswith("memory best_effort, pids best_effort, cpu best_effort: ")


def test_limits_are_part_of_the_policy(host):
    def digest(*flags):
        return json.loads(host.corral("policy", "show", "--plan", "--json", *flags).stdout)[
            "policy_digest"
        ]

    flags = host.policy({"limits": {"pids": 9, "cpus": 2}, "require": ["pids_limit"]})
    shown = json.loads(host.corral("policy", "show", *flags, "--cpus", "0.25").stdout)
    assert shown["limits"] == {"pids": 9, "cpus": 0.25}
    assert {"pids_limit", "filesystem", "network", "process_tree"} <= set(shown["require"])
    assert digest(*host.policy({"limits": {}})) == digest()
    assert len({digest(), digest("--cpus", "1"), digest("--cpus", "1.5")}) == 3


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("--memory 512", "limits.memory_bytes: 512 is out of range"),
        ("--pids 0", '--pids cannot be "0"'),
        ("--cpus nan", '--cpus cannot be "nan"'),
        ("--cpus 0.001", "give from 0.01"),
        ("--private-size 1", "give from 4 KiB"),
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(host, option, said):
    done = host.run("true", flags=option.split())
    assert (done.returncode, said in done.stderr) == (125, True)


@pytest.mark.parametrize("read_only", [False, True])
def test_a_session_outlives_its_hog(peer, read_only):
    session = peer.open_session(**limited(memory_bytes=48 * MIB))
    hog = peer.start(command(*hogs.memory(80)), session=session, read_only=read_only)
    assert hit(peer.finish(hog)[0]) == ("limit_exceeded", "memory")
    assert hit(peer.sh("true", session=session)[0]) == ("exited", "unspecified")


def test_a_session_ends_when_its_cpu_time_is_spent(peer):
    session = peer.open_session(**limited(cpu_time_ms=200))
    execution = peer.start(command(*hogs.spin(5)), session=session)
    assert hit(peer.finish(execution)[0]) == ("limit_exceeded", "cpu_time")
    assert "used up its 0.2 s of CPU time" in peer.session_closed().error.message


def test_each_command_of_a_session_has_its_own_ration_of_output(peer):
    session = peer.open_session(**limited(output_bytes=6))
    result, stdout, _ = peer.sh("echo 1234567", session=session)
    assert (hit(result), result.exit_code, stdout) == (("limit_exceeded", "output"), 137, b"123456")
    assert peer.output("echo 12345", session=session) == "12345\n"

    on_pty = shell("true", stdout_route="ROUTE_PTY")
    assert peer.refusal(prepare={"command": on_pty, "session": session})[0] == "unsupported"


@pytest.mark.parametrize(
    ("argv", "limit"),
    [
        (hogs.memory(80), "memory"),
        (["sh", "-c", "seq 2000; sleep 30"], "output"),
        (["seq", "300"], "output"),
        (["seq", "10"], "unspecified"),
    ],
)
def test_a_terminal_has_limits(driver, argv, limit):
    terminal = Terminal.start(driver, *argv, **limited(memory_bytes=48 * MIB, output_bytes=1000))
    result = driver.event("finished", terminal.execution).result
    assert hit(result) == ("exited" if limit == "unspecified" else "limit_exceeded", limit)
    terminal.end()
