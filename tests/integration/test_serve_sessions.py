"""Sessions that last, read-only executions in them, and sandboxes that are kept ready."""

import os
import signal
from errno import (
    EACCES,
    EEXIST,
    EINVAL,
    ENOENT,
    ENOTSUP,
    EROFS,
    ESHUTDOWN,
    ESRCH,
    ESTALE,
    ETIMEDOUT,
)

import pytest
import wire
from harness import write
from wire import command, ending, failure, pb, sandboxed, shell, until, watching

servers, peer = wire.servers, wire.peer

CAT = command("cat", stdin_route="ROUTE_MESSAGES")
KEEP_READY = {"keep_ready": True}
NO_SUCH = ("not_found", ENOENT)

# Starts a server in the background, which writes much to its first caller's pipe at each request.
ECHO_SERVER = """
    mkfifo /tmp/ask /tmp/answer
    setsid sh -c 'while read line </tmp/ask; do
        head -c 200000 /dev/zero && echo $line >/tmp/answer
    done' &
    echo $! >/tmp/pid
"""
ASK = "echo alive >/tmp/ask; cat /tmp/answer"


@pytest.fixture
def session(peer):
    return peer.open_session()


def test_private_folders_last_and_belong_to_one_session(host, peer, session):
    peer.output("echo 1 >/tmp/kept; echo 2 >~/kept", session=session)
    assert peer.output("cat /tmp/kept ~/kept", session=session) == "1\n2\n"
    peer.output("! test -e /tmp/kept -o -e ~/kept", session=peer.open_session())
    assert not (host.home / "kept").exists()


def test_background_server_lasts_may_log_and_can_be_signalled(peer, session):
    peer.output(ECHO_SERVER, session=session)
    assert [peer.output(ASK, session=session) for _ in range(2)] == ["alive\n"] * 2
    peer.output("kill $(cat /tmp/pid)", session=session)
    until(lambda: len(sandboxed(peer.server)) == 1)


def test_executions_overlap(peer, session):
    reader = peer.start_ready("mkfifo /tmp/fifo; echo ready; cat /tmp/fifo", session=session)
    assert peer.status().sessions[0].executions == 1
    peer.output("echo over >/tmp/fifo", session=session)
    assert peer.finish(reader)[1] == b"over\n"


@pytest.mark.parametrize("how", ["timeout", "abort"])
def test_ending_an_execution_ends_all_of_its_processes_and_no_others(peer, session, how):
    peer.output(ECHO_SERVER, session=session)
    other = peer.start(CAT, session=session)
    script = "(setsid sleep 1000 &); sleep 1000 & echo ready; wait"
    if how == "timeout":
        execution = peer.start(shell(script, timeout_ms=100), session=session)
    else:
        execution = peer.start_ready(script, session=session)
        peer.done(abort={"execution": execution})
    expected = ("timed_out", 124) if how == "timeout" else ("signaled", 137)
    assert ending(peer.finish(execution)[0]) == expected

    peer.output("! grep -s ^sleep /proc/*/comm", session=session)
    assert peer.output(ASK, session=session) == "alive\n"
    peer.done(write_input={"execution": other, "close": True})
    assert ending(peer.finish(other)[0]) == ("exited", 0)


@pytest.mark.parametrize("name", ["KILL", "STOP"])
def test_killed_reaper_never_passes_for_a_result(peer, session, name):
    peer.output(ECHO_SERVER, session=session)
    execution = peer.start(shell(f"echo 1; kill -{name} $PPID; sleep 1000"), session=session)
    first = peer.find(lambda reply: execution in (reply.started.execution, reply.output.execution))
    assert first.HasField("started")
    result = peer.finish(execution)[0]
    assert (ending(result), failure(result)) == (("signaled", 137), ("cancelled", ESRCH))
    assert peer.output(ASK, session=session) == "alive\n"


def test_command_whose_reaper_is_killed_at_the_gate_is_said_never_to_have_run(peer, session):
    execution = peer.hold(CAT, session=session)["execution"]
    os.kill(sandboxed(peer.server)[1], signal.SIGKILL)
    result = peer.finish(execution)[0]
    assert (ending(result), failure(result)) == (("refused", 125), ("cancelled", ESRCH))


def test_reaper_is_closed_to_its_target(peer, session):
    script = "for pid in $$ $PPID 1; do readlink /proc/$pid/fd/0 || echo closed; done"
    assert peer.output(script, session=session).split() == ["/dev/null", "closed", "closed"]


def test_session_outlives_a_signal_to_every_process(peer, session):
    other = peer.start_ready("echo ready; cat", session=session)
    script = """
        [ -n "$CORRAL_SANDBOX" ] && grep -qa ^corral-init /proc/1/cmdline || exit 99
        kill -KILL -1; sleep 1000
    """
    for execution in (peer.start(shell(script), session=session), other):
        assert ending(peer.finish(execution)[0]) == ("signaled", 137)
    assert peer.output("echo on", session=session) == "on\n"


# Prints the errno of each way to change the workspace, or 0.
CHANGES = """
import os, sys
for change in [
    lambda: open("dir/file", "a"),
    lambda: open("new", "w"),
    lambda: os.chmod("dir/file", 0o600),
    lambda: os.fchmod(os.open("dir/file", os.O_RDONLY), 0o600),
    lambda: os.utime("dir/file"),
    lambda: open(f"/proc/self/fd/{os.open('dir/file', os.O_RDONLY)}", "a"),
    lambda: open(f"/proc/self/root{os.getcwd()}/dir/file", "a"),
    lambda: os.rename("dir", "moved"),
    lambda: os.unlink(sys.argv[1]),
]:
    try:
        change()
        print(0)
    except OSError as error:
        print(error.errno)
"""


def test_read_only_execution_changes_nothing_of_the_hosts(host, peer):
    write(host.workspace / "dir" / "file")
    changes = command("python3", "-Sc", CHANGES, write(host.outside / "granted"))
    grant = {"path": str(host.outside), "action": "ACTION_ALLOW"}
    session = peer.open_session(policy={"files": [grant]})
    for read_only, errnum in [(True, EROFS), (False, 0)]:
        stdout = peer.finish(peer.start(changes, session=session, read_only=read_only))[1]
        assert list(map(int, stdout.split())) == [errnum] * 9


def test_read_only_execution_cannot_borrow_another_processs_mounts(host, peer, session):
    peer.output("sleep 1000 &", session=session)
    script = "for root in /proc/[0-9]*/root; do touch $root$PWD/new; done; test -e new"
    assert peer.sh(script, session=session, read_only=True)[0].exit_code == 1
    assert peer.sh(script, session=session)[0].exit_code == 0


@pytest.mark.parametrize("decoy", [":", 'mkdir -p "$PWD"'], ids=["renamed", "replaced"])
def test_read_only_execution_is_refused_once_the_workspace_has_been_moved(peer, session, decoy):
    prepare = {"command": shell("touch ~/*/project/new"), "session": session, "read_only": True}
    assert peer.refusal(prepare=prepare) is None
    peer.output(f"mv ~/src ~/moved && {decoy}", session=session)
    assert peer.refusal(prepare=prepare) == ("unproven", ESTALE)


def test_read_only_execution_stays_so_when_the_workspace_is_moved_under_it(host, peer, session):
    script = "echo ready; read line; touch new ~/moved/project/new"
    execution = peer.start_ready(script, session=session, read_only=True)
    peer.output("mv ~/src ~/moved && touch ~/moved/project/control", session=session)
    peer.done(write_input={"execution": execution, "close": True})
    assert peer.finish(execution)[2].decode().count(os.strerror(EROFS)) == 2
    assert os.listdir(host.workspace) == ["control"]


def test_read_only_execution_shares_the_private_folders_and_keeps_masks(host, peer):
    write(host.workspace / "secret", "secret")
    hidden = {"path": "${workspace}/secret", "action": "ACTION_DENY"}
    session = peer.open_session(policy={"files": [hidden]})
    peer.output(ECHO_SERVER, session=session)
    result, stdout, stderr = peer.sh(f"{ASK}; cat secret", session=session, read_only=True)
    assert (result.exit_code, stdout) == (1, b"alive\n")
    assert os.strerror(EACCES) in stderr.decode()


def test_read_only_result_gives_the_policy_that_was_in_force(peer):
    def writable(policy):
        ops = pb.FileRule(action="ACTION_ALLOW", ops=["FILE_OP_READ"])
        rules = [rule for rule in policy.files if rule.action == ops.action]
        return [rule.path for rule in rules if rule.ops != ops.ops and "/dev/" not in rule.path]

    info = peer.call(open_session={}).session
    wide = peer.sh(":", session=info.id)[0]
    assert (wide.policy_digest, wide.HasField("policy")) == (info.policy_digest, False)

    commit = peer.hold(shell("echo $CORRAL_SANDBOX"), session=info.id, read_only=True)
    peer.done(commit=commit)
    narrow, stdout, _ = peer.finish(commit["execution"])
    assert narrow.policy_digest == commit["policy_digest"] != info.policy_digest
    assert (narrow.profile, narrow.session, stdout) == ("read-only", info.id, b"read-only\n")
    assert writable(info.policy) and narrow.policy.files and not writable(narrow.policy)


def test_close_returns_when_nothing_is_left(peer, session):
    peer.output(ECHO_SERVER, session=session)
    executions = [
        peer.start_ready("echo ready; cat", session=session),
        peer.start_ready("setsid sleep 1000 & echo ready; cat", session=session, read_only=True),
        peer.hold(CAT, session=session)["execution"],
    ]
    close = {"close_session": {"session": session}}
    with watching(sandboxed(peer.server)) as living:
        *closes, late = peer.send_together(
            close, close, {"prepare": {"command": CAT, "session": session}}
        )
        assert [failure(peer.reply(each)) for each in closes] == [None, None]
        assert (living(), sandboxed(peer.server)) == (0, [])

    assert failure(peer.reply(late)) == ("state", ESHUTDOWN)
    assert peer.unread[-1].session_closed == pb.SessionClosed(session=session)
    outcomes = [ending(peer.finish(each)[0])[0] for each in executions]
    assert outcomes == ["signaled", "signaled", "refused"]
    assert peer.refusal(**close) == NO_SUCH


def test_session_whose_first_process_is_killed_says_so(peer, session):
    executions = [peer.start(CAT, session=session, read_only=each) for each in (False, True)]
    os.kill(sandboxed(peer.server)[0], signal.SIGKILL)
    assert failure(peer.session_closed()) == ("system", ESRCH)
    assert [peer.finish(each)[0].signal for each in executions] == [signal.SIGKILL] * 2
    assert not sandboxed(peer.server)


def test_idle_session_ends_and_a_busy_one_does_not(peer):
    busy = peer.open_session(idle_timeout_ms=400)
    execution = peer.start(CAT, session=busy)
    idle = peer.open_session(idle_timeout_ms=401)
    closed = peer.session_closed()
    assert (closed.session, failure(closed)) == (idle, ("timeout", ETIMEDOUT))
    peer.done(write_input={"execution": execution, "close": True})
    assert ending(peer.finish(execution)[0]) == ("exited", 0)
    assert peer.session_closed().session == busy


def test_session_can_be_given_an_id(peer):
    assert peer.open_session(id="a" * 62 + "-_") == "a" * 62 + "-_"
    assert peer.refusal(open_session={"id": "a" * 62 + "-_"}) == ("state", EEXIST)
    for bad in ("a" * 65, "a/b", "é"):
        assert peer.refusal(open_session={"id": bad}) == ("usage", EINVAL)


def test_only_a_detached_session_is_shared_and_outlives_its_connection(servers):
    first, second = servers.connect(), servers.connect()
    private, shared = first.open_session(), first.open_session(detached=True)
    assert [info.id for info in second.status().sessions] == [shared]
    assert second.refusal(close_session={"session": private}) == NO_SUCH
    assert second.refusal(prepare={"command": CAT, "session": private}) == NO_SUCH

    first.output(ECHO_SERVER, session=shared)
    first.start(CAT, session=shared)
    first.close()
    until(lambda: second.status().sessions[0].executions == 0)
    assert second.output(ASK, session=shared) == "alive\n"

    execution = second.start(CAT, session=shared)
    servers.connect().done(close_session={"session": shared})
    assert ending(second.finish(execution)[0]) == ("signaled", 137)
    until(lambda: not sandboxed(second.server))


def test_server_with_one_connection_cannot_detach_a_session(peer):
    assert peer.refusal(open_session={"detached": True}) == ("unsupported", ENOTSUP)


def run_ready(peer, script, policy=KEEP_READY, **fields):
    """Returns whether a spare was used, and the output, once the next spare is ready."""
    reply = peer.call(
        prepare={"command": shell(script), "policy": policy, "commit": True, **fields}
    )
    stdout = peer.finish(reply.id)[1].decode()
    until(lambda: peer.status().ready_sandboxes)
    return reply.prepared.was_ready, stdout


def test_ready_sandbox_is_used_once(peer):
    script = "ls /tmp/mark; echo ran; touch /tmp/mark"
    runs = [run_ready(peer, script) for _ in range(3)]
    assert runs == [(False, "ran\n"), (True, "ran\n"), (True, "ran\n")]
    assert peer.sh(":", policy=KEEP_READY)[0].policy_digest == peer.sh(":")[0].policy_digest


@pytest.mark.parametrize(
    ("change", "kept", "seen"),
    [
        ("echo new >granted/file", True, "new\n"),
        ("mv granted old; mkdir granted; echo new >granted/file", False, "new\n"),
        ("mkdir optional; echo more >optional/file", False, "old\nmore\n"),
        (
            "cd $HOME/src; mv project old; mkdir project; echo new >project/file",
            False,
            "old\nnew\n",
        ),
        ("cd $HOME/src/project; git init -q; : >.git/hooks/file", False, "old\n"),
    ],
    ids=["contents", "grant replaced", "grant appears", "workspace replaced", "git appears"],
)
def test_ready_sandbox_is_thrown_away_when_a_path_changes(host, peer, change, kept, seen):
    write(host.outside / "granted" / "file", "old\n")
    files = [
        {"path": str(host.outside / name), "action": "ACTION_ALLOW", "optional": True}
        for name in ("granted", "optional")
    ]
    policy = {"files": files, **KEEP_READY}
    script = f"cat {host.outside}/*/file file; touch .git/hooks/file && echo unprotected"
    assert run_ready(peer, script, policy) == (False, "old\n")
    host.native("sh", "-ec", change, cwd=host.outside, check=True)
    assert run_ready(peer, script, policy) == (kept, seen)


def test_ready_sandbox_serves_only_the_same_policy_and_context(host, peer):
    run_ready(peer, ":")
    assert run_ready(peer, "echo $A", {"env": ["A=1"], **KEEP_READY}) == (False, "1\n")
    assert run_ready(peer, "pwd", context={"cwd": str(host.outside)}) == (
        False,
        f"{host.outside}\n",
    )
    assert run_ready(peer, ":")[0]


def test_mixed_work_leaves_no_descriptor_or_process_behind(servers):
    def count():
        return len(os.listdir(f"/proc/{server.pid}/fd"))

    def work():
        peer = servers.connect()
        session = peer.open_session()
        peer.output(ECHO_SERVER, session=session)
        for where in ({}, {"session": session}, {"session": session, "read_only": True}):
            peer.sh("echo 1; echo 2 >&2", **where)
            peer.finish(peer.start(command("no-such-program"), **where))
            peer.done(abort={"execution": peer.hold(CAT, **where)["execution"]})
            assert peer.refusal(prepare={"command": {**CAT, "cwd": "/"}, **where})
            peer.start(command("yes"), **where)
            with open(__file__) as file:
                relayed = command("cat", stdin_route="ROUTE_DESCRIPTOR")
                peer.finish(peer.start(relayed, fds=[file.fileno()], **where))
        run_ready(peer, ":")
        peer.send_together({"open_session": {}}, {"cancel": {"request": peer.last_id + 1}})
        peer.close()

    server = servers.listen()
    before = count() + 1  # The audit log stays open.
    work()
    until(lambda: count() == before and not sandboxed(server))
