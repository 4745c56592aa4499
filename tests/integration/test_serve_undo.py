"""Transactions, changes and progress through the protocol, and what becomes of a job's thread."""

import select
import subprocess
from errno import EAGAIN, EBUSY, ECANCELED, EINVAL, ENOENT, ESHUTDOWN

import pytest
import wire
from harness import HANG, wait_readable, write
from wire import command, ending, failure, fault, rule, shell, until, word

servers, peer = wire.servers, wire.peer

CANCELLED = ("cancelled", ECANCELED)
EDIT = "echo new >kept; rm gone; echo made >made"
EDITS = [("gone", "deleted"), ("kept", "modified"), ("made", "added")]
BEFORE, AFTER = {"gone": "old\n", "kept": "old\n"}, {"kept": "new\n", "made": "made\n"}


@pytest.fixture(autouse=True)
def files(host):
    for name, text in BEFORE.items():
        write(host.workspace / name, text)


def tree(host):
    return {path.name: path.read_text() for path in host.workspace.iterdir()}


def changes(message):
    return [(change.path, word(change, "kind")) for change in message.changes]


def ask(peer, answer, **body):
    reply = peer.call(**body)
    assert reply.HasField(answer), reply
    return getattr(reply, answer)


def begin(peer, **fields):
    return ask(peer, "transaction", begin_transaction=fields).id


def step(peer, name, id, **flags):
    return word(ask(peer, "transaction", **{name: {"id": id, **flags}}), "state")


def states(peer):
    listed = ask(peer, "transactions", list_transactions={}).transactions
    return [word(transaction, "state") for transaction in listed]


def stalling(servers, call="flistxattr", **hello):
    """A server whose checkpoints stop at their first file, until release()."""
    options = {"under": fault(f"{call}=stall"), "stdin": subprocess.PIPE}
    return servers.spawn(hello=False, **options).greet(**hello)


def stalled(peer):
    wait_readable(peer.server.stdout)
    assert peer.server.stdout.readline()


def release(peer):
    peer.server.stdin.close()


def disconnect(peer):
    """By losing the framing, since the server then says that it has let go of the connection."""
    peer.write(b"\xff" * 11)
    assert failure(peer.reply(0))[0] == "protocol"


def test_a_transaction_from_begin_to_prune(host, peer):
    begun = ask(peer, "transaction", begin_transaction={"label": "try"})
    assert (begun.workspace, begun.label) == (str(host.workspace), "try")
    assert begun.owner == peer.welcome.server

    result, _, _ = peer.sh(EDIT)
    assert (changes(result), result.transactions) == (EDITS, [begun.id])
    diff = ask(peer, "diff", get_diff={"id": begun.id, "patch": True, "skip": 1})
    assert changes(diff) == EDITS[1:]
    assert b"-old\n+new\n" in diff.patch
    assert changes(ask(peer, "diff", get_diff={"id": result.id})) == EDITS

    inspected = ask(peer, "transaction", inspect_transaction={"id": begun.id})
    assert [execution.id for execution in inspected.executions] == [result.id]
    assert ask(peer, "executions", list_executions={}).executions == inspected.executions

    assert (step(peer, "rollback_transaction", begun.id), tree(host)) == ("rolled_back", BEFORE)
    assert (step(peer, "undo_restore", begun.id), tree(host)) == ("accepted", AFTER)
    assert (step(peer, "restore_transaction", begun.id), tree(host)) == ("restored", BEFORE)
    assert ask(peer, "pruned", prune={"all": True}).dropped == [begun.id]
    assert peer.refusal(inspect_transaction={"id": begun.id}) == ("not_found", ENOENT)


def test_a_refused_restore_names_the_later_edits(host, peer):
    id = begin(peer)
    peer.output(EDIT)
    assert step(peer, "accept_transaction", id) == "accepted"
    write(host.workspace / "kept", "later\n")

    reply = peer.call(restore_transaction={"id": id})
    assert (failure(reply)[0], changes(reply.conflicts)) == ("conflict", [("kept", "modified")])
    assert (step(peer, "restore_transaction", id, force=True), tree(host)) == ("restored", BEFORE)


def test_a_running_execution_holds_up_the_end(peer):
    id = begin(peer)
    execution = peer.start_ready("echo ready; cat")
    assert peer.refusal(accept_transaction={"id": id}) == ("busy", EBUSY)
    peer.done(write_input={"execution": execution, "close": True})
    peer.finish(execution)
    assert step(peer, "accept_transaction", id) == "accepted"


@pytest.mark.parametrize(
    ("detached", "action", "left"), [(False, "rolled_back", BEFORE), (True, "left_alone", AFTER)]
)
def test_the_server_owns_what_it_begins(host, servers, peer, detached, action, left):
    id = begin(peer, detached=detached)
    peer.output(EDIT)
    peer.done(shutdown={})
    assert peer.server.wait(HANG) == 0

    other = servers.spawn()
    (recovered,) = ask(other, "recovery", recover_transactions={}).transactions
    assert (recovered.transaction.id, word(recovered, "action"), tree(host)) == (id, action, left)


@pytest.mark.parametrize("in_session", [False, True])
@pytest.mark.parametrize(
    ("options", "status", "left"),
    [
        ({"changes": True}, 1, AFTER),
        ({"txn": "TRANSACTION_MODE_KEEP"}, 1, AFTER),
        ({"txn": "TRANSACTION_MODE_ROLLBACK_ON_FAILURE"}, 0, AFTER),
        ({"txn": "TRANSACTION_MODE_ROLLBACK_ON_FAILURE"}, 1, BEFORE),
        ({"txn": "TRANSACTION_MODE_DRY_RUN"}, 0, BEFORE),
    ],
)
def test_a_command_reports_its_changes(host, peer, in_session, options, status, left):
    script = shell(f"{EDIT}; echo said; exit {status}", **options)
    execution = peer.start(script, session=peer.open_session() if in_session else "")
    result, stdout, _ = peer.finish(execution)

    assert (ending(result), stdout) == (("exited", status), b"said\n")
    assert (changes(result), result.rolled_back, tree(host)) == (EDITS, left is BEFORE, left)
    assert peer.call(wait={"execution": execution}).result == result


def test_coverage_is_checked_and_then_used(host, peer):
    def dry_run(glob):
        return shell(EDIT, txn="TRANSACTION_MODE_DRY_RUN", coverage={"exclude": [glob]})

    assert peer.refusal(prepare={"command": dry_run("/made")}) == ("usage", EINVAL)
    assert changes(peer.finish(peer.start(dry_run("made")))[0]) == EDITS[:2]
    assert tree(host) == {**BEFORE, "made": "made\n"}


def test_a_commit_that_cannot_be_journalled_is_answered_with_the_refusal(host, peer):
    too_much = shell(EDIT, txn="TRANSACTION_MODE_KEEP", coverage={"max_bytes": 1})
    reply = peer.call(prepare={"command": too_much, "commit": True})
    assert (failure(reply)[0], reply.refusal.exit_code) == ("limit", 125)

    commit = peer.hold(too_much)
    assert peer.refusal(commit=commit) == failure(reply)
    assert failure(peer.finish(commit["execution"])[0]) == failure(reply)
    assert (tree(host), states(peer)) == (BEFORE, [])


@pytest.mark.parametrize("aborted", [False, True])
def test_the_gate_stays_shut_during_the_checkpoint(host, servers, aborted):
    peer = stalling(servers, watch_progress=True)
    held = peer.hold(shell(EDIT, txn="TRANSACTION_MODE_KEEP"))
    execution, commit = held["execution"], peer.send(commit=held)

    progress = peer.news("progress")
    assert (progress.request, progress.phase, tree(host)) == (execution, "checkpoint", BEFORE)
    assert peer.refusal(signal={"execution": execution, "number": 15}) == ("state", EBUSY)
    if aborted:
        peer.done(abort={"execution": execution})
    release(peer)

    assert failure(peer.reply(commit)) == (CANCELLED if aborted else None)
    peer.finish(execution)
    assert tree(host) == (BEFORE if aborted else AFTER)
    assert "open" not in states(peer)


def test_progress_goes_only_to_a_host_that_asks(host, servers):
    (host.outside / "file").touch()
    quiet, watching = stalling(servers), stalling(servers, watch_progress=True)
    first = quiet.send(begin_transaction={})
    stalled(quiet)
    second = watching.send(begin_transaction={"workspace": str(host.outside)})

    for _ in range(2):
        assert watching.news("progress").request == second
    for peer, request in (quiet, first), (watching, second):
        release(peer)
        assert peer.reply(request).HasField("transaction")
    assert quiet.unread == []


def test_the_quota_of_workers_counts_threads_and_holds_up_nothing_else(host, servers):
    peer = stalling(servers, "fsync")
    folders = [write(host.outside / f"{n}/file").parent for n in range(peer.welcome.quotas.workers)]
    first, *others = (peer.send(begin_transaction={"workspace": str(each)}) for each in folders)
    peer.done(cancel={"request": first})

    assert failure(peer.reply(first)) == CANCELLED
    assert peer.refusal(list_transactions={}) == ("limit", EAGAIN)
    assert peer.output("echo served") == "served\n"
    release(peer)
    assert all(peer.reply(request).HasField("transaction") for request in others)
    until(lambda: states(peer).count("open") == len(others))


def begin_as_far_as(peer, syncs):
    """Returns a begin that waits in the sync after that many, or None if it needed no more."""
    request = peer.send(begin_transaction={"detached": True})
    for done in range(syncs + 1):
        if peer.socket in select.select([peer.socket, peer.server.stdout], [], [], HANG)[0]:
            return None
        stalled(peer)
        if done < syncs:
            print(end="!", file=peer.server.stdin, flush=True)
    return request


@pytest.mark.parametrize("how", ["cancel", "shutdown", "disconnect"])
def test_a_begin_that_the_host_never_hears_of_does_not_stay_open(servers, peer, how):
    for syncs in range(100):
        doomed = stalling(servers, "fsync")
        if not (request := begin_as_far_as(doomed, syncs)):
            break
        if how == "cancel":
            doomed.done(cancel={"request": request})
        elif how == "shutdown":
            doomed.send(shutdown={})
        if how == "disconnect":
            disconnect(doomed)
        else:
            assert failure(doomed.reply(request)) == CANCELLED

        doomed.close()
        release(doomed)
        assert doomed.server.wait(HANG) == 0
        assert set(states(peer)) <= {"accepted"}

    # Some were too late to be stopped, and the last was not disturbed.
    assert states(peer)[-2:] == ["accepted", "open"]
    release(doomed)


@pytest.mark.parametrize("how", ["shutdown", "disconnect"])
def test_a_server_sees_a_rollback_out_before_it_stops(host, servers, peer, how):
    id = begin(peer)
    peer.output(EDIT)
    leaving = stalling(servers)
    rollback = leaving.send(rollback_transaction={"id": id})
    stalled(leaving)

    if how == "shutdown":
        shutdown = leaving.send(shutdown={})
        assert leaving.refusal(list_transactions={}) == ("state", ESHUTDOWN)
        release(leaving)
        assert leaving.reply(shutdown).HasField("done")
        assert [reply.id for reply in leaving.unread] == [rollback]
    else:
        disconnect(leaving)
        release(leaving)
    assert leaving.server.wait(HANG) == 0
    assert (states(peer), tree(host)) == (["rolled_back"], BEFORE)


def test_large_results_are_forgotten_sooner(host, peer):
    folder = host.workspace.joinpath(*["f" * 250] * 15)
    for number in range(600):
        write(folder / str(number))
    quotas, executions, size = peer.welcome.quotas, [], 0

    while size <= quotas.result_bytes:
        flip = command("chmod", "-R", "o+w" if len(executions) % 2 == 0 else "o-w", ".")
        executions.append(peer.start({**flip, "changes": True}))
        result, _, _ = peer.finish(executions[-1])
        assert result.changes_omitted and result.ByteSize() < quotas.frame_bytes
        size += result.ByteSize()

    assert peer.refusal(wait={"execution": executions[0]}) == ("not_found", ENOENT)
    assert peer.call(wait={"execution": executions[2]}).HasField("result")


def test_a_result_is_cut_down_to_fit_a_frame(host, peer):
    folder = write(host.workspace.joinpath(*["f" * 250] * 15, "file")).parent
    policy = {"files": [rule(folder, "allow", "read"), rule(folder, "deny", "write")]}
    script = shell(f"cd {folder}; for n in $(seq 1000); do true 2>&- >$n; done", explain=True)

    result, _, _ = peer.finish(peer.start(script, policy=policy))
    assert 0 < len(result.denials) < 1000 and result.decisions_omitted
    assert result.ByteSize() < peer.welcome.quotas.frame_bytes
