"""One execution through `corral serve`: the gate, its events, its streams and its result."""

import os
import random
import signal
import socket
from errno import EBADF, ECANCELED, EINVAL, ENOENT, EPIPE, ESRCH, ETIMEDOUT
from pathlib import Path

import pytest
import wire
from harness import HANG, wait_readable, write
from wire import STDOUT, command, ending, failure, sandboxed, shell, word

servers, peer = wire.servers, wire.peer

MESSAGES, DESCRIPTOR = "ROUTE_MESSAGES", "ROUTE_DESCRIPTOR"
CAT = command("cat", stdin_route=MESSAGES)


@pytest.fixture(params=["alone", "in a session"])
def where(request, peer):
    return {} if request.param == "alone" else {"session": peer.open_session()}


def test_target_is_held_until_its_digest_is_committed(host, peer, where):
    reply = peer.call(prepare={"command": shell(": >ran; echo out; exit 3"), **where})
    execution, prepared = reply.id, reply.prepared
    assert word(prepared.evidence, "filesystem") == "enforced"
    for digest in ("", prepared.policy_digest[:-1]):
        commit = {"execution": execution, "policy_digest": digest}
        assert peer.refusal(commit=commit) == ("mismatch", EINVAL)
    assert not peer.unread and not (host.workspace / "ran").exists()

    peer.send(commit={"execution": execution, "policy_digest": prepared.policy_digest})
    replies = [peer.read() for _ in range(4)]
    assert [each.WhichOneof("body") for each in replies] == [
        "done",
        "started",
        "output",
        "finished",
    ]
    result = replies[-1].finished.result
    assert (ending(result), result.session) == (("exited", 3), where.get("session", ""))
    assert (result.id, result.policy_digest) == (prepared.id, prepared.policy_digest)
    assert (host.workspace / "ran").exists()


@pytest.mark.parametrize("why", [("cancelled", ECANCELED), ("timeout", ETIMEDOUT)], ids=str)
def test_target_never_runs_after_an_abort_or_the_gates_timeout(host, peer, where, why):
    commit = peer.hold(shell(": >ran"), gate_timeout_ms=int("timeout" in why), **where)
    if "cancelled" in why:
        peer.done(abort={"execution": commit["execution"]})
    result = peer.event("finished", commit["execution"]).result
    assert (ending(result), failure(result)) == (("refused", 125), why)
    assert not result.output_truncated
    assert peer.refusal(commit=commit) == ("state", ESRCH)
    assert not peer.unread and not (host.workspace / "ran").exists()


def test_program_that_is_missing_never_starts(peer, where):
    result = peer.finish(peer.start(command("no-such-program"), **where))[0]
    assert (ending(result), failure(result)) == (("exec_failed", 127), ("exec", ENOENT))
    assert not peer.unread
    assert ending(peer.sh("exit 127", **where)[0]) == ("exited", 127)
    assert peer.unread[0].HasField("started")


def test_refused_prepare_comes_with_a_result_and_no_event(servers):
    peer = servers.spawn(under=wire.fault("seccomp=0"))
    reply = peer.call(prepare={"command": command("true"), "commit": True})
    assert (failure(reply)[0], ending(reply.refusal)) == ("unproven", ("refused", 125))
    assert word(reply.refusal.evidence, "seccomp") == "off"
    assert peer.refusal(wait={"execution": reply.id}) == ("not_found", ENOENT)
    assert not peer.unread


def test_command_has_its_own_arguments_environment_and_folder(host, peer, where):
    write(host.workspace / "sub" / "file")
    script = shell('printf %s, "$@" "$A" "$PWD"', env=["A=1", "A=2"], cwd="sub")
    script["argv"] += [b"sh", b"", b"\xff"]
    stdout = peer.finish(peer.start(script, **where))[1]
    assert stdout == b",\xff,2,%s/sub," % bytes(host.workspace)


def test_context_stands_in_for_the_servers_own(host, peer):
    context = {"cwd": str(host.outside), "env": [f"HOME={host.home}", "A=1", "B=2"]}
    stdout = peer.output("echo $PWD $A $B", policy={"env": ["A"]}, context=context)
    assert stdout == f"{host.outside} 1\n"


def test_input_is_empty_unless_it_is_asked_for(peer):
    assert peer.output("readlink /proc/self/fd/0; cat") == "/dev/null\n"
    execution = peer.hold(command("cat"))["execution"]
    assert peer.refusal(write_input={"execution": execution}) == ("state", EBADF)


def test_input_arrives_whole_and_in_order(peer, where):
    data = random.randbytes(3 << 20)
    commit = peer.hold(CAT, **where)
    execution = commit["execution"]
    writes = [
        peer.send(write_input={"execution": execution, "data": piece, "close": close})
        for piece, close in [(data[:9], False), (data[9:], False), (b"", True)]
    ]
    assert peer.refusal(write_input={"execution": execution}) == ("state", EPIPE)
    assert [reply.id for reply in peer.unread] == writes[:1]
    peer.done(commit=commit)
    assert peer.finish(execution)[1] == data
    assert [failure(peer.reply(each)) for each in writes] == [None] * 3


@pytest.mark.parametrize("script", ["read line", "read line; exec sleep 1000 <&-"])
def test_input_that_nobody_will_read_is_refused(peer, script):
    execution = peer.start(shell(script, stdin_route=MESSAGES))
    data = b"\n" * (1 << 20)
    assert peer.refusal(write_input={"execution": execution, "data": data}) == ("state", EPIPE)


@pytest.mark.parametrize(("group", "seen"), [(False, b"143\n"), (True, b"138\n")])
def test_signal_reaches_the_target_or_its_group(peer, where, group, seen):
    script = """
        trap 'kill $!; wait $!; echo $?; exit 9' USR1
        sh -c 'echo ready; exec sleep 1000' &
        wait
    """
    execution = peer.start_ready(f"exec 2>&-; {script}", **where)
    for number in (0, 65):
        assert peer.refusal(signal={"execution": execution, "number": number}) == ("usage", EINVAL)
    peer.done(signal={"execution": execution, "number": signal.SIGUSR1, "group": group})
    result, stdout, _ = peer.finish(execution)
    assert ending(result) == ("exited", 9)
    # The shell may have reaped a child that died before the trap ran.
    assert stdout in ([seen, b"127\n"] if group else [seen])


def test_every_wait_gets_the_one_result_before_the_end_or_after(peer):
    execution = peer.start(CAT)
    early = peer.send_together(*[{"wait": {"execution": execution}}] * 2)
    peer.done(signal={"execution": execution, "number": signal.SIGTERM})
    result = peer.finish(execution)[0]
    assert (ending(result), result.signal) == (("signaled", 143), signal.SIGTERM)
    for request in [*early, peer.send(wait={"execution": execution})]:
        assert peer.reply(request).result == result


def test_abort_kills_and_still_delivers_what_was_written(host, peer, where):
    window = peer.welcome.quotas.output_window_bytes
    os.mkfifo(host.workspace / "written")
    script = f"for n in 1 2; do head -c {window + 9} /dev/zero >&$n; done; : >written; sleep 1000"
    execution = peer.start(shell(script), **where)
    while sum(len(reply.output.data) for reply in peer.unread) < 2 * window:
        peer.unread.append(peer.read())
    (host.workspace / "written").read_text()
    peer.done(abort={"execution": execution})
    result, stdout, stderr = peer.finish(execution)
    assert (ending(result), result.output_truncated) == (("signaled", 137), False)
    assert len(stdout) == len(stderr) == window + 9


@pytest.mark.parametrize(
    ("routes", "expected"),
    [
        ({}, [b"13", b"2"]),
        ({"stderr_route": "ROUTE_STDOUT"}, [b"123", b""]),
        ({"stdout_route": "ROUTE_NULL"}, [b"", b"2"]),
        ({"stdout_route": "ROUTE_NULL", "stderr_route": "ROUTE_STDOUT"}, [b"", b""]),
    ],
)
def test_output_follows_its_route(peer, routes, expected):
    script = shell("printf 1 && printf 2 >/dev/stderr && printf 3 >/dev/stdout", **routes)
    result, *output = peer.finish(peer.start(script))
    assert (result.exit_code, output) == (0, expected)


@pytest.mark.parametrize(("size", "truncated"), [(1000, False), (1001, True), (20 << 20, True)])
def test_cap_drops_the_rest_says_so_and_lets_the_target_finish(peer, size, truncated):
    script = shell(f"head -c {size} /dev/zero && echo end >&2", max_output_bytes=1000)
    result, stdout, stderr = peer.finish(peer.start(script))
    assert (result.exit_code, len(stdout), stderr) == (0, 1000, b"end\n")
    assert result.output_truncated == truncated


@pytest.mark.parametrize("make", [os.pipe, lambda: [end.detach() for end in socket.socketpair()]])
def test_hosts_own_descriptor_carries_output_and_is_let_go(peer, where, make):
    ours, theirs = make()
    script = shell("echo 1; echo 2 >&2", stdout_route=DESCRIPTOR, stderr_route=DESCRIPTOR)
    execution = peer.start(script, fds=[theirs, theirs], **where)
    os.close(theirs)
    assert peer.finish(execution)[1:] == (b"", b"")
    with open(ours, "rb", buffering=0) as source:
        assert source.read(4) == b"1\n2\n"
        wait_readable(source)
        assert source.read() == b""


def test_hosts_files_are_relayed_and_unread_input_is_given_back(host, peer):
    script = shell(
        "read line; echo $line; test -p /dev/stdin -a -p /dev/stdout",
        stdin_route=DESCRIPTOR,
        stdout_route=DESCRIPTOR,
    )
    with open(write(host.root / "in", "1\n2\n")) as source, open(host.root / "out", "w") as sink:
        result = peer.finish(peer.start(script, fds=[source.fileno(), sink.fileno()]))[0]
        assert (result.exit_code, source.read()) == (0, "2\n")
    assert (host.root / "out").read_text() == "1\n"


def test_abort_does_not_wait_for_a_descriptor_that_nobody_reads(peer):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
        script = shell("head -c 60000 /dev/zero; echo >&2", stdout_route=DESCRIPTOR)
        execution = peer.start(script, fds=[theirs.fileno()])
        peer.event("output", execution)
        peer.done(abort={"execution": execution})
        assert peer.finish(execution)[0].output_truncated


def test_stream_runs_only_a_window_ahead_and_holds_up_no_other(peer, where):
    def take(count):
        while count > 0:
            count -= len(peer.event("output", flood).data)
        assert len(peer.output("head -c 3000000 /dev/zero", **where)) == 3000000
        return count, sum(len(reply.output.data) for reply in peer.unread)

    flood = peer.start(command("yes"), **where)
    assert take(peer.welcome.quotas.output_window_bytes) == (0, 0)
    peer.send(acknowledge={"execution": flood, "stream": STDOUT, "bytes": 1000})
    assert take(1000) == (0, 0)


def test_host_that_does_not_read_costs_little_and_holds_up_no_other(servers):
    def written():
        files = [Path(f"/proc/{pid}/io") for pid in targets]
        return [int(file.read_text().split()[3]) for file in files]

    def find_targets():
        names = {pid: Path(f"/proc/{pid}/comm").read_text() for pid in sandboxed(slow.server)}
        targets[:] = [pid for pid, name in names.items() if name == "head\n"]
        return len(targets) == count

    slow, other, count, size, targets = servers.connect(), servers.connect(), 16, 2 << 20, []
    flood = {"command": command("head", "-c", size, "/dev/zero"), "session": slow.open_session()}
    executions = slow.send_together(*[{"prepare": {**flood, "commit": True}}] * count)
    wire.until(find_targets)
    assert len(other.output("head -c 20000000 /dev/zero")) == 20000000
    assert sum(written()) < count * slow.welcome.quotas.output_window_bytes / 2
    assert [len(slow.finish(each)[1]) for each in executions] == [size] * count


def test_shutdown_does_not_wait_for_ever_on_a_host_that_does_not_read(peer):
    for _ in range(4):
        peer.send(prepare={"command": command("yes"), "commit": True})
    peer.find(lambda reply: reply.HasField("output"))
    peer.send(shutdown={})
    assert peer.server.wait(HANG) == 0
