"""`corral txn`, as the tests of the store drive it."""

import json
import os
import struct
import tempfile
import time

from harness import program

# A sync waits for other tests' writes too, and only a power cut could tell that it is missing.
NO_SYNCS = [program("fault"), "fsync=0", "fdatasync=0", "syncfs=0", "--"]
ENCODINGS = ["plain", "zstd", "chunks"]


class Txn:
    def __init__(self, host):
        self.host = host
        self.workspace = host.workspace
        self.store = host.home / ".local/state/corral/store"

    def attempt(self, *arguments, under=NO_SYNCS):
        """From outside the workspace, which may be closed to us."""
        where = ["-w", self.workspace] if arguments[0] in ("begin", "recover", "list") else []
        options = {"under": under, "cwd": self.host.root, "errors": "replace"}
        return self.host.corral("txn", *arguments, *where, **options)

    def __call__(self, *arguments, **options):
        done = self.attempt(*arguments, "--json", **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def begin(self, *flags):
        return self("begin", *flags)["id"]

    def refusal(self, *arguments):
        done = self.attempt(*arguments)
        assert done.returncode == 125, done.stderr
        return done.stderr

    def changes(self, id):
        return {change["path"]: change["kind"] for change in self("diff", id)["changes"]}

    def states(self):
        return {one["id"]: one["state"] for one in self("list", under=())["transactions"]}

    def objects(self):
        """Each stored object as (digest, pack, offset, size, encoding), by docs/store.md."""
        for pack in sorted((self.store / "packs").iterdir()):
            data = pack.read_bytes()
            count = int.from_bytes(data[-8:], "little")
            for slot in struct.iter_unpack("<32sQII", data[-16 - 48 * count : -16]):
                yield slot[0].hex(), pack, slot[1], slot[2], ENCODINGS[slot[3]]


def in_memory():
    """Where to remove thousands of folders, since on a disk each may take milliseconds.

    Before Linux 6.6 a file in memory cannot have a user's attributes.
    """
    try:
        with tempfile.TemporaryFile(dir="/dev/shm") as file:
            os.setxattr(file.fileno(), "user.probe", b"")
    except OSError:
        return "/tmp"
    return "/dev/shm"


def settle():
    """The stat cache vouches only for a file whose last change is a few clock ticks old."""
    time.sleep(0.03)
