"""The `backup` modifier: what is saved, what fails when it cannot be, and what comes back."""

import fcntl
import json
import os
import stat
import subprocess
from errno import E2BIG, EACCES, EBUSY, EDQUOT, EFBIG, EINVAL, ENOENT, ENOSPC, errorcode

import pytest
import wire
from harness import only_root, write
from wire import failure, fault, rule, until, word

servers, peer = wire.servers, wire.peer

ODD = os.fsdecode(b"odd\xff\n")
ATTEMPTS = r"""
import ctypes, errno, json, sys
from os import *
def exchange(a, b):
    assert ctypes.CDLL(None).renameat2(-100, a.encode(), -100, b.encode(), 2) == 0
def put(name, flags=O_TRUNC):
    write(open(name, O_WRONLY | flags), b"changed")
def attempt(source):
    try:
        exec(source)
        return "ok"
    except OSError as error:
        return errno.errorcode[error.errno]
print(json.dumps({source: attempt(source) for source in sys.argv[1:]}))
"""


@pytest.fixture(autouse=True)
def files(host):
    for name in "abcdefgh":
        write(host.workspace / name, f"{name} as it was", 0o644)
    write(host.workspace / "dir/deep/inner", "inner", 0o755)
    (host.workspace / "dir/link").symlink_to("../a")
    (host.workspace / "empty").mkdir(0o750)


def snapshot(top):
    """Every name, with all that a restore is to bring back."""
    found = {}
    for path in top.rglob("*"):
        status = path.lstat()
        found[str(path.relative_to(top))] = entry = [status.st_mode, status.st_uid]
        if stat.S_ISREG(status.st_mode):
            xattrs = {name: os.getxattr(path, name) for name in os.listxattr(path)}
            entry += [path.read_bytes(), status.st_mtime_ns, xattrs]
        elif stat.S_ISLNK(status.st_mode):
            entry.append(os.readlink(path))
    return found


def attempt(host, expected, policy=None, **options):
    """Runs each statement in order, checks how it ends, and returns the report."""
    if not isinstance(expected, dict):
        expected = dict.fromkeys(expected, "ok")
    flags = host.policy(policy) if policy else ["--backup"]
    done, report = host.report("python3", "-ISc", ATTEMPTS, *expected, flags=flags, **options)
    assert json.loads(done.stdout or "null") == expected, done.stderr
    return {**report, "stderr": done.stderr}


def backup(host, *arguments, status=0, **options):
    done = host.corral("backup", *arguments, "--json", **options)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def commits(host, *arguments):
    return backup(host, "list", *arguments).get("commits", [])


def saved(host, commit):
    """Each name in a commit, and its type or None."""
    names = backup(host, "inspect", commit)["files"]
    return {name["path"]: name.get("before", {}).get("type") for name in names}


def statuses(restore):
    return {file["path"]: file["status"] for file in restore["files"]}


def store(host):
    return host.home / ".local/state/corral/store"


def whole(**terms):
    return {"backup": {"workspace": True, **terms}}


def test_every_kind_of_change_can_be_taken_back_and_so_can_the_restore(host):
    write(host.workspace / ODD, "odd")
    os.setxattr(host.workspace / "h", "user.note", b"kept")
    before = snapshot(host.workspace)
    changes = [
        "put('a'); put('a', O_APPEND)",
        "truncate('b', 1)",
        "unlink('c'); mkdir('c'); put('c/new', O_CREAT)",
        "put('draft', O_CREAT); rename('draft', 'd')",
        "exchange('e', 'empty')",
        "link('f', 'twin'); put('twin')",
        "chmod('g', 0o600); utime('g', (1, 1))",
        "removexattr('h', 'user.note')",
        "rename('dir', 'moved'); put('moved/deep/inner'); symlink('/etc', 'dir')",
        "mkfifo('pipe'); open('read', O_RDONLY | O_CREAT)",
        r"unlink(b'odd\xff\n')",
    ]
    report = attempt(host, changes)
    after = snapshot(host.workspace)
    assert report["stderr"] == ""

    (commit,) = commits(host)
    assert (commit["id"], commit["made_by"]) == (report["id"], "execution")
    restore = backup(host, "restore", commit["id"])
    assert snapshot(host.workspace) == before
    assert statuses(restore).items() >= {
        ("a", "restored"),
        ("twin", "removed"),
        ("draft", "unchanged"),
    }

    again = backup(host, "restore", commit["id"])
    assert set(statuses(again).values()) == {"unchanged"} and "saved_in" not in again
    backup(host, "restore", restore["saved_in"])
    assert snapshot(host.workspace) == after


def test_a_call_that_changes_nothing_saves_nothing(host):
    expected = {
        "read(open('a', O_RDONLY | O_CREAT), 9)": "ok",
        "mkdir('dir')": "EEXIST",
        "put('a', O_CREAT | O_EXCL)": "EEXIST",
        "put('missing')": "ENOENT",
        "put('missing/new', O_CREAT)": "ENOENT",
        "unlink('missing')": "ENOENT",
        "rename('missing', 'a')": "ENOENT",
    }
    attempt(host, expected)
    assert commits(host) == []


def test_a_rule_covers_its_own_tree_and_nothing_gets_across_its_edge_unsaved(host):
    os.link(host.workspace / "b", host.workspace / "b2")
    before = snapshot(host.workspace)
    files = [{"path": "${workspace}/dir", "action": "allow", "modifiers": ["backup"]}]
    expected = {
        "link('dir/deep/inner', 'out')": "EXDEV",
        "link('a', 'dir/in')": "EXDEV",
        "rename('dir/deep', 'out')": "EXDEV",
        "rename('b', 'dir/b')": "EXDEV",
        "rename('c', 'dir/c')": "ok",
        "assert system('mv dir/deep out') == 0": "ok",
    }
    commit = attempt(host, expected, {"files": files})["id"]
    assert saved(host, commit) == {
        "c": "file",
        "dir/c": None,
        "dir/deep": "folder",
        "dir/deep/inner": "file",
    }
    backup(host, "restore", commit)
    subprocess.run(["rm", "-r", host.workspace / "out"], check=True)
    assert snapshot(host.workspace) == before


def test_an_excluded_root_is_changed_unsaved_and_lends_no_way_in(host):
    (host.workspace / "planted").symlink_to("dir")
    roots = ["${workspace}/build", "${workspace}/later/cache", "${workspace}/planted"]
    expected = {
        "mkdir('build'); put('build/out', O_CREAT)": "ok",
        "link('a', 'build/a')": "EXDEV",
        "rename('a', 'build/a')": "EXDEV",
        "mkdir('dir/cache')": "ok",
        "rename('dir', 'later')": "EXDEV",
        "unlink('build/out'); rmdir('build')": "ok",
    }
    commit = attempt(host, expected, whole(exclude=roots))["id"]
    assert saved(host, commit) == {"dir/cache": None}


@pytest.mark.parametrize(
    ("limit", "errnum", "allowed"),
    [("max_file_bytes", EFBIG, 100), ("max_commit_bytes", EDQUOT, 111)],
)
def test_what_is_over_a_limit_cannot_be_changed_and_the_record_says_why(
    host, limit, errnum, allowed
):
    big = write(host.workspace / "big", "x" * 100)
    calls = ["put('big')", "truncate('big', 0)", "unlink('big')", "rename('a', 'big')"]
    expected = {"put('a')": "ok", **dict.fromkeys(calls, errorcode[errnum])}
    report = attempt(host, expected, whole(**{limit: allowed - 1}))
    assert big.read_text() == "x" * 100

    denial = report["denials"][0]
    assert (denial["target"], denial["decided_by"]) == (str(big), "modifier")
    assert denial["errnum"] == errnum and f"backup.{limit}" in denial["remedy"]
    assert f"corral: cannot back up {big}: " in report["stderr"]
    attempt(host, ["put('b')", "put('big')"], whole(**{limit: allowed}))


def test_the_stores_cap_stops_a_change_and_prune_keeps_all_of_a_large_file(host):
    with open(host.workspace / "large", "wb") as large:
        large.seek(1 << 20)
        large.write(os.urandom(3 << 19))
    before = snapshot(host.workspace)
    assert host.corral("txn", "prune", "--cap", "1M").returncode == 0
    assert "past its cap" in attempt(host, {"unlink('large')": "EDQUOT"})["stderr"]

    assert host.corral("txn", "prune", "--cap", "1G").returncode == 0
    commit = attempt(host, ["unlink('large')"])["id"]
    assert host.corral("txn", "prune").returncode == 0
    backup(host, "restore", commit)
    assert snapshot(host.workspace) == before


def test_a_glob_saves_only_its_matches(host):
    files = [{"path": "**/inner", "action": "allow", "modifiers": ["backup"]}]
    commit = attempt(host, ["put('a'); put('dir/deep/inner')"], {"files": files})["id"]
    assert saved(host, commit) == {"dir/deep/inner": "file"}


@pytest.mark.parametrize(("injected", "seen"), [(ENOSPC, "ENOSPC"), (ENOENT, "EIO")])
def test_no_change_goes_ahead_of_its_sync(host, injected, seen):
    attempt(host, ["put('h')"])
    before = snapshot(host.workspace)
    expected = dict.fromkeys(["put('a')", "unlink('b')", "mkdir('new')"], seen)
    report = attempt(host, expected, under=fault(f"fdatasync={errorcode[injected]}"))
    assert snapshot(host.workspace) == before
    assert "cannot write to the store" in report["denials"][0]["reason"]


def test_some_paths_can_be_restored_with_the_folders_that_they_need(host):
    (host.workspace / "dir").chmod(0o750)
    commit = attempt(host, ["put('a'); put('b'); assert system('rm -r dir') == 0"])["id"]

    restore = backup(
        host,
        "restore",
        commit,
        "../a",
        "../dir/deep/",
        "nothing",
        status=125,
        cwd=host.workspace / "empty",
    )
    assert statuses(restore) == {
        f"{host.workspace}/empty/nothing": "not_in_commit",
        **dict.fromkeys(["a", "dir", "dir/deep", "dir/deep/inner"], "restored"),
    }
    assert (host.workspace / "dir").stat().st_mode & 0o777 == 0o750
    assert (host.workspace / "b").read_text() == "changed"
    assert [each["id"] for each in commits(host, "b")] == [commit]
    assert commits(host, "c") == commits(host, "-w", host.outside) == []


def test_restore_makes_the_folders_that_have_gone_since(host):
    commit = attempt(host, ["put('dir/deep/inner')"])["id"]
    subprocess.run(["rm", "-r", host.workspace / "dir"], check=True)
    backup(host, "restore", commit)
    assert (host.workspace / "dir/deep/inner").read_text() == "inner"


def test_restore_follows_no_link_and_keeps_what_the_commit_does_not_know(host):
    commit = attempt(host, ["put('a'); put('dir/deep/inner'); mkdir('made')"])["id"]
    mine = write(host.workspace / "made/mine", "mine")
    victim = write(host.outside / "deep/inner", "outside")
    (host.workspace / "dir").rename(host.workspace / "away")
    (host.workspace / "dir").symlink_to(host.outside)
    (host.workspace / "a").unlink()
    (host.workspace / "a").symlink_to(victim)

    done = host.corral("backup", "restore", commit)
    assert (done.returncode, done.stdout.splitlines()[0]) == (125, "restored   a")
    assert "cannot restore dir/deep/inner: a folder on the way to it is now a link" in done.stderr
    assert "cannot restore made: the folder holds names" in done.stderr
    assert (victim.read_text(), mine.read_text()) == ("outside", "mine")
    assert (host.workspace / "a").read_text() == "a as it was"


def test_what_a_command_has_shut_can_still_be_saved_and_restored(host):
    before = snapshot(host.workspace)
    shut = ["put('dir/deep/inner'); chmod('dir/deep', 0); chmod('a', 0)"]
    first = attempt(host, [*shut, "mkdir('new'); put('new/file', O_CREAT); chmod('new', 0o555)"])
    second = attempt(host, ["unlink('a'); rename('dir', 'moved')"])

    backup(host, "restore", second["id"])
    assert (host.workspace / "dir/deep").stat().st_mode == stat.S_IFDIR
    backup(host, "restore", first["id"])
    assert snapshot(host.workspace) == before


@only_root
def test_root_saves_in_its_own_store_for_another_users_workspace(host):
    (host.workspace / "a").chmod(0o600)
    subprocess.run(["chown", "-hR", "61235:61235", host.workspace], check=True)
    before = snapshot(host.workspace)
    backup(host, "restore", attempt(host, ["put('a'); rename('dir', 'moved')"])["id"])
    assert snapshot(host.workspace) == before


def test_damage_is_reported_before_anything_is_restored(host):
    commit = attempt(host, ["put('a')", "put('b')"])["id"]
    after = snapshot(host.workspace)
    (pack,) = (each for each in store(host).glob("packs/*") if b"b as it was" in each.read_bytes())
    pack.write_bytes(pack.read_bytes().replace(b"b as it was", b"b as it is!"))

    done = host.corral("backup", "restore", commit)
    assert done.returncode == 125 and "is missing or damaged" in done.stderr
    assert snapshot(host.workspace) == after
    assert statuses(backup(host, "restore", commit, "a")) == {"a": "restored"}


def test_a_log_that_was_cut_short_is_read_and_one_that_is_damaged_is_not(host):
    commit = attempt(host, ["put('a')", "put('b')"])["id"]
    log = store(host) / "backups" / commit
    sound = log.read_bytes()
    second = sound.rindex(b"project/b")

    log.write_bytes(sound[:second])
    assert saved(host, commit) == {"a": "file"}
    log.write_bytes(sound[:second] + b"P" + sound[second + 1 :])
    (unreadable,) = backup(host, "list")["unreadable"]
    assert unreadable["kind"] == "damaged" and commit in unreadable["message"]
    assert "there is no backup" in host.corral("backup", "restore", "../settings").stderr


def test_many_saves_leave_few_packs(host):
    for number in range(200):
        write(host.workspace / "many" / str(number), str(number))
    before = snapshot(host.workspace)
    commit = attempt(host, ["assert system('rm -r many') == 0"])["id"]
    assert len(list(store(host).glob("packs/*"))) < 100
    backup(host, "restore", commit)
    assert snapshot(host.workspace) == before


def inspect(peer, commit):
    answer = peer.call(inspect_backup={"id": commit}).backup
    return answer.open, [file.path for file in answer.files]


def test_a_commit_is_open_while_its_execution_has_a_process_and_prune_spares_it(host, peer):
    session = peer.open_session(policy=whole())
    script = "mkfifo /tmp/go; echo x > a; (read go < /tmp/go; echo x > b) >/dev/null 2>&1 &"
    first = peer.sh(script, session=session)[0].id
    assert inspect(peer, first) == (True, ["a"])
    assert peer.call(prune={"all": True}).pruned.dropped == []

    second = peer.sh("echo y > a; echo > /tmp/go", session=session)[0].id
    until(lambda: inspect(peer, first) == (False, ["a", "b"]))
    until(lambda: inspect(peer, second) == (False, ["a"]))
    listed = peer.call(list_backups={"session": session}).backups.commits
    assert [commit.id for commit in listed] == [first, second]
    assert not peer.call(list_backups={"session": "other"}).backups.commits

    assert not peer.call(restore_backup={"id": first, "paths": [b"a"]}).backup_restore.failures
    assert (host.workspace / "a").read_text() == "a as it was"
    assert {first, second} <= set(peer.call(prune={"all": True}).pruned.dropped)
    assert peer.refusal(inspect_backup={"id": first}) == ("not_found", ENOENT)
    assert not list(store(host).glob("packs/*"))


def test_a_save_that_waits_holds_up_no_other_call(host, peer):
    session = peer.open_session(policy=whole())
    script = "echo 1 > a; echo ready; read go; echo 2 > b & read go; echo 3 > a; echo went; wait"
    execution = peer.start_ready(script, session=session)

    with open(store(host) / "lock") as lock, open("/proc/locks") as locks:
        fcntl.flock(lock, fcntl.LOCK_EX)
        peer.done(write_input={"execution": execution, "data": b"\n"})
        waiter = f":{os.fstat(lock.fileno()).st_ino} "
        until(lambda: locks.seek(0) or any("->" in line and waiter in line for line in locks))
        peer.done(write_input={"execution": execution, "data": b"\n"})
        assert peer.event("output", execution).data == b"went\n"
        assert (host.workspace / "b").read_text() == "b as it was"
    assert inspect(peer, peer.finish(execution)[0].id)[1] == ["a", "b"]


def test_the_hosts_own_backups_collect_in_a_commit_until_it_commits_them(host, peer):
    before = snapshot(host.workspace)
    scope = {"session": peer.open_session(policy=whole(max_file_bytes=50))}
    write(host.workspace / "big", "x" * 51)

    def use(path, **operation):
        request = {"path": f"${{workspace}}/{path}", **operation}
        return peer.call(use_file={"scope": scope, "request": request}).file

    opened = peer.call(back_up={"scope": scope, "path": "${workspace}/dir"}).backup
    assert (opened.open, opened.count, word(opened, "made_by")) == (True, 4, "host")
    (host.workspace / "dir/deep/inner").write_text("by the host")
    assert not use("a", open={"write": True, "truncate": True}).failure
    assert not use("b", remove={}).failure
    refused = use("big", remove={})
    assert refused.errnum == EFBIG and "cannot back up" in refused.decision.reason
    (host.workspace / "big").unlink()

    closed = peer.call(commit_backups={"scope": scope, "label": "step 1"}).backup
    assert (closed.id, closed.open, closed.count) == (opened.id, False, 6)
    assert peer.call(commit_backups={"scope": scope}).backup.id == ""
    assert peer.call(back_up={"scope": scope, "path": "${workspace}/a"}).backup.id != opened.id
    page = peer.call(inspect_backup={"id": closed.id, "skip": 5}).backup
    assert (page.label, [file.path for file in page.files]) == ("step 1", ["dir/link"])

    assert not peer.call(restore_backup={"id": closed.id}).backup_restore.failures
    assert snapshot(host.workspace) == before


def test_bad_requests_are_refused(host, peer):
    policy = {"backup": {"exclude": ["${workspace}/dir"]}}
    scope = {"session": peer.open_session(policy=policy)}
    commit = peer.call(back_up={"scope": scope, "path": "${workspace}/a"}).backup.id
    assert inspect(peer, commit) == (True, ["a"])

    for path, refusal in {
        "a": ("usage", EINVAL),
        str(host.outside): ("policy", EACCES),
        "${workspace}/dir/deep": ("policy", EINVAL),
    }.items():
        assert peer.refusal(back_up={"scope": scope, "path": path}) == refusal
    assert peer.refusal(back_up={"path": "${workspace}/a"}) == ("usage", EINVAL)
    assert peer.refusal(commit_backups={"scope": scope, "label": "x" * 201}) == ("limit", E2BIG)
    assert peer.refusal(list_backups={"workspace": "relative"}) == ("usage", EINVAL)
    assert peer.refusal(restore_backup={"id": commit, "paths": [b"a\0"]}) == ("usage", EINVAL)
    assert peer.refusal(restore_backup={"id": commit, "paths": [b"a"] * 1001}) == ("limit", E2BIG)


def test_a_live_session_takes_the_modifier_only_when_it_can_in_full(host, peer):
    session = peer.open_session(policy={"live": ["RULE_KIND_FILES"]})
    change = {
        "scope": {"session": session},
        "add": [rule("${workspace}", "allow", modifiers=["backup"])],
    }
    running = peer.start_ready("echo ready; read go; echo x > a", session=session)
    assert peer.refusal(change_rules=change) == ("unenforceable", EBUSY)
    peer.done(write_input={"execution": running, "close": True})
    assert peer.refusal(inspect_backup={"id": peer.finish(running)[0].id}) == ("not_found", ENOENT)

    until(lambda: not failure(peer.call(change_rules=change)))
    assert inspect(peer, peer.sh("echo y > a", session=session)[0].id)[1] == ["a"]
