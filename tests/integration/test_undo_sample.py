"""A store that format version 1 wrote can still be listed, compared and restored from."""

import hashlib
import json
import os
from pathlib import Path

import pytest
import sample
from trees import fingerprint
from txn import Txn

SAMPLE = Path(__file__).parents[1] / "samples/store-1"
IDS = json.loads((SAMPLE / "ids.json").read_text())
CHANGES = {"added": "added", "long": "deleted", "src/main.c": "modified", "twin.c": "deleted"}


@pytest.fixture
def txn(host):
    txn = Txn(host)
    sample.copy(SAMPLE / "store", txn.store, {sample.ROOT: str(host.root)})
    txn.store.parent.chmod(0o700)
    return txn


def test_the_sample_is_listed(host, txn):
    assert txn.states() == {IDS["accepted"]: "accepted", IDS["open"]: "open"}
    assert {encoding for *_, encoding in txn.objects()} == {"plain", "zstd", "chunks"}

    accepted = txn("inspect", IDS["accepted"])
    assert (accepted["label"], accepted["coverage"]["exclude"]) == ("a finished one", ["build"])
    assert [(one["id"], one["status"]) for one in accepted["executions"]] == [
        (IDS["bound"], "finished")
    ]
    journal = txn("executions", "-w", host.workspace)["executions"]
    assert IDS["tracked"] in [one["id"] for one in journal]


def test_the_sample_is_compared(txn):
    assert txn.changes(IDS["accepted"]) == txn.changes(IDS["bound"]) == CHANGES
    assert txn.changes(IDS["tracked"]) == {"notes": "added"}
    assert txn.changes(IDS["open"])["notes"] == "deleted"
    assert "-first\n+second\n" in txn.attempt("diff", IDS["accepted"], "--patch").stdout


def test_the_sample_is_restored_from(host, txn):
    txn("rollback", IDS["open"])
    assert (host.workspace / "notes").read_text() == "lost\n"
    done = host.corral("backup", "restore", IDS["backup"])
    assert done.returncode == 0, done.stderr
    assert (host.workspace / "notes").read_text() == "saved\n"

    txn("restore", IDS["accepted"], "--force")
    umask = os.umask(0o022)
    host.outside.chmod(0o755)
    sample.plant(host.outside)
    os.umask(umask)

    def kept(root):
        """Only root can give the files to the sample's owner."""
        nodes = fingerprint(root).items()
        return {name: node._replace(owner=None) for name, node in nodes if b"build" not in name}

    assert kept(host.workspace) == kept(host.outside)


def test_a_store_of_a_later_version_is_refused(txn):
    settings = txn.store / "settings"
    record = settings.read_bytes()[:-32].replace(b"CRLR\1", b"CRLR\2")
    settings.write_bytes(record + hashlib.sha256(record).digest())
    assert "a later version" in txn.refusal("diff", IDS["accepted"])
