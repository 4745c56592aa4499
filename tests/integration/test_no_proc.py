"""`--no-proc`: a sandbox with no /proc, for a container that has masked parts of its own."""

import json
import socket
from errno import EROFS, ESRCH
from os import strerror

import pytest
import wire
from harness import write
from test_doctor import AS_A_USER, examine, staged
from wire import ending, failure, sandboxed, until

servers = wire.servers

NO_PROC = ["--no-proc"]
# A namespace may not drop the flags that most systems mount /proc with.
MASKS = "mount -B /dev/null /proc/uptime; mount -B -o ro,nosuid,nodev,noexec /proc/sys /proc/sys"

# Each way to make a user namespace, then a thread and a child, which glibc makes with clone3.
NEST = """
import ctypes, errno, os, threading
libc = ctypes.CDLL(None, use_errno=True)
def say(result): print("ok" if result >= 0 else errno.errorcode[ctypes.get_errno()])
pid = libc.syscall(435, (ctypes.c_uint64 * 8)(0x10000000, 0, 0, 0, 17), ctypes.c_size_t(64))
pid or os._exit(0)
say(pid)
say(libc.unshare(0x10000000))
thread = threading.Thread(target=print, args=["thread"]); thread.start(); thread.join()
print(os.system("true"))
"""


@pytest.fixture(params=[[], AS_A_USER], ids=["root", "user"])
def masked(request):
    return [*staged(MASKS), *request.param]


@pytest.fixture
def peer(servers):
    return servers.spawn(under=[*staged(MASKS), *AS_A_USER])


def test_a_masked_proc_is_refused_with_the_option_that_works(host, masked):
    done = host.run("touch", "ran", under=masked)
    assert done.returncode == 125 and not (host.workspace / "ran").exists()
    assert "partly masked" in done.stderr and "--no-proc" in done.stderr

    done, report = host.report("touch", "ran", flags=NO_PROC, under=masked)
    assert done.returncode == 0 and (host.workspace / "ran").exists()
    evidence = report["evidence"]
    for boundary in "filesystem", "process_tree", "network", "nested_namespaces", "seccomp":
        assert evidence[boundary] == "enforced"
    assert "the sandbox has no /proc" in [each["text"] for each in evidence["observations"]]


def test_doctor_examines_a_sandbox_without_proc(host, masked):
    assert "--no-proc" in examine(host, masked)[1]["sandbox"]["remedy"]
    done = host.corral("doctor", "--no-proc", under=masked)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    "policy", [{}, {"unlisted_files": "ask", "auto_grant": True}], ids=["mounted", "brokered"]
)
def test_without_proc_the_hosts_is_not_there_either(host, policy):
    (host.workspace / "link").symlink_to("/proc/version")
    script = "for path in /proc /proc/version /proc/1 link /dev/fd; do ls -L $path; done; cat link"
    done = host.sh(script, flags=host.policy(policy))
    assert (done.returncode, done.stderr) == (0, "")
    done = host.sh(f"{script}; mkdir /proc", flags=host.policy({**policy, "no_proc": True}))
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 7)


def test_without_proc_no_user_namespace_can_be_made(host):
    assert host.native("python3", "-Sc", NEST).stdout.split() == ["ok", "ok", "thread", "0"]
    done = host.run("python3", "-Sc", NEST, flags=NO_PROC)
    assert done.stdout.split() == ["ENOSYS", "EPERM", "thread", "0"]


def test_nesting_is_refused_without_proc(host):
    done = host.run("true", flags=[*NO_PROC, "--allow-userns"])
    assert done.returncode == 125
    assert "set up through /proc" in done.stderr and "remove one of the two" in done.stderr


def test_no_proc_is_part_of_the_policy_and_its_digest(host):
    assert json.loads(host.corral("policy", "show", *NO_PROC).stdout)["no_proc"] is True
    digests = {host.report("true", flags=flags)[1]["policy_digest"] for flags in ([], NO_PROC)}
    assert len(digests) == 2


def test_the_broker_and_the_ferry_work_without_proc(host, masked):
    note = write(host.outside / "note", "served\n")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        flags = [*NO_PROC, "--ask", host.outside, "--auto-grant", "--deny-command", "id"]
        flags += ["--allow-host", f"localhost:{port}"]
        script = f"cat {note}; $(echo id) || echo denied; echo sent > /dev/tcp/127.0.0.1/{port}"
        done = host.run("bash", "-c", script, flags=flags, under=masked)
        assert (done.returncode, done.stdout) == (0, "served\ndenied\n"), done.stderr


@pytest.mark.parametrize("how", ["abort", "lost_reaper"])
def test_without_proc_an_execution_ends_whole_and_alone(peer, how):
    session = peer.open_session(policy={"no_proc": True})
    other = peer.start_ready("echo ready; read line", session=session)
    before = set(sandboxed(peer.server))
    script = "(setsid sleep 1000 &); sleep 1000 & echo ready; read line; kill -KILL $PPID; wait"
    execution = peer.start_ready(script, session=session)
    if how == "abort":
        peer.done(abort={"execution": execution})
    else:
        peer.done(write_input={"execution": execution, "data": b"\n"})

    result = peer.finish(execution)[0]
    assert ending(result) == ("signaled", 137)
    assert how == "abort" or failure(result) == ("cancelled", ESRCH)
    until(lambda: set(sandboxed(peer.server)) == before)
    peer.done(write_input={"execution": other, "data": b"\n"})
    assert ending(peer.finish(other)[0]) == ("exited", 0)


def test_a_read_only_execution_has_no_proc_either(peer):
    session = peer.open_session(policy={"no_proc": True})
    script = "! test -e /proc && touch new"
    result, _, stderr = peer.sh(script, session=session, read_only=True)
    assert result.policy.no_proc and strerror(EROFS) in stderr.decode()
    peer.output(script, session=session)


def test_without_proc_the_monitor_says_that_its_figures_are_partial(peer):
    peer.open_session(policy={"no_proc": True})
    assert [each.partial for each in peer.call(get_monitor={}).monitor.sandboxes] == [True]
