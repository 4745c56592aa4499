"""Transactions, changes, progress and backups."""

import asyncio
import json
import pickle
import shutil

import pytest
from support import FOR_EVER

import corral
from corral import aio

EDIT = ["sh", "-c", "echo new >file; echo made >made"]
EDITS = [("file", "modified"), ("made", "added")]
BEFORE, AFTER = {"file": "old\n"}, {"file": "new\n", "made": "made\n"}


@pytest.fixture(autouse=True)
def tree(workspace):
    (workspace / "file").write_text("old\n")
    return lambda: {path.name: path.read_text() for path in workspace.iterdir()}


def changes(record):
    return [(change.path, change.kind) for change in record.changes]


def test_a_block_accepts_and_can_be_restored(any_client, workspace, tree):
    with any_client.begin_transaction(label="try") as transaction:
        result = any_client.run(EDIT).result
        assert (changes(result), result.transactions) == (EDITS, (transaction.id,))
        assert not result.attribution.uncertain
    assert (transaction.info.state, transaction.info.workspace) == ("accepted", str(workspace))

    found = any_client.attach_transaction(transaction.id)
    assert found.info.label == "try"
    assert found.inspect().executions == any_client.executions(workspace)
    assert changes(any_client.diff(result.id)) == EDITS
    diff = found.diff(patch=True, skip=1)
    assert changes(diff) == EDITS[1:] and diff.patch.endswith(b"+made\n")
    assert "patch" not in json.loads(json.dumps(diff.to_json()))

    assert (found.restore().state, tree()) == ("restored", BEFORE)
    assert (found.undo_restore().state, tree()) == ("accepted", AFTER)
    assert any_client.prune(keep=1).dropped == ()
    assert any_client.prune(all=True).dropped == (transaction.id,)
    assert any_client.transactions().transactions == ()


def test_an_exception_rolls_back_what_is_covered(client, tree):
    with pytest.raises(KeyError), client.begin_transaction(".", coverage={"exclude": ["made"]}):
        client.run(EDIT)
        raise KeyError
    assert tree() == {**BEFORE, "made": "made\n"}

    with client.begin_transaction() as transaction:
        transaction.rollback(discard=True)
    assert transaction.info.after.outline and transaction.info.state == "rolled_back"


def test_each_refusal_has_its_class(client, workspace, tmp_path, tree):
    with client.begin_transaction() as transaction:
        with pytest.raises(corral.ConflictError) as caught:
            client.begin_transaction()
        assert caught.value.conflicts is None
        with client.start(FOR_EVER), pytest.raises(corral.BusyError):
            transaction.accept()
        client.run(EDIT)

    (workspace / "file").write_text("later\n")
    with pytest.raises(corral.ConflictError) as caught:
        transaction.restore()
    assert changes(pickle.loads(pickle.dumps(caught.value)).conflicts) == EDITS[:1]
    assert (transaction.restore(force=True).state, tree()) == ("restored", BEFORE)

    shutil.rmtree(next((tmp_path / ".local/state/corral").rglob("packs")))
    with pytest.raises(corral.DamagedError):
        transaction.undo_restore()


def test_a_command_has_a_transaction_of_its_own(client, tree):
    result = corral.run(EDIT, txn="dry_run").result
    assert (changes(result), result.rolled_back, tree()) == (EDITS, True, BEFORE)
    with pytest.raises(corral.CorralError) as caught:
        client.run(EDIT, txn="keep", coverage={"max_bytes": 1})
    assert (caught.value.kind, tree()) == ("limit", BEFORE)
    assert changes(client.run(EDIT, changes=True).result) == EDITS
    assert client.run(EDIT).result.attribution is None


def test_recovery_rolls_back_what_a_closed_client_left(client, tree):
    with corral.Client() as other:
        transaction = other.begin_transaction()
        other.run(EDIT)
    (recovered,) = client.recover(".")
    assert (recovered.transaction.id, recovered.action) == (transaction.id, "rolled_back")
    assert tree() == BEFORE


def test_a_long_diff_comes_in_pages(client, workspace):
    folder = workspace.joinpath(*["f" * 250] * 14)
    folder.mkdir(parents=True)
    with client.begin_transaction() as transaction:
        for number in range(700):
            (folder / str(number)).touch()
    pages = list(transaction.diff_pages())
    assert len(pages) > 1
    assert sorted(int(c.path.rpartition("/")[2]) for p in pages for c in p.changes) == [*range(700)]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda client: client.run(EDIT, txn="dry-run"),
        lambda client: client.run(EDIT, txn="keep", coverage={"exclud": ["made"]}),
        lambda client: client.prune("", all=True),
        lambda client: client.prune(keep=0),
        lambda client: client.restore_backup("id", []),
    ],
)
def test_a_mistake_is_not_taken_for_something_wider(client, tree, mistake):
    with pytest.raises(ValueError):
        mistake(client)
    assert tree() == BEFORE


def test_progress_is_heard_before_the_answer(tmp_path):
    # A Welcome, and then for request 2 a Progress and a Pruned, each after a request has come.
    (tmp_path / "1").write_bytes(b"\x04\x08\x01\x22\x00")
    (tmp_path / "2").write_bytes(
        b"\x0e\xd2\x01\x0b\x08\x02\x12\x05prune\x18\x07\x05\x08\x02\xca\x01\x00"
    )
    script = 'for n in 1 2; do dd count=1 status=none >/dev/null; cat "$0/$n"; done; cat >/dev/null'
    heard = []
    with corral.Client(command=["sh", "-c", script, str(tmp_path)]) as client:
        client.prune(on_progress=heard.append)
        assert [(progress.phase, progress.files) for progress in heard] == [("prune", 7)]


def test_asyncio_and_a_cancelled_begin(tree):
    async def main():
        async with aio.Client() as client:
            # The reply is here before the task hears that it is cancelled.
            task = asyncio.ensure_future(client.begin_transaction())
            await asyncio.sleep(0)
            with corral.Client() as watcher:
                while [each.state for each in watcher.transactions().transactions] != ["open"]:
                    pass
                task.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await task
                while watcher.transactions().transactions[0].state != "accepted":
                    pass

            async with await client.begin_transaction() as transaction:
                await client.run(EDIT)
            assert [changes(page) async for page in transaction.diff_pages()] == [EDITS]

    asyncio.run(main())
    assert tree() == AFTER


def test_backups(client, workspace, tree):
    with client.open_session(policy={"backup": {"workspace": True}}) as session:
        assert session.commit_backups() is None
        assert session.back_up("${workspace}/file").open
        saved = session.commit_backups("by hand")
        result = session.run(EDIT).result

    listed = client.backups(".", path="file", session=session.id).commits
    assert [(each.id, each.label) for each in listed] == [(saved.id, "by hand"), (result.id, "")]
    assert [file.path for file in client.inspect_backup(result.id, skip=1).files] == ["made"]
    assert [file.status for file in client.restore_backup(result.id, ["made"]).files] == ["removed"]
    assert tree() == {"file": "new\n"}
    assert (client.restore_backup(saved.id).failures, tree()) == (0, BEFORE)
