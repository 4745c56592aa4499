"""Modifiers and partly allowed trees: what the broker refuses, keeps and records."""

import configparser
import json
import os
from datetime import datetime
from urllib.parse import unquote

import pytest
from harness import only_root, write

ATTEMPTS = r"""
import ctypes, errno, json, sys
from os import *
libc, results = ctypes.CDLL(None, use_errno=True), {}
def exchange(a, b):
    if libc.renameat2(-100, a.encode(), -100, b.encode(), 2) < 0:
        raise OSError(ctypes.get_errno(), "")
def again(fd, flags):
    return open(f"/proc/self/fd/{fd}", flags)
def behind(fd, flags):
    return open(f"/proc/thread-self/fd/{fd}", flags)  # A name that is left to the kernel.
for source in sys.argv[1:]:
    try:
        exec(source)
        results[source] = "ok"
    except OSError as error:
        results[source] = errno.errorcode[error.errno]
print(json.dumps(results))
"""


@pytest.fixture
def tree(host):
    top = host.workspace / "tree"
    write(top / "old", "old", 0o644)
    write(top / "full" / "inner", "inner")
    (top / "empty").mkdir(0o750)
    return top


def allow(path, *modifiers, **more):
    return {"path": str(path), "action": "allow", "modifiers": modifiers, **more}


def expect(host, rules, expected):
    """Runs each statement in the tree, in order, checks how it ends, and returns the records."""
    flags = [*host.policy({"files": rules}), "--cwd", "tree"]
    done, report = host.report("python3", "-ISc", ATTEMPTS, *expected, flags=flags)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == expected
    return report.get("decisions", [])


def trash(host):
    """Each entry's original path and its file, read as a file manager would."""
    top, entries = host.home / ".local/share/Trash", []
    for info in sorted(top.glob("info/*.trashinfo")):
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_string(info.read_text(encoding="ascii"))
        datetime.strptime(parser["Trash Info"]["DeletionDate"], "%Y-%m-%dT%H:%M:%S")
        entries.append((unquote(parser["Trash Info"]["Path"]), top / "files" / info.stem))
    assert {file for _, file in entries} == set(top.glob("files/*"))
    return entries


def test_create_only_admits_new_names_and_keeps_all_that_exists(host, tree):
    before = (tree / "old").stat()
    expected = {
        "write(open('new', O_WRONLY | O_CREAT | O_TRUNC), b'new')": "ok",
        "mkdir('folder'); symlink('old', 'link')": "ok",
        "assert read(open('old', O_RDONLY | O_CREAT), 9) == b'old'": "ok",
        "assert access('.', W_OK) and not access('old', W_OK)": "ok",
        "close(open('../loose', O_CREAT)); rename('../loose', 'moved')": "ok",
        "open('old', O_WRONLY)": "EEXIST",
        "open('old', O_RDONLY | O_TRUNC)": "EEXIST",
        "open('link', O_RDWR | O_CREAT | O_APPEND)": "EEXIST",
        "open('new', O_WRONLY | O_CREAT)": "EEXIST",
        "open('absent', O_WRONLY)": "ENOENT",
        "again(open('old', O_RDONLY), O_WRONLY)": "EEXIST",
        "behind(open('old', O_RDONLY), O_WRONLY)": "EROFS",
        "close(open('../other', O_CREAT)); rename('../other', 'old')": "EEXIST",
        "exchange('../other', 'old')": "EACCES",
        "rename('old', 'renamed')": "EACCES",
        "link('old', '../alias')": "EXDEV",
        "unlink('old')": "EACCES",
        "rmdir('empty')": "EACCES",
        "truncate('old', 0)": "EACCES",
        "chmod('old', 0o600)": "EACCES",
        "fchmod(open('old', O_RDONLY), 0o600)": "EACCES",
        "utime('old')": "EACCES",
        "setxattr('old', 'user.k', b'v')": "EACCES",
    }
    expect(host, [allow(tree, "create_only")], expected)
    assert (tree / "old").stat().st_ctime_ns == before.st_ctime_ns
    assert [(tree / name).read_text() for name in ("old", "new")] == ["old", "new"]


def test_recycle_leaves_entries_that_a_file_manager_can_restore(host, tree):
    odd = write(tree / "a b%\né", "odd")
    (tree / "link").symlink_to("full")
    os.utime(tree / "empty", (5, 5))
    statements = [
        f"unlink({odd.name!r}); unlink('link'); rmdir('empty'); unlink('old')",
        "write(open('old', O_WRONLY | O_CREAT), b'second'); unlink('old')",
    ]
    records = expect(host, [allow(tree, "recycle")], dict.fromkeys(statements, "ok"))

    assert os.listdir(tree) == ["full"]
    assert [r["effect"] for r in records if r["op"] == "delete"] == ["recycled"] * 5
    entries = trash(host)
    assert {f.read_text() for path, f in entries if path == str(tree / "old")} == {"old", "second"}
    for path, file in entries:
        file.rename(path)
    assert (odd.read_text(), os.readlink(tree / "link")) == ("odd", "full")
    folder = (tree / "empty").stat()
    assert (folder.st_mode, folder.st_mtime) == (0o40750, 5)


def test_recycle_fails_wherever_unlink_or_rmdir_would(host, tree):
    expected = {
        "unlink('absent')": "ENOENT",
        "unlink('empty')": "EISDIR",
        "unlink('old/')": "ENOTDIR",
        "rmdir('old')": "ENOTDIR",
        "rmdir('full')": "ENOTEMPTY",
        "rmdir('empty/.')": "EINVAL",
        "rmdir('../tree')": "EBUSY",
        "chmod('full', 0o500); unlink('full/inner')": "EACCES",
        "chmod('full', 0o700); unlink('full/inner')": "ok",
        "rename('old', '../old')": "EXDEV",
        "rename('old', 'full/old')": "ok",
    }
    expect(host, [allow(tree, "recycle")], expected)
    assert [path for path, _ in trash(host)] == [str(tree / "full/inner")]


USES = {
    "write": ["open('old', O_WRONLY)", "mkdir('new')", "chmod('old', 0o600)"],
    "delete": ["unlink('full/inner')", "rmdir('empty')"],
    "rename": ["rename('old', 'moved')"],
}


@pytest.mark.parametrize("denied", [None, "delete", "rename"])
def test_denying_one_operation_leaves_the_others(host, tree, denied):
    rules = [allow(tree), {"path": str(tree), "action": "deny", "ops": [denied]}]
    expected = {use: "EACCES" if op == denied else "ok" for op in USES for use in USES[op]}
    expect(host, rules if denied else rules[:1], expected)


def test_the_right_to_delete_is_not_the_right_to_write(host, tree):
    rules = [allow(tree, ops=["delete"]), {"path": str(tree), "action": "deny", "ops": ["write"]}]
    expected = {use: "ok" if op == "delete" else "EACCES" for op in USES for use in USES[op]}
    expect(host, rules, expected)


def test_a_descriptor_delegated_for_reading_cannot_be_made_to_write(host, tree):
    file = write(host.outside / "note.txt", "note", 0o644)
    write(host.outside / "other", "other")
    before = file.stat()
    approver = write(host.root / "approver", """#!/bin/sh\ngrep -q '"op": *"read"'\n""", 0o755)
    expected = {
        f"fd = open('{file}', O_RDONLY); assert read(fd, 9) == b'note'": "ok",
        "again(fd, O_RDONLY)": "ok",
        "write(fd, b'x')": "EBADF",
        "ftruncate(fd, 0)": "EINVAL",
        "again(fd, O_WRONLY)": "EACCES",
        "again(fd, O_RDONLY | O_TRUNC)": "EACCES",
        "behind(fd, O_WRONLY)": "EROFS",
        "fchmod(fd, 0o666)": "EACCES",
        "chmod(f'/proc/thread-self/fd/{fd}', 0o666)": "EROFS",
        "utime(fd)": "EACCES",
        "setxattr(fd, 'user.k', b'v')": "EACCES",
        "link(f'/proc/self/fd/{fd}', 'alias', src_dir_fd=fd)": "EACCES",
        "open('../other', O_RDONLY, dir_fd=fd)": "ENOTDIR",
    }
    flags = ["--ask", host.outside, "--approver", approver]
    done = host.run("python3", "-ISc", ATTEMPTS, *expected, flags=flags)
    assert json.loads(done.stdout) == expected
    assert file.stat().st_ctime_ns == before.st_ctime_ns


def test_records_say_what_an_open_did(host, tree):
    expected = {
        "open('old', O_WRONLY | O_CREAT)": "ok",
        "open('new', O_WRONLY | O_CREAT | O_TRUNC)": "ok",
        "open('old', O_WRONLY | O_CREAT | O_TRUNC)": "ok",
        "open('old', O_WRONLY | O_CREAT | O_EXCL)": "EEXIST",
    }
    records = expect(host, [allow(tree, "recycle")], expected)
    assert [(r["target"], r["action"], r.get("effect") or r["errnum"]) for r in records] == [
        (str(tree / "old"), "allow", "opened_existing"),
        (str(tree / "new"), "allow", "created"),
        (str(tree / "old"), "allow", "overwritten"),
        (str(tree / "old"), "allow", 17),
    ]


def test_dots_do_not_tell_which_hidden_folders_exist(host, tree):
    (host.outside / "secret").mkdir()
    write(host.outside / "served" / "deep" / "file.txt", "text")
    rules = [{"path": f"{host.outside}/served/**", "action": "allow"}]

    def through(folder):
        return f"open('{host.outside}/{folder}/../served/deep/file.txt', O_RDONLY)"

    expected = {through("served"): "ok", through("secret"): "ENOENT", through("absent"): "ENOENT"}
    expect(host, rules, expected)


@only_root
def test_a_strangers_link_in_a_shared_folder_is_not_followed_for_a_write(host, tree):
    (tree / "empty").chmod(0o1777)
    for name in ("mine", "theirs"):
        (tree / "empty" / name).symlink_to("../old")
    os.lchown(tree / "empty/theirs", 4321, 4321)

    done = host.run(
        "sh", "-c", "echo mine >tree/empty/mine; echo theirs >tree/empty/theirs",
        flags=host.policy({"files": [allow(tree, "recycle")]}),
    )  # fmt: skip
    assert done.returncode != 0
    assert (tree / "old").read_text() == "mine\n"


def test_a_link_on_the_way_to_a_rule_stays(host, tree):
    for name in ["../.claude", "full/way", "other"]:
        (tree / name).symlink_to(tree / "empty")
    rules = [
        allow(host.workspace, "recycle"),
        allow(tree / "empty", ops=["read"]),
        {"path": str(tree / "full/way/secret"), "action": "deny"},
    ]
    expected = {
        "unlink('../.claude')": "EBUSY",
        "rename('old', '../.claude')": "EBUSY",
        "rename('full', 'moved')": "EBUSY",
        "unlink('other')": "ok",
    }
    expect(host, rules, expected)


def test_no_link_is_made_on_the_way_to_a_missing_rule(host, tree):
    rules = [allow(tree, "recycle"), {"path": str(tree / "way/inner"), "action": "deny"}]
    expected = {
        "symlink('full', 'other')": "ok",
        "symlink('full', 'way')": "EBUSY",
        "link('other', 'way', follow_symlinks=False)": "EBUSY",
        "mkdir('way')": "ok",
        "symlink('full', 'way')  # again": "EEXIST",
    }
    expect(host, rules, expected)


def test_a_link_does_not_shed_a_modifier_of_the_rule_for_deleting(host, tree):
    expected = {"link('old', '../alias')": "EXDEV", "link('old', 'alias')": "ok"}
    expect(host, [allow(tree, "create_only", ops=["delete"])], expected)


def test_explain_names_what_create_only_refused_and_not_what_would_fail_anyway(host, tree):
    steps = [
        "open('full/inner', O_WRONLY | O_CREAT | O_EXCL)",
        "open('old', O_WRONLY | O_CREAT)",
        "unlink('old')",
        "close(open('../loose', O_CREAT)); rename('../loose', 'old')",
    ]
    flags = [*host.policy({"files": [allow(tree, "create_only")]}), "--cwd", "tree", "--explain"]
    done = host.run("python3", "-ISc", ATTEMPTS, *steps, flags=flags)
    assert [line for line in done.stderr.splitlines() if str(host.workspace) in line] == [
        f"corral: denied: {what}; create_only keeps what exists"
        for what in [f"write {tree}/old", f"delete {tree}/old", f"rename {host.workspace}/loose"]
    ]
