"""The stored samples in tests/samples: one store of each format version, which must go on opening.

To make one, run this as an ordinary user with a new folder as the argument. Never make one again.

A store names its workspaces by absolute path. In a sample they are below ROOT, which is as long as
the root of a test's host, so that moving it is only a matter of replacing those bytes.
"""

import hashlib
import json
import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path

from harness import Host, write
from trees import CHUNK, remove
from txn import Txn

ROOT = "/tmp/corral-test-XXXXXXXX"
TIME_NS = 1700000000123456789
TEXT = "A line that compresses well.\n" * 50
LONG = "a" * CHUNK + "b" * 100


def copy(source, target, replacements):
    """Copies a store. Each replacement keeps its length, and each record is sealed again."""
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    for path in [target, *target.rglob("*")]:
        path.chmod(0o700 if path.is_dir() else 0o600)
        data, records = path.read_bytes() if path.is_file() else b"", b""
        while data.startswith(b"CRLR"):
            size = 12 + int.from_bytes(data[8:12], "little")
            record, data = data[:size], data[size + 32 :]
            for old, new in replacements.items():
                assert len(old) == len(new)
                record = record.replace(old.encode(), new.encode())
            records += record + hashlib.sha256(record).digest()
        if records:
            path.write_bytes(records + data)


def plant(root):
    """Everything that an entry can hold."""
    os.link(write(root / "src/main.c", "first\n"), root / "twin.c")
    os.setxattr(write(root / "text", TEXT, 0o755), "user.note", b"kept")
    write(root / "long", LONG)
    write(root / os.fsdecode(b"caf\xe9"))
    write(root / "build/excluded")
    (root / "empty").mkdir()
    (root / "link").symlink_to("src/main.c")
    os.mkfifo(root / "pipe")
    with open(root / "sparse", "wb") as file:
        file.seek(CHUNK)
        file.write(b"end")
    for path in root, *root.rglob("*"):
        os.utime(path, ns=(TIME_NS, TIME_NS), follow_symlinks=False)


def make(host):
    txn, ids = Txn(host), {}

    def run(name, script, *flags):
        done, report = host.report("sh", "-c", script, flags=flags)
        assert done.returncode == 0, done.stderr
        ids[name] = report["id"]

    plant(host.workspace)
    ids["accepted"] = txn.begin("--exclude", "build", "--label", "a finished one")
    run("bound", "rm twin.c long && echo second >src/main.c && echo new >added")
    txn("accept", ids["accepted"])

    for path in host.workspace.iterdir():
        remove(path)
    run("tracked", "echo saved >notes", "--changes")
    run("backup", "echo lost >notes", "--backup")
    ids["open"] = txn.begin()
    return ids


def identities():
    """This machine's names, as an Owner has them: a field's tag, a length, and the text."""
    files = {"\x1a": "/proc/sys/kernel/random/boot_id", "\x3a": "/etc/machine-id"}
    names = {
        tag: Path(file).read_text().strip() for tag, file in files.items() if os.path.exists(file)
    }
    for tag, name in {**names, "\x32": socket.gethostname()}.items():
        head = tag + chr(len(name))
        yield head + name, head + "0" * len(name)


def main(target):
    root = Path(tempfile.mkdtemp(prefix="corral-test-", dir="/tmp"))
    os.umask(0o022)
    host = Host(root)
    ids = make(host)
    store = Txn(host).store
    for transient in "caches", "scans", "lock":
        remove(store / transient)
    copy(store, target / "store", {str(root): ROOT, **dict(identities())})
    write(target / "ids.json", json.dumps(ids, indent=2) + "\n")
    remove(root)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
