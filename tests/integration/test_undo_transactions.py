"""Transactions among several processes: binding, fences, overlap, recovery, restoring, pruning."""

# ruff: noqa: F811
import contextlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import CORRAL, HANG, wait_readable, write
from wire import (  # noqa: F401
    descendants,
    ending,
    failure,
    fault,
    peer,
    rule,
    servers,
    shell,
    until,
    word,
)

REGISTRY = Path(f"/var/tmp/corral-{os.geteuid()}")


def txn(host, *arguments, **options):
    done = host.corral("txn", *arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refused(host, *arguments, **options):
    done = host.corral("txn", *arguments, **options)
    assert done.returncode == 125, done.stdout
    return done.stderr


def begin(host, *flags, **options):
    return txn(host, "begin", *flags, **options)["id"]


def changes(record):
    return {change["path"]: change["kind"] for change in record["changes"]}


def recovered(host):
    return [each["action"] for each in txn(host, "recover")["transactions"]]


def stored(host):
    return sum(pack.stat().st_size for pack in host.home.glob(".local/state/corral/store/packs/*"))


def start_waiting(host, script="", **options):
    """A run that has done `script`, and ends when its input does."""
    process = host.start("sh", "-c", f"{script}\necho ready; cat", stdin=subprocess.PIPE, **options)
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    return process


def finish(process):
    process.stdin.close()
    return process.wait(HANG)


def kill(process):
    process.kill()
    process.wait(HANG)


@pytest.mark.parametrize("reach", ["same", "inside", "around", "rule", "other state"])
def test_an_execution_that_reaches_a_transaction_is_bound_to_it(host, reach):
    (host.workspace / "sub").mkdir()
    id = begin(host)
    options = {
        "same": {},
        "inside": {"cwd": host.workspace / "sub"},
        "around": {"cwd": host.workspace.parent},
        "rule": {"cwd": host.outside, "flags": ["--write", host.workspace]},
        "other state": {"env": {"XDG_STATE_HOME": str(host.outside)}},
    }[reach]
    _, report = host.report("touch", host.workspace / "sub/new", **options)

    path = {"inside": "new", "around": "project/sub/new", "rule": f"{host.workspace}/sub/new"}
    assert report["transactions"] == [id]
    assert changes(report) == {path.get(reach, "sub/new"): "added"}
    assert not report["attribution"]["uncertain"]
    [record] = txn(host, "inspect", id)["executions"]
    assert (record["id"], record["status"], record["program"]) == (
        report["id"],
        "finished",
        "touch",
    )
    assert changes(txn(host, "diff", report["id"])) == {"sub/new": "added"}

    _, elsewhere = host.report("true", cwd=host.outside)
    assert not elsewhere.get("transactions") and "changes" not in elsewhere


def test_an_execution_around_two_transactions_is_bound_to_both(host):
    ids = [begin(host, "-w", write(host.workspace / name / "old").parent) for name in "ab"]
    _, report = host.report("touch", "a/new", "b/new", "c", flags=["--changes"])
    assert sorted(report["transactions"]) == sorted(ids)
    assert [change["path"] for change in report["changes"]] == ["a/new", "b/new", "c"]


def test_an_execution_that_cannot_be_journalled_never_runs(host):
    begin(host)
    done = host.run("touch", "made", under=fault("fdatasync=ENOSPC"))
    assert done.returncode == 125 and "No space left" in done.stderr
    assert not (host.workspace / "made").exists()
    assert host.run("touch", "made").returncode == 0


@pytest.mark.parametrize("step", ["accept", "rollback"])
@pytest.mark.parametrize("profile", ["workspace-write", "read-only"])
def test_a_step_waits_for_a_bound_execution_and_names_it(host, step, profile):
    id = begin(host)
    process = start_waiting(host, flags=["--profile", profile])
    [record] = txn(host, "inspect", id)["executions"]
    assert record["status"] == "running"
    assert f"{record['id']} (sh)" in refused(host, step, id)

    assert finish(process) == 0
    txn(host, step, id)


def test_a_transaction_does_not_begin_under_a_writer(host):
    reader = start_waiting(host, flags=["--profile", "read-only"])
    writer = start_waiting(host)
    assert "still has processes" in refused(host, "begin")
    assert txn(host, "list")["transactions"] == []

    finish(writer)
    txn(host, "rollback", begin(host))
    assert finish(reader) == 0


def test_a_background_process_holds_the_fence_until_it_is_gone(host, peer):
    id = begin(host)
    session = peer.open_session()
    result, *_ = peer.sh("mkfifo /tmp/go; cat /tmp/go >late 2>&1 &", session=session)
    assert result.attribution.left_running and result.attribution.uncertain
    assert result.id in refused(host, "rollback", id)

    peer.output("echo >/tmp/go", session=session)
    txn(host, "rollback", id)
    assert os.listdir(host.workspace) == []


def test_a_rule_that_is_added_live_counts_for_the_fence(host, peer):
    session = peer.open_session(policy={"live": ["RULE_KIND_FILES"]})
    execution = peer.start_ready("echo ready; cat", session=session)
    txn(host, "accept", begin(host, "-w", host.outside))

    reply = peer.call(
        change_rules={"scope": {"session": session}, "add": [rule(host.outside, "allow")]}
    )
    assert failure(reply) is None
    assert "still has processes" in refused(host, "begin", "-w", host.outside)
    peer.done(abort={"execution": execution})


def test_txn_in_a_session_ends_what_the_execution_left_running(host, peer):
    session = peer.open_session()
    script = "touch made; setsid sleep 600 >/dev/null 2>&1 & echo $! >/tmp/pid"
    execution = peer.start(shell(script, txn="TRANSACTION_MODE_DRY_RUN"), session=session)
    result, *_ = peer.finish(execution)
    assert ending(result) == ("exited", 0) and result.rolled_back
    assert os.listdir(host.workspace) == []
    peer.output("! kill -0 $(cat /tmp/pid)", session=session)

    peer.output(script, session=session)
    peer.output("kill -0 $(cat /tmp/pid)", session=session)


def test_overlapping_executions_make_attribution_uncertain(host):
    first = start_waiting(host, flags=["--changes", "--report", host.outside / "first"])
    _, plain = host.report("touch", "a")
    _, second = host.report("touch", "b", flags=["--changes"])
    host.run("true", flags=["--profile", "read-only"])
    finish(first)

    report = json.loads((host.outside / "first").read_text())
    assert report["attribution"]["uncertain"] and second["attribution"]["uncertain"]
    assert report["attribution"]["overlapped"] == [plain["id"], second["id"]]
    assert second["attribution"]["overlapped"] == [report["id"]]
    assert not host.report("true", flags=["--changes"])[1]["attribution"]["uncertain"]


@pytest.mark.parametrize("spelling", ["same", "link", "dots", "inside", "around", "moved", "state"])
def test_overlapping_transactions_are_refused_however_spelled(host, spelling):
    folder = host.outside / "a/folder"
    (folder / "sub").mkdir(parents=True)
    (host.outside / "link").symlink_to(folder)
    id = begin(host, "-w", folder)
    if spelling == "moved":
        folder = folder.rename(host.outside / "moved")
    other = {"link": "link/", "dots": "a/./folder/sub/..", "inside": "a/folder/sub", "around": "a"}
    path = host.outside / other.get(spelling, folder)
    env = {"XDG_STATE_HOME": str(host.home / "other")} if spelling == "state" else {}

    assert f"the transaction {id} holds" in refused(host, "begin", "-w", path, env=env)
    begin(host, "-w", write(host.outside / "b/file").parent, env=env)
    txn(host, "accept", "--discard", id)
    begin(host, "-w", path, env=env)


def test_a_bind_mount_of_a_folder_inside_is_an_overlap(host):
    (host.workspace / "sub").mkdir()
    # The mount is in a namespace of the test's own, in which the user keeps their id.
    keep = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["-c", "--keep-caps"])]
    under = [*keep, "sh", "-c", f'mount --bind sub {host.outside} && exec "$@"', "-"]
    id = begin(host)
    assert id in refused(host, "begin", "-w", host.outside, under=under)
    begin(host, "-w", host.outside)


def test_only_one_of_many_racing_transactions_begins(host):
    racers = [
        host.spawn(CORRAL, "txn", "begin", env={"XDG_STATE_HOME": str(host.outside / str(n % 2))})
        for n in range(6)
    ]
    assert sorted(racer.wait(HANG) for racer in racers) == [0] + [125] * 5


def test_a_lost_claim_is_made_up_for(host):
    id = begin(host)
    (REGISTRY / "claims" / id).unlink()
    assert id in refused(host, "begin")
    assert recovered(host) == ["left_alone"]
    assert host.report("true")[1]["transactions"] == [id]


def test_the_registry_is_hidden_even_in_a_granted_folder(host):
    id = begin(host, "-w", host.outside)
    assert (REGISTRY / "claims" / id).exists()
    done = host.sh(f"ls -d {REGISTRY} && test ! -e {REGISTRY}/claims", flags=["--read", "/var/tmp"])
    assert done.returncode == 0, done.stderr
    assert "Corral's own data" in host.run("true", flags=["--write", REGISTRY]).stderr


def test_recovery_rolls_back_only_a_dead_owners_transaction(host):
    process = start_waiting(host, "touch made", flags=["--txn", "keep"])
    assert recovered(host) == ["left_alone"]
    process.send_signal(signal.SIGSTOP)
    assert recovered(host) == ["left_alone"] and (host.workspace / "made").exists()

    kill(process)
    [record] = txn(host, "executions")["executions"]
    assert record["status"] == "interrupted"
    assert recovered(host) == ["rolled_back"] and os.listdir(host.workspace) == []
    assert recovered(host) == []

    txn(host, "undo-restore", record["transaction"])
    assert (host.workspace / "made").exists()


def test_recovery_leaves_a_transaction_without_an_owner_open(host):
    id = begin(host)
    kill(start_waiting(host, "touch made"))
    assert recovered(host) == ["left_alone"] and (host.workspace / "made").exists()
    assert txn(host, "accept", id)["state"] == "accepted"


def test_recovery_waits_for_an_execution_that_outlives_the_owner(host):
    owner = start_waiting(host, flags=["--txn", "keep"])
    guest = start_waiting(host, "touch made")
    kill(owner)
    assert "still has processes" in refused(host, "recover")
    assert (host.workspace / "made").exists()
    finish(guest)
    assert recovered(host) == ["rolled_back"]


def test_recovery_never_touches_an_unverified_owners_transaction(host):
    # To us, a process in another pid namespace is as good as one in another container.
    keep = [] if os.geteuid() == 0 else ["-c"]
    under = ["unshare", *keep, "--pid", "--fork", "--mount-proc"]
    process = start_waiting(host, "touch made", flags=["--txn", "keep"], under=under)
    os.kill(descendants(process.pid)[0], signal.SIGKILL)
    process.wait(HANG)

    [entry] = txn(host, "recover")["transactions"]
    assert (entry["action"], entry["transaction"]["liveness"]) == ("left_alone", "unverified")
    assert "cannot be proven" in refused(host, "rollback", entry["transaction"]["id"])
    assert (host.workspace / "made").exists()
    txn(host, "rollback", "--force", entry["transaction"]["id"])
    assert os.listdir(host.workspace) == []


def test_a_kept_run_that_cannot_be_accepted_is_not_rolled_back_later(host):
    owner = start_waiting(host, "touch made", flags=["--txn", "keep"])
    guest = start_waiting(host)
    assert finish(owner) == 125 and "stays open" in owner.stderr.read()
    finish(guest)
    assert recovered(host) == ["left_alone"] and (host.workspace / "made").exists()


def test_nothing_runs_in_a_half_rolled_back_workspace(host):
    write(host.workspace / "file", "old")
    id = begin(host)
    write(host.workspace / "file", "new")
    assert "left unfinished" in refused(host, "rollback", id, under=fault("syncfs=EIO"))
    assert "corral txn recover" in host.run("true").stderr

    # An edit that is made meanwhile is not lost either.
    write(host.workspace / "file", "later")
    assert recovered(host) == ["finished"]
    assert host.run("cat", "file").stdout == "old"
    txn(host, "restore", *txn(host, "inspect", id)["saved_in"])
    assert (host.workspace / "file").read_text() == "later"


def test_an_execution_waits_for_a_step_and_can_be_interrupted(host):
    id = begin(host)
    step = host.spawn(*fault("syncfs=stall"), CORRAL, "txn", "rollback", id, stdin=subprocess.PIPE)
    wait_readable(step.stdout)
    patient, impatient = host.start("touch", "made"), host.start("touch", "never")
    for process in patient, impatient:
        until(lambda pid=process.pid: len(os.listdir(f"/proc/{pid}/task")) > 1)

    impatient.terminate()
    assert impatient.wait(HANG) == 125
    assert finish(step) == 0 and patient.wait(HANG) == 0
    assert os.listdir(host.workspace) == ["made"]


def test_restore_names_later_edits_and_loses_none(host):
    file = write(host.workspace / "file", "first")
    id = begin(host)
    file.write_text("second")
    txn(host, "accept", id)
    later = write(host.workspace / "later", "third")

    assert "later edits: later" in refused(host, "restore", id)
    assert (file.read_text(), later.read_text()) == ("second", "third")
    txn(host, "restore", "--force", id)
    assert file.read_text() == "first" and not later.exists()
    txn(host, "restore", id)

    file.write_text("fourth")
    assert "later edits: file" in refused(host, "undo-restore", id)
    [saved] = txn(host, "undo-restore", "--force", id)["saved_in"]
    assert (file.read_text(), later.read_text()) == ("second", "third")
    txn(host, "restore", saved)
    assert file.read_text() == "fourth" and not later.exists()


def test_a_step_in_the_wrong_state_is_refused(host):
    id = begin(host)
    assert "is still open" in refused(host, "restore", id)
    txn(host, "rollback", "--discard", id)
    assert "has been rolled back" in refused(host, "accept", id)
    assert "was discarded" in refused(host, "undo-restore", id)
    assert "there is no transaction" in refused(host, "accept", "../" + id)

    other = begin(host)
    assert other in refused(host, "restore", id)


def test_rollback_brings_back_a_workspace_that_was_removed(host):
    write(host.outside / "folder/file", "text")
    id = begin(host, "-w", host.outside / "folder")
    shutil.rmtree(host.outside / "folder")
    txn(host, "rollback", id)
    assert (host.outside / "folder/file").read_text() == "text"


def test_pruning_never_drops_what_an_open_transaction_needs(host):
    large, data = host.workspace / "large", os.urandom(3 << 20)
    large.write_bytes(data)
    (host.workspace / "gone").write_bytes(os.urandom(1 << 20))
    finished = begin(host)
    (host.workspace / "gone").unlink()
    txn(host, "accept", finished)
    id = begin(host)
    host.run("rm", "large")

    assert txn(host, "prune")["dropped"] == []
    pruned = txn(host, "prune", "--all")
    assert pruned["dropped"] == [finished] and pruned["freed_bytes"] > 1 << 20
    [record] = txn(host, "executions")["executions"]
    assert changes(txn(host, "diff", record["id"])) == {"large": "deleted"}
    txn(host, "rollback", id)
    assert large.read_bytes() == data

    txn(host, "prune", "--all")
    assert stored(host) == 0


def test_pruning_refuses_when_it_cannot_read_a_record(host):
    id = begin(host)
    record = host.home / ".local/state/corral/store/transactions" / id / "record"
    whole, size = record.read_bytes(), stored(host)
    record.write_bytes(whole[:-1])
    assert "is damaged" in refused(host, "prune", "--all")
    assert stored(host) == size

    record.write_bytes(whole)
    txn(host, "rollback", id)


def test_the_cap_holds_and_the_oldest_make_room(host):
    txn(host, "prune", "--cap", "1M")
    file, ids = host.workspace / "file", []
    for _ in range(12):
        file.write_bytes(os.urandom(150_000))
        ids.append(begin(host))
        txn(host, "accept", ids[-1])
        assert stored(host) <= 1 << 20
    kept = [each["id"] for each in txn(host, "list")["transactions"]]
    assert 3 < len(kept) < 12 and kept == ids[-len(kept) :]

    before, id = file.read_bytes(), begin(host)
    file.write_bytes(os.urandom(2 << 20))
    assert f"rollback --discard {id}" in refused(host, "rollback", id)
    txn(host, "rollback", "--discard", id)
    assert file.read_bytes() == before

    id = begin(host)
    file.write_bytes(os.urandom(2 << 20))
    assert txn(host, "accept", id)["after"]["outline"]
    assert "past its cap" in refused(host, "begin")


def test_every_forced_step_adds_to_saved_in(host):
    file = write(host.workspace / "file", "first")
    id = begin(host)
    file.write_text("second")
    txn(host, "rollback", id)
    for n in range(5):
        file.write_text(f"edit {n}")
        saved = txn(host, "undo-restore", "--force", id)["saved_in"]
        txn(host, "restore", id)

    assert len(set(saved)) == 5
    for n, each in enumerate(saved):
        txn(host, "restore", "--force", each)
        assert file.read_text() == f"edit {n}"


@pytest.mark.parametrize("first", ["undo-restore", "restore"])
def test_accepting_a_half_done_rollback_loses_neither_side(host, first):
    file = write(host.workspace / "file", "old")
    id = begin(host)
    file.write_text("work")
    refused(host, "rollback", id, under=fault("syncfs=EIO"))
    file.write_text("later")
    txn(host, "accept", "--force", id)

    [saved] = txn(host, first, id)["saved_in"]
    if first == "restore":
        txn(host, "undo-restore", id)
    one = file.read_text()
    txn(host, "restore", "--force", saved)
    assert {one, file.read_text()} == {"work", "later"}


def test_an_edit_made_while_a_rollback_ends_is_saved(host):
    file = write(host.workspace / "file", "old")
    id = begin(host)
    file.write_text("work")
    step = host.spawn(*fault("syncfs=stall"), CORRAL, "txn", "rollback", id, stdin=subprocess.PIPE)
    wait_readable(step.stdout)
    notes = write(host.workspace / "notes", "mine")
    assert finish(step) == 0

    [saved] = txn(host, "undo-restore", id)["saved_in"]
    txn(host, "restore", saved)
    assert notes.read_text() == "mine"


def test_discard_does_not_extend_to_edits_made_after_a_crash(host):
    file = write(host.workspace / "file", "old")
    id = begin(host)
    file.write_text("rubbish")
    refused(host, "rollback", "--discard", id, under=fault("syncfs=EIO"))
    file.write_text("later")

    assert recovered(host) == ["finished"] and file.read_text() == "old"
    [saved] = txn(host, "inspect", id)["saved_in"]
    txn(host, "restore", saved)
    assert file.read_text() == "later"


def test_a_refused_restore_does_not_make_the_workspace_again(host):
    folder = write(host.outside / "folder/file", "text").parent
    id = begin(host, "-w", folder)
    txn(host, "accept", id)
    shutil.rmtree(folder)
    assert "--force" in refused(host, "restore", id) and not folder.exists()
    txn(host, "restore", "--force", id)
    assert (folder / "file").read_text() == "text"


def test_a_run_that_cannot_be_bound_names_the_transaction(host):
    folder = write(host.outside / "folder/file").parent
    id = begin(host, "-w", folder)
    moved = folder.rename(host.outside / "moved")
    done = host.run("true", cwd=moved)
    assert done.returncode == 125 and f"corral txn accept --discard {id}" in done.stderr
    txn(host, "accept", "--discard", id)
    assert host.run("true", cwd=moved).returncode == 0


def test_a_session_that_transactions_cannot_see_runs_nothing(peer):
    session = peer.open_session()
    result, *_ = peer.sh("sleep 600 >/dev/null 2>&1 &", session=session)
    for path in (REGISTRY / "sandboxes").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if result.id.encode() in path.read_bytes():
                path.unlink()
    reply = peer.call(prepare={"command": shell("true"), "commit": True, "session": session})
    assert "start a new session" in reply.error.remedy


def test_a_begin_that_died_in_another_container_can_be_cleared_away(host):
    keep = [] if os.geteuid() == 0 else ["-c"]
    under = ["unshare", *keep, "--pid", "--fork", "--mount-proc", *fault("fdatasync=stall")]
    process = host.start("true", flags=["--txn", "keep"], under=under, stdin=subprocess.PIPE)
    while process.stdout.readline() and not txn(host, "list")["transactions"]:
        print(end=".", file=process.stdin, flush=True)
    # Corral goes first, or its stalled call would fail and it would tidy up.
    for pid in descendants(process.pid)[1::-1]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    process.wait(HANG)

    [entry] = txn(host, "recover")["transactions"]
    assert entry["action"] == "left_alone" and "prune" in entry["error"]["remedy"]
    assert txn(host, "prune", "--all")["dropped"] == [entry["transaction"]["id"]]


def test_a_dry_run_that_cannot_be_checkpointed_says_how_to_end_it(host):
    script = "import os\nfor _ in range(4100): os.mkdir('d'); os.chdir('d')"
    done = host.python(script, flags=["--txn", "dry-run"])
    host.native("rm", "-r", "d")
    [record] = txn(host, "list")["transactions"]
    assert done.returncode == 125 and "changed nothing" not in done.stderr
    assert f"corral txn rollback {record['id']}" in done.stderr
    txn(host, "rollback", record["id"])
