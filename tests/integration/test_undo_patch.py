"""`corral txn diff --patch`: git turns the tree before into the tree after."""

import base64
import json
import os
import random
import shutil
import stat

import pytest
from harness import write

NAMES = [
    *[b"a", b"b.c", b"-x", b"two words", b" edges ", b'quo"te', b"back\\slash", b"new\nline"],
    *[b"tab\t", b"\xff\xfe", "é".encode(), b"\x1b[m", b".gitignore", b"100%s"],
]
LINES = [b"\n", b"}\n", b"crlf\r\n", b"-- a\n", b"++ b\n", b"@@ -1 +1 @@\n", b"\\ No\n", b"\xe9\n"]
FILE_MAX = 16 << 20


def files(root):
    """All that a patch can express."""
    found = {}
    for folder, folders, names in os.walk(bytes(root)):
        for path in [os.path.join(folder, name) for name in folders + names]:
            mode, name = os.lstat(path).st_mode, os.path.relpath(path, bytes(root))
            if stat.S_ISLNK(mode):
                found[name] = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    found[name] = (file.read(), bool(mode & stat.S_IXUSR))
    return found


class Edit:
    """A transaction, with a copy of the tree that it found."""

    def __init__(self, host):
        self.host = host
        self.copy = host.outside / "copy"
        assert host.native("cp", "-a", host.workspace, self.copy).returncode == 0
        self.id = host.corral("txn", "begin", check=True).stdout.strip()

    def diff(self, *flags):
        return self.host.corral("txn", "diff", self.id, *flags, text=False, check=True).stdout

    def apply(self, patch, *flags):
        return self.host.native("git", "apply", *flags, input=patch, text=False, cwd=self.copy)

    def check(self):
        patch = self.diff("--patch")
        done = self.apply(patch)
        assert done.returncode == 0, done.stderr
        assert files(self.copy) == files(self.host.workspace)
        return patch


def random_lines(dice, most):
    return [
        dice.choice([*LINES, b"%d\n" % dice.randrange(50)]) for _ in range(dice.randint(0, most))
    ]


def create(dice, path, depth):
    kind = dice.choice(["text"] * 5 + ["empty", "binary", "sparse", "link"] + ["folder"] * depth)
    if kind == "link":
        return path.symlink_to(os.fsdecode(dice.choice(NAMES)) + "-target")
    if kind == "folder":
        path.mkdir()
        for name in dice.sample(NAMES, dice.randint(1, 6)):
            create(dice, path / os.fsdecode(name), depth - 1)
        return None
    with path.open("wb") as file:
        if kind == "text":
            file.write(b"".join(random_lines(dice, 80)) + dice.choice([b"", b"no newline"]))
        elif kind == "binary":
            file.write(b"\0" + dice.randbytes(dice.randrange(300)))
        elif kind == "sparse":
            for _ in range(3):
                file.seek(dice.randrange(100_000))
                file.write(dice.randbytes(20))
            file.truncate(dice.randrange(150_000))
    return path.chmod(dice.choice([0o644, 0o644, 0o600, 0o755]))


def change_lines(dice, path):
    lines = path.read_bytes().splitlines(keepends=True)
    for _ in range(dice.randint(1, 5)):
        at = dice.randint(0, len(lines))
        lines[at : at + dice.randrange(4)] = random_lines(dice, 3)
    path.write_bytes(b"".join(lines)[: dice.choice([None, None, -1])])


def damage(dice, folder):
    for name in NAMES:
        path, roll = folder / os.fsdecode(name), dice.random()
        if not os.path.lexists(path):
            if roll < 0.2:
                create(dice, path, 1)
        elif roll < 0.25:
            (shutil.rmtree if path.is_dir() else os.unlink)(path)
            if roll < 0.15:
                create(dice, path, 2)
        elif path.is_dir():
            damage(dice, path)
        elif not path.is_symlink():
            if roll < 0.85:
                change_lines(dice, path)
            if roll > 0.7:
                path.chmod(path.stat().st_mode ^ stat.S_IXUSR)


@pytest.mark.parametrize("seed", range(8))
def test_random_edits_give_a_patch_that_makes_the_same_tree(host, seed):
    dice = random.Random(seed)
    for name in NAMES:
        create(dice, host.workspace / os.fsdecode(name), 3)
    before, edit = files(host.workspace), Edit(host)
    damage(dice, host.workspace)
    assert files(host.workspace) != before
    edit.check()


def test_hunks_have_three_lines_of_context_and_join_when_they_touch(host):
    lines = [f"{number}\n" for number in range(1, 31)]
    path = write(host.workspace / "f", "".join(lines))
    edit = Edit(host)
    lines[4], lines[11], lines[19], lines[29] = "five\n", "", "20\nmore\n", "30"
    path.write_text("".join(lines))

    ours = edit.diff("--patch")
    theirs = host.native("diff", "-u", edit.copy / "f", path, text=False).stdout
    assert ours.count(b"@@ -") == 3
    assert ours[ours.index(b"@@") :] == theirs[theirs.index(b"@@") :]


def test_a_patch_can_be_reversed(host):
    (host.workspace / "binary").write_bytes(b"\0old")
    (host.workspace / "link").symlink_to("old")
    write(host.workspace / "text", "old\n")
    before, edit = files(host.workspace), Edit(host)
    host.native("sh", "-c", r"printf '\0new' > binary; ln -sf new link; rm text; : > empty")
    assert edit.apply(edit.check(), "--reverse").returncode == 0
    assert files(edit.copy) == before


def test_texts_that_are_costly_to_compare_still_give_a_patch(host):
    dice = random.Random(0)
    shuffled, blank = host.workspace / "shuffled", host.workspace / "blank"
    shuffled.write_bytes(b"".join(b"%d\n" % dice.randrange(99) for _ in range(30_000)))
    edit = Edit(host)
    shuffled.write_bytes(b"".join(b"%d\n" % dice.randrange(99) for _ in range(30_000)))
    blank.write_bytes(b"\n" * (2 << 20))
    assert edit.check().count(b"GIT binary patch") == 1


def test_a_patch_of_many_pages_comes_whole(host):
    edit = Edit(host)
    for name in "abc":
        write(host.workspace / name, f"{name * 99}\n" * 22_000)
    patch = edit.check()
    answer = json.loads(edit.diff("--patch", "--json"))
    assert [change["path"] for change in answer["changes"]] == ["a", "b", "c"]
    assert (answer["omitted"], answer["patch"].encode()) == (0, patch)


def test_a_patch_that_is_not_utf8_is_base64_in_json(host):
    edit = Edit(host)
    (host.workspace / "latin").write_bytes(b"caf\xe9\n")
    answer = json.loads(edit.diff("--patch", "--json"))
    assert "patch" not in answer
    assert base64.b64decode(answer["patch_base64"]) == edit.check()


@pytest.mark.parametrize("excess", ["file", "part", None])
def test_git_refuses_by_name_a_file_over_a_limit(host, excess):
    edit = Edit(host)
    with (host.workspace / "large").open("wb") as file:
        file.write(random.Random(0).randbytes(4 << 20 if excess == "part" else 1))
        file.truncate(FILE_MAX + (excess == "file"))
    if excess:
        patch = edit.diff("--patch")
        assert patch.endswith(b"Binary files /dev/null and b/large differ\n")
        done = edit.apply(patch)
        assert done.returncode == 1
        assert b"large" in done.stderr
    else:
        edit.check()


def test_what_git_cannot_apply_is_only_in_the_summary(host):
    write(host.workspace / "private", "same\n", 0o644)
    edit = Edit(host)
    for name in [".git/config", "sub/.git", "x.git/.github"]:
        write(host.workspace / name, "text\n")
    os.mkfifo(host.workspace / "pipe")
    (host.workspace / "private").chmod(0o600)

    patch = edit.diff("--patch")
    assert patch.count(b"diff --git") == 1
    assert edit.apply(patch).returncode == 0
    assert (edit.copy / "x.git/.github").exists()
    assert {b".git/config", b"sub/.git", b"pipe", b"private"} <= set(edit.diff().split())
