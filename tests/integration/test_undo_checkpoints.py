"""What a checkpoint covers, what it refuses, and what happens when the store is damaged."""

import contextlib
import hashlib
import os
import resource
import socket
import stat
from pathlib import Path
from random import Random

import pytest
from harness import only_root, write
from trees import CHUNK, access_list, fingerprint, remove
from txn import NO_SYNCS, Txn, in_memory, settle
from wire import until

DEPTH_MAX = 4096


@pytest.fixture
def txn(host):
    return Txn(host)


def round_trip(txn, damage):
    """Rolls the damage back, and brings it back again. Returns what `diff` made of it."""
    before = fingerprint(txn.workspace)
    id = txn.begin()
    assert fingerprint(txn.workspace) == before
    damage()
    after = fingerprint(txn.workspace)
    assert after != before
    changes = txn.changes(id)

    for step, tree in [("rollback", before), ("undo-restore", after), ("restore", before)]:
        txn(step, id)
        assert fingerprint(txn.workspace) == tree, step
    return changes


def wipe(folder):
    return lambda: [remove(path) for path in folder.iterdir()]


def stored_bytes(txn):
    return sum(pack.stat().st_size for pack in (txn.store / "packs").iterdir())


def test_ignored_files_and_nested_repositories_are_covered_without_git(host, txn):
    ran = host.outside / "ran"
    spy = write(host.outside / "git", f"#!/bin/sh\ntouch {ran}\n", 0o755)
    for repository in host.workspace, host.workspace / "vendor/library":
        assert host.native("git", "init", "-q", "--template=", repository).returncode == 0
        write(repository / ".git/config", f"[core]\nfsmonitor = {spy}\n")
        write(repository / ".gitignore", "build\n.env\n")
        write(repository / "build/main.o", "object")
        write(repository / ".env", "KEY=1")
    path = host.env["PATH"]
    host.env["PATH"] = f"{host.outside}:{path}"
    control = fingerprint(host.workspace)

    changes = round_trip(txn, wipe(host.workspace))
    assert {os.fsencode(path) for path in changes} == set(control) - {b"."}
    assert not ran.exists()
    host.native("git", "status")
    assert ran.exists()


def test_empty_folders_and_files_come_and_go(host, txn):
    (host.workspace / "a/b/c").mkdir(parents=True)
    write(host.workspace / "empty")

    def damage():
        wipe(host.workspace)()
        (host.workspace / "new").mkdir()

    gone = dict.fromkeys(["a", "a/b", "a/b/c", "empty"], "deleted")
    assert round_trip(txn, damage) == {**gone, "new": "added"}


def test_an_empty_workspace_comes_back_empty(host, txn):
    assert round_trip(txn, lambda: write(host.workspace / "new")) == {"new": "added"}


def test_links_are_never_followed(host, txn):
    secret = write(host.outside / "folder/file", "secret", 0o600)
    write(host.workspace / "folder/file", "ours")
    write(host.workspace / "file", "ours", 0o666)
    links = {"to-file": secret, "to-folder": secret.parent, "dangling": "nowhere", "loop": "loop"}
    for name, target in links.items():
        (host.workspace / name).symlink_to(target)
    outside = fingerprint(host.outside)

    def damage():
        wipe(host.workspace)()
        (host.workspace / "folder").symlink_to(secret.parent)
        (host.workspace / "file").symlink_to(secret)
        write(host.workspace / "to-folder/file", "theirs")

    round_trip(txn, damage)
    assert fingerprint(host.outside) == outside
    digests = {digest for digest, *_ in txn.objects()}
    assert hashlib.sha256(b"ours").hexdigest() in digests
    assert hashlib.sha256(b"secret").hexdigest() not in digests


@pytest.mark.parametrize(
    "script",
    [
        "rm a",
        "rm a b sub/c",
        "echo more >>b",
        "chmod 600 a",
        "cp -p b copy && mv copy b",
        "ln -f a alone",
        "ln alone sub/new",
        "mv sub moved",
    ],
)
def test_hard_links_are_joined_and_parted_as_they_were(host, txn, script):
    host.native("sh", "-c", "echo x >a; cp -p a alone; ln a b; mkdir sub; ln a sub/c", check=True)
    round_trip(txn, lambda: host.native("sh", "-c", script, check=True))
    assert (host.workspace / "a").stat().st_nlink == 3


def test_rollback_does_not_write_through_a_hard_link_to_the_outside(host, txn):
    theirs = write(host.outside / "file", "same", 0o600)
    ours = write(host.workspace / "file", "same", 0o666)
    outside = fingerprint(host.outside)

    round_trip(txn, lambda: [ours.unlink(), os.link(theirs, ours)])
    assert fingerprint(host.outside) == outside


@pytest.mark.parametrize("mode", [0o000, 0o111, 0o200, 0o444, 0o555, 0o1777, 0o6755], ids=oct)
@pytest.mark.parametrize("when", ["before", "during"])
def test_any_mode_is_covered(host, txn, mode, when):
    file = write(host.workspace / "outer/inner/file", "first")
    os.link(file, host.workspace / "link")
    os.setxattr(file, "user.note", b"kept")
    paths = [file, file.parent, file.parent.parent, host.workspace]

    def chmod(mode, order=1):
        for path in paths[::order]:
            path.chmod(mode)

    def damage():
        chmod(0o700, -1)
        write(file, "second")
        write(file.parent / "new")
        chmod(mode if when == "during" else 0o700)

    chmod(mode if when == "before" else 0o700)
    assert round_trip(txn, damage)["outer/inner/file"] == "modified"


@only_root
def test_root_gets_owners_and_devices_back(host, txn):
    file = write(host.workspace / "theirs/file", "text")
    for path in file, file.parent:
        os.chown(path, 1000, 1001)
    file.chmod(0o6755)
    # The one number that needs no capability, and that no driver answers to.
    os.mknod(host.workspace / "device", stat.S_IFCHR | 0o600, os.makedev(0, 0))
    round_trip(txn, wipe(host.workspace))


def test_times_come_back_but_are_not_changes(host, txn):
    paths = [write(host.workspace / "folder/file"), host.workspace / "link"]
    paths[1].symlink_to("folder")
    paths += [paths[0].parent, host.workspace]

    def touch(time):
        for path in paths:
            os.utime(path, ns=(time, time), follow_symlinks=False)

    touch(-123456789012345678)
    assert round_trip(txn, lambda: touch(1700000000987654321)) == {}


def test_attributes_and_access_lists_come_back(host, txn):
    file, plain = write(host.workspace / "folder/file"), write(host.workspace / "folder/plain")
    for path in file, file.parent:
        os.setxattr(path, "user.changed", b"\0\xff")
        os.setxattr(path, "user.removed", b"")
    os.setxattr(file, "system.posix_acl_access", access_list(os.geteuid(), 4))
    os.setxattr(file.parent, "system.posix_acl_default", access_list(os.geteuid(), 6))

    def damage():
        plain.unlink()  # It must not inherit the folder's list when it is made again.
        for path in file, file.parent:
            os.setxattr(path, "user.changed", b"other")
            os.setxattr(path, "user.added", b"new")
            os.removexattr(path, "user.removed")

    expected = {"folder": "modified", "folder/file": "modified", "folder/plain": "deleted"}
    assert round_trip(txn, damage) == expected


def test_a_sparse_file_stays_sparse_and_its_holes_cost_nothing(host, txn):
    size = 1 << 40
    for name, offsets in {"hole": [], "ends": [0, size - 4], "middle": [1 << 20, 1 << 35]}.items():
        with open(host.workspace / name, "wb") as file:
            file.truncate(size)
            for offset in offsets:
                os.pwrite(file.fileno(), b"data", offset)

    round_trip(txn, wipe(host.workspace))
    assert all(path.stat().st_blocks < 1000 for path in host.workspace.iterdir())
    assert stored_bytes(txn) < CHUNK


def test_names_need_not_be_utf8(host, txn):
    for name in b"\xff\xfe/caf\xe9", b"new\nline", b"n" * 255:
        write(host.workspace / os.fsdecode(name), "text")
    os.symlink(b"\x80\x81", bytes(host.workspace) + b"/\x82")
    assert len(round_trip(txn, wipe(host.workspace))) == 5


def test_files_of_several_chunks_share_those_that_are_alike(host, txn):
    data = Random(0).randbytes(3 * CHUNK + 1)
    sizes = [CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK, len(data)]
    for size in sizes:
        (host.workspace / str(size)).write_bytes(data[:size])

    def damage():
        wipe(host.workspace)()
        (host.workspace / "longer").write_bytes(data + b"more")

    round_trip(txn, damage)
    digests = {digest for digest, *_ in txn.objects()}
    assert all(hashlib.sha256(data[:size]).hexdigest() in digests for size in sizes)
    assert stored_bytes(txn) < 4.1 * CHUNK


def test_a_wide_folder_is_covered(host, txn):
    for number in range(500):
        write(host.workspace / f"{number:03}", str(number))
    settle()

    def damage():
        for name in "000", "031", "032", "499":
            (host.workspace / name).unlink()
        write(host.workspace / "250", "edited")

    assert len(round_trip(txn, damage)) == 5


def test_pipes_and_sockets_are_not_opened(host, txn):
    os.mkfifo(host.workspace / "pipe")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(host.workspace / "socket"))
    assert round_trip(txn, wipe(host.workspace)) == {"pipe": "deleted", "socket": "deleted"}


@contextlib.contextmanager
def descend(root, depth, make=False):
    """A short name for a folder that is further down than a path can reach."""
    fd = os.open(root, os.O_PATH)
    for _ in range(depth):
        if make:
            os.mkdir("d", dir_fd=fd)
        fd, above = os.open("d", os.O_PATH, dir_fd=fd), fd
        os.close(above)
    yield Path(f"/proc/self/fd/{fd}")
    os.close(fd)


@pytest.mark.skipif(
    resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 2 * DEPTH_MAX, reason="too few descriptors"
)
@pytest.mark.parametrize("scratch", [in_memory()], ids=["memory"])
def test_a_very_deep_tree_is_covered_up_to_the_limit(host, txn):
    with descend(host.workspace, DEPTH_MAX - 1, make=True) as bottom:
        (bottom / "file").write_text("deep")
        (bottom / "d").mkdir()
        assert f"more than {DEPTH_MAX} folders deep" in txn.refusal("begin")
        (bottom / "d").rmdir()

    id = txn.begin()
    (host.workspace / "d").rename(host.workspace / "moved")
    txn("rollback", id)
    assert os.listdir(host.workspace) == ["d"]
    with descend(host.workspace, DEPTH_MAX - 1) as bottom:
        assert (bottom / "file").read_text() == "deep"


def bytes_read(txn, *arguments):
    """A shell takes over the counts of the children that it has waited for."""
    counted = ["sh", "-c", '"$@" >/dev/null && cat /proc/$$/io', "sh", *NO_SYNCS]
    return int(txn.attempt(*arguments, under=counted).stdout.split()[1])


def test_an_edit_of_the_same_size_and_time_is_seen(host, txn):
    file = host.workspace / "file"
    file.write_bytes(bytes(4 * CHUNK))
    settle()
    id = txn.begin()
    system = host.native("stat", "--file-system", "--format=%T", ".").stdout.strip()
    if system in ("ext2/ext3", "xfs", "btrfs", "overlayfs") and os.path.exists("/proc/self/io"):
        # The count includes the registry, which another test may be filling with sandboxes.
        until(lambda: bytes_read(txn, "diff", id) < CHUNK)

    before, status = fingerprint(host.workspace), file.stat()
    with open(file, "r+b") as opened:
        opened.write(b"x")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert txn.changes(id) == {"file": "modified"}
    txn("rollback", id)
    assert fingerprint(host.workspace) == before


def test_rollback_leaves_excluded_paths_alone(host, txn):
    kept = ["build/old", "web/node_modules/old", "web/node_modules/new", "new/node_modules/new"]
    for name in kept[0], kept[1], "cache.log", "web/build", "main.c":
        write(host.workspace / name, "first")
    id = txn.begin("--exclude", "build", "--exclude", "**/node_modules", "--exclude", "*.log")
    for name in *kept, "new/other", "web/build", "main.c":
        write(host.workspace / name, "excluded" if name in kept else "second")
    (host.workspace / "cache.log").unlink()

    assert set(txn.changes(id)) == {"new", "new/other", "web/build", "main.c"}
    txn("rollback", id)
    files = (path for path in host.workspace.rglob("*") if path.is_file())
    assert {str(path.relative_to(host.workspace)): path.read_text() for path in files} == {
        **dict.fromkeys(kept, "excluded"),
        **dict.fromkeys(["web/build", "main.c"], "first"),
    }
    assert hashlib.sha256(b"excluded").hexdigest() not in {digest for digest, *_ in txn.objects()}


def test_an_excluded_path_is_not_removed_to_make_way_for_a_file(host, txn):
    file = write(host.workspace / "name", "file")
    id = txn.begin("--exclude", "**/*.log")
    file.unlink()
    log = write(file / "run.log")
    after = fingerprint(host.workspace)

    assert "name/run.log" in txn.refusal("rollback", id)
    assert fingerprint(host.workspace) == after
    log.unlink()
    txn("rollback", id)
    assert file.read_text() == "file"


def test_an_exclusion_that_can_never_match_is_refused(txn):
    assert "cannot be an exclusion" in txn.refusal("begin", "--exclude", "../up")
    txn.begin("--exclude", "a/b")


@pytest.mark.parametrize("flag, enough", [("--max-size", 3000), ("--max-file-size", 2000)])
def test_a_size_limit_refuses_the_begin(host, txn, flag, enough):
    write(host.workspace / "small", "x" * 1000)
    write(host.workspace / "z/large", "x" * 2000)

    refusal = txn.refusal("begin", flag, enough - 1)
    assert flag in refusal and "z/large" in refusal and "--exclude" in refusal
    assert txn.states() == {} and not list(txn.objects())
    txn("accept", txn.begin(flag, enough - 1, "--exclude", "z"))

    # Also when the stat cache spares it the reading.
    settle()
    txn("accept", txn.begin(flag, enough))
    assert flag in txn.refusal("begin", flag, enough - 1)


def test_growing_past_a_size_limit_does_not_stop_a_rollback(host, txn):
    id = txn.begin("--max-size", "1000", "--max-file-size", "1000")
    write(host.workspace / "large", "x" * 2000)
    txn("rollback", id)
    assert not os.listdir(host.workspace)


def test_a_workspace_that_holds_the_store_is_refused(host, txn):
    host.env["XDG_STATE_HOME"] = str(host.workspace / "state")
    assert "Corral's own data" in txn.refusal("begin")
    txn.begin("--exclude", "state")


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def test_damage_to_any_object_is_reported_before_the_workspace_is_touched(host, txn):
    write(host.workspace / "folder/plain", "short")
    write(host.workspace / "folder/long", "a" * CHUNK + "b" * 100)
    (host.workspace / "link").symlink_to("folder")
    before = fingerprint(host.workspace)
    id = txn.begin()
    objects = list(txn.objects())
    assert {encoding for *_, encoding in objects} == {"plain", "zstd", "chunks"}
    wipe(host.workspace)()
    write(host.workspace / "new", "new")
    after = fingerprint(host.workspace)

    for _, pack, offset, size, _ in objects:
        flip(pack, offset + size - 1)
        assert "is missing or damaged" in txn.refusal("rollback", id)
        assert fingerprint(host.workspace) == after and txn.states() == {id: "open"}
        flip(pack, offset + size - 1)
    txn("rollback", id)
    assert fingerprint(host.workspace) == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda pack: pack.unlink(),
        lambda pack: pack.write_bytes(b""),
        lambda pack: pack.write_bytes(pack.read_bytes()[:-8]),
        lambda pack: pack.write_bytes(bytes(pack.stat().st_size)),
        lambda pack: flip(pack, -1),
        lambda pack: flip(pack, -16 - 48),
        lambda pack: flip(pack, -16 - 9),
        lambda pack: flip(pack, -16 - 5),
        lambda pack: flip(pack, -16 - 1),
    ],
    ids=["gone", "empty", "cut", "zeros", "count", "digest", "offset", "size", "encoding"],
)
def test_damage_to_a_pack_is_reported_before_the_workspace_is_touched(host, txn, damage):
    file = write(host.workspace / "file", "first")
    id = txn.begin()
    (pack,) = (txn.store / "packs").iterdir()
    good = pack.read_bytes()
    write(file, "second")
    after = fingerprint(host.workspace)

    damage(pack)
    assert "is missing or damaged" in txn.refusal("rollback", id)
    assert fingerprint(host.workspace) == after
    pack.write_bytes(good)
    txn("rollback", id)
    assert file.read_text() == "first"


def test_a_damaged_object_is_stored_again_from_a_good_file(host, txn):
    file = write(host.workspace / "file", "precious")
    id = txn.begin()
    digest = hashlib.sha256(b"precious").hexdigest()
    flip(*next((pack, offset) for name, pack, offset, *_ in txn.objects() if name == digest))

    file.rename(host.workspace / "moved")
    txn("rollback", id)
    assert file.read_text() == "precious"
