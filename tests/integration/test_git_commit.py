"""With --allow-git-commit git works, and leaves nothing that makes the user's git run a program."""

import fcntl
import hashlib
import json
import os
from errno import EACCES, EBUSY, ENOENT, EROFS

import pytest
from harness import HANG, wait_readable, write
from test_git import failed_with
from test_session_cli import start  # noqa: F401

COMMIT = ["--allow-git-commit"]
IDENTITY = "[user]\n\tname = Ada Byron\n\temail = ada@example.test\n"

# Leaves `main` checked out, and `topic` in conflict with it.
START = """
    start() {
        git init -q -b main --template= $2 "$1"; mkdir "$1/.git/hooks"
        (cd "$1"; echo one > file; git add file; git commit -qm first
         git checkout -qb topic; echo topic > file; git commit -qam topic
         git checkout -q main; echo main > file; git commit -qam main)
    }
    submodule() { git -c protocol.file.allow=always submodule -q "$@"; }
"""


@pytest.fixture(autouse=True)
def _identity(host):
    write(host.home / ".gitconfig", IDENTITY)
    host.env["GIT_CONFIG_NOSYSTEM"] = "1"


def outside(host, script, **options):
    done = host.native("sh", "-ec", START + script, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def inside(host, script, flags=(), **options):
    done = host.run("sh", "-ec", script, flags=[*COMMIT, *flags], **options)
    assert done.returncode == 0, done.stderr
    return done


LAYOUTS = {
    "plain": ("start .", "."),
    "sha256": ("start . --object-format=sha256; git update-index --index-version 4", "."),
    "worktree": (
        "start ../main; cd ../main; git checkout -q --detach; git worktree add -q ../project main",
        ".",
    ),
    "worktree inside": ("start .; git checkout -q --detach; git worktree add -q w main", "w"),
    "submodule": (
        "start ../lib; start .; submodule add ../lib lib; git -C lib branch -q topic origin/topic",
        "lib",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_everyday_commands_work(host, layout):
    setup, folder = LAYOUTS[layout]
    outside(host, setup)
    script = f"""
        cd {folder}; export GIT_EDITOR=true
        echo new > new; git add new; git commit -qm new; git commit -q --amend
        git branch a/b; git branch -m a/b é; git branch -qd é; git tag -am note v1
        echo dirty > new; git stash -q; git stash pop -q; git commit -qm partial new
        git checkout -qb side HEAD~2; git cherry-pick main~ main >/dev/null; git rebase -q v1
        git checkout -qb top; git commit -q --allow-empty -m top; git rebase -qfr --update-refs @~2
        git checkout -q main; git merge -q --no-ff -m merged side
        git merge -q topic >/dev/null || {{ echo both > file; git commit -qam resolved; }}
        git revert HEAD -m1 >/dev/null; git gc -q; git reset -q --hard HEAD~
        git fetch -q . main:fetched; git notes add -m note
    """
    complaints = inside(host, script).stderr
    assert os.strerror(EROFS) not in complaints
    assert os.strerror(EACCES) not in complaints
    check = "git fsck --no-dangling; git status -s; git log -1 --format='%s, %an <%ae>'; git tag"
    assert outside(host, f"cd {folder}; {check}") == "resolved, Ada Byron <ada@example.test>\nv1\n"
    assert not [*host.home.rglob(".corral-*"), *host.home.rglob("*.lock")]


def test_a_superproject_records_a_commit_made_in_a_nested_submodule(host):
    outside(
        host,
        """
        start ../deep; start ../lib; (cd ../lib; submodule add ../deep deep; git commit -qm deep)
        start .; submodule add ../lib a/lib; submodule update --init --recursive; git commit -qm lib
        """,
    )
    script = """
        git update-index --force-remove a/lib; git reset -q
        echo x > a/lib/deep/file
        for folder in a/lib/deep a/lib .; do git -C $folder commit -qam moved; done
    """
    inside(host, script)
    assert outside(host, "git status -s; git log -1 --format=%s") == "moved\n"


def test_a_submodule_works_as_the_workspace(host):
    outside(host, "start ../lib; start .; submodule add ../lib lib")
    lib = host.workspace / "lib"
    assert host.sh("git log -1 --format=%s; git status -s", cwd=lib).stdout == "main\n"
    inside(host, "echo x > file; git commit -qam inner", cwd=lib)
    assert outside(host, "git -C lib log -1 --format=%s") == "inner\n"
    assert failed_with(host.sh("git config core.pager x", cwd=lib, flags=COMMIT), EROFS)
    assert failed_with(host.sh("cat ../.git/config", cwd=lib, flags=COMMIT), ENOENT)


def test_a_worktree_in_a_bare_repository_commits_and_sees_no_other(host):
    script = "start seed; git clone -q --bare seed r.git; cd r.git; git worktree add -q one"
    outside(host, f"{script}; git worktree add -q two")
    script = "echo x > file; git commit -qam x; git gc -q; git branch -qD topic; ls ../two"
    assert inside(host, script, cwd=host.workspace / "r.git/one").stdout == ""


def test_a_worktree_cannot_move_another_checkout(host):
    outside(host, LAYOUTS["worktree"][0])
    script = "cd ../main/.git; echo ref: refs/heads/topic > HEAD.lock; mv HEAD.lock HEAD"
    assert failed_with(host.sh(script, flags=COMMIT), EROFS)
    inside(host, "git checkout -q topic")


@pytest.mark.parametrize(
    "editor",
    ["sed -i.bak 1s/pick/edit/", 'f() { t=$(sed 1s/pick/edit/ "$1"); echo "$t" > "$1"; }; f'],
)
def test_an_interactive_rebase_goes_on_in_the_next_run_or_outside(host, editor):
    outside(host, "start .; git checkout -q topic; echo 2 > file; git commit -qam second")
    flags = [*COMMIT, "--env", f"GIT_SEQUENCE_EDITOR={editor}"]
    assert "CONFLICT" in host.run("git", "rebase", "-i", "-Xpatience", "main", flags=flags).stdout
    assert (host.workspace / ".git/rebase-merge/done").read_text().startswith("edit ")
    script = "echo both > file; git add file; GIT_EDITOR=true git rebase --continue"
    assert "CONFLICT" in host.sh(script, flags=COMMIT).stdout
    outside(host, script.replace("both", "last"))
    assert outside(host, "git log --format=%s").split() == ["second", "topic", "main", "first"]


@pytest.mark.parametrize(
    "sequence", ["rebase --apply topic", "cherry-pick -Xpatience topic topic~"]
)
def test_other_sequences_go_on_in_the_next_run(host, sequence):
    outside(host, "start .")
    assert "CONFLICT" in host.sh(f"git {sequence}", flags=COMMIT).stdout
    command = f"GIT_EDITOR=true git {sequence.split()[0]}"
    inside(host, f"echo both > file; git add file; {command} --continue || {command} --skip")
    assert outside(host, "git status -s; git show main:file") == "both\n"


def test_rerere_and_a_split_index_do_not_get_in_the_way(host):
    outside(host, "start .; git config rerere.enabled true; git config core.splitIndex true")
    outside(host, "git update-index --split-index; mkdir .git/rr-cache")
    inside(host, "git merge -q topic || { echo both > file; git commit -qam resolved; }")


def test_the_identity_comes_in_and_nothing_else(host):
    outside(host, "start .; git remote add origin https://example.test/team/project")
    write(host.home / ".config/git/config", "[user]\nname = Overridden\n[author]\nname=X  Y # z\n")
    write(host.home / "git/work", '[User] Name = "Ada \\"the\\" "\\\nCountess ; comment\n')
    write(host.home / "git/team", "[user]\r\nemail = team@example.test\r\nsigningKey = secret\r\n")
    write(host.home / "git/main", "[committer]\nemail = main@example.test\n")
    write(host.home / "git/other", "[user]\nname = Wrong\nemail = wrong@example.test\n")
    write(
        host.home / "git/all",
        """
        [includeIf "gitdir:~/src/"]\npath = work
        [includeIf "hasconfig:remote.*.url:https://example.test/team/**"]\npath = ~/git/team
        [includeIf "onbranch:ma*"]\npath = main
        [includeIf "gitdir/i:ELSEWHERE/"]\npath = other
        [includeIf "onbranch:topic"]\npath = other
        """,
    )
    secrets = '[credential]\nhelper = secret\n[url "https://secret@h/"]\ninsteadOf = https://h/\n'
    write(host.home / ".gitconfig", f"{IDENTITY}{secrets}[include]\npath = git/all\n")

    script = "git commit -q --allow-empty -m x; git log -1 --format='%an|%ae|%cn|%ce'"
    expected = 'X  Y|team@example.test|Ada "the" Countess|main@example.test\n'
    assert inside(host, script).stdout == outside(host, script) == expected
    assert "secret" in outside(host, "git config -l")
    assert "secret" not in inside(host, "git config -l; env").stdout
    assert host.run("git", "config", "user.name").stdout == ""

    outside(host, "git config user.name Local")
    assert inside(host, "git config user.name").stdout == "Local\n"


def test_a_configuration_that_includes_itself_does_not_stall_the_launch(host):
    write(host.home / ".gitconfig", IDENTITY + "[include]\n" + "path = .gitconfig\n" * 50)
    assert inside(host, "git config user.name").stdout == "Ada Byron\n"


@pytest.mark.parametrize("flags", [[], COMMIT])
def test_hooks_and_configuration_stay_protected_in_submodules_too(host, flags):
    outside(host, "start ../lib; start .; submodule add ../lib a/lib")
    for script, errnum in [
        ("echo x > .git/hooks/pre-commit", EROFS),
        ("git config core.pager x", EROFS),
        ("mv .git g", EBUSY),
        ("git -C a/lib config core.pager x", EROFS),
        ("echo gitdir: elsewhere > a/lib/.git", EROFS),
        ("mv a/lib a/old", EBUSY),
        ("mv a b", EBUSY),
        (": > .gitmodules", EROFS),
    ]:
        assert failed_with(host.sh(script, flags=flags), errnum), script
    assert host.sh("echo x > a/lib/file", flags=flags).returncode == 0
    assert host.sh("git config core.pager x; mv a b", flags=["--write", ".git"]).returncode == 0


def index_with(path, mode=0o100755):
    """A program that prints an index with one entry, whose object is its argument."""
    return f"""python3 -c 'if 1:
        import hashlib, struct, sys
        entry = struct.pack(">10I20sH", *[0] * 6, {mode}, 0, 0, 0, bytes.fromhex(sys.argv[1]),
                            {len(path)}) + b"{path}"
        data = b"DIRC" + struct.pack(">2I", 2, 1) + entry + bytes(8 - len(entry) % 8)
        sys.stdout.buffer.write(data + hashlib.sha1(data).digest())'"""


# `ran` is a program in the workspace that leaves a marker. `rig` makes a git folder that runs it.
TOOLS = """
    rig() {
        mkdir -p $1/objects $1/refs; echo ref: refs/heads/main > $1/HEAD
        printf '[core]\\nrepositoryformatversion=0\\nfsmonitor=%s\\n' $PWD/ran > $1/config
    }
    put() { cat > $1.lock; mv $1.lock $1; }
    bare() { rig .; echo worktree=$PWD >> config; }
"""
REBASING = "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi topic"
PICKING = "git checkout -q --detach main~; git commit -q --allow-empty -m x; echo x > file;"
PICKING += "git commit -qam y; git cherry-pick topic main || git reset -q --hard"
TODO = ".git/rebase-merge/git-rebase-todo"
LIB = "start ../lib; submodule add ../lib lib"
HOOK = "printf '#!/bin/sh\\n' > .git/hooks/post-checkout; chmod +x .git/hooks/post-checkout"

# What the user has done before, what the target does, and what the user does next.
TRAPS = {
    "hook": ("", "cp ran .git/hooks/pre-commit", "git commit -m x"),
    "commondir": ("", "rig other; echo ../other > .git/commondir", "git status"),
    "config.worktree": (
        "git config extensions.worktreeConfig true",
        "rig other; cp other/config .git/config.worktree",
        "git status",
    ),
    "modules": (LIB, "rig other; cp other/config .git/modules/lib/config", "git status"),
    "a submodule's .git": (LIB, "rm lib/.git; rig lib/.git", "git status"),
    "an empty submodule": (f"{LIB}; submodule deinit -f lib", "rig lib/.git", "git status"),
    "worktrees": (
        "git worktree add -q ../two",
        "rig other; echo $PWD/other > .git/worktrees/two/commondir",
        "git -C ../two status",
    ),
    "exec": (REBASING, f"echo exec ./ran | put {TODO}", "git rebase --continue"),
    "exec in place": (REBASING, f"echo '  x ./ran' > {TODO}", "git rebase --continue"),
    "exec by a hard link": (
        REBASING,
        f"ln {TODO} .git/logs/x; echo exec ./ran > .git/logs/x",
        "git rebase --continue",
    ),
    "exec in a folder that is moved in": (
        REBASING,
        "mv .git/rebase-merge .git/logs/x; echo exec ./ran > .git/logs/x/git-rebase-todo;"
        "mv .git/logs/x .git/rebase-merge",
        "git rebase --continue",
    ),
    "strategy": (
        REBASING,
        "mkdir git-merge-x; echo x/../ran > .git/rebase-merge/strategy",
        "git rebase --continue",
    ),
    "signing": (
        f"git config gpg.program $PWD/ran; {REBASING}",
        "echo -S > .git/rebase-merge/gpg_sign_opt; echo pick $(git rev-parse main) > list;"
        f"git checkout -q main~; echo x > new; git add new; git commit -qm x; put {TODO} < list",
        "git rebase --continue",
    ),
    "sequencer": (
        PICKING,
        "mkdir git-merge-x; git config -f .git/sequencer/opts options.strategy x/../ran",
        "git cherry-pick --continue",
    ),
    "alternates": (
        "git config core.alternateRefsCommand $PWD/ran; start ../lib;"
        "git -C ../lib commit -q --allow-empty -m more",
        "rig other; echo $PWD/other/objects > .git/objects/info/alternates",
        "git fetch ../lib main",
    ),
    "a link for a log": (
        HOOK,
        "rm .git/logs/HEAD; ln -s ../hooks/post-checkout .git/logs/HEAD",
        "git config user.email x; git config user.name 'a; ./ran; a'; git checkout topic",
    ),
    "a link that is moved in": (
        HOOK,
        "ln -s ../hooks/post-checkout x; mv x .git/logs/HEAD",
        "git config user.email x; git config user.name 'a; ./ran; a'; git checkout topic",
    ),
    "no HEAD": ("", "bare; rm .git/HEAD", "git status"),
    "a bad HEAD": ("", "bare; echo nothing | put .git/HEAD", "git status"),
    "no refs": ("", "bare; rm -r .git/refs", "git status"),
    "a new submodule in the index": (
        "",
        "rig new/.git; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),new",
        "git status",
    ),
    "a hook in the index": (
        "",
        f"{index_with('.git/hooks/pre-commit')} $(git hash-object -w ran) | put .git/index",
        "git checkout-index -a; git commit -m x",
    ),
}


@pytest.mark.parametrize("trap", TRAPS)
def test_nothing_left_in_a_git_folder_runs_a_program(host, trap):
    before, script, after = TRAPS[trap]
    marker = host.outside / "marker"

    def runs(folder, flags):
        write(folder / "ran", f"#!/bin/sh\ntouch {marker} 2>/dev/null\nexit 1\n", 0o755)
        outside(host, f"start .; {before}", cwd=folder)
        assert host.sh(TOOLS + script, flags=flags, cwd=folder).returncode != 125
        assert not marker.exists()
        host.native("sh", "-c", after, cwd=folder, env={"GIT_EDITOR": "true"})
        return marker.exists()

    assert not runs(host.workspace, COMMIT)
    assert runs(host.home / "control/project", [*COMMIT, "--write", ".git"])


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("refs/heads/x", "ref: refs/heads/main", "ref: commondir"),
        ("ORIG_HEAD", "ref: refs/heads/main", "ref:hooks/x"),
        ("sequencer/todo", "pick 1234 exec", "exec ./ran"),
        ("rebase-apply/git-rebase-todo", "u refs/heads/x", "u commondir"),
        ("rebase-apply/update-refs", "refs/heads/x", "commondir"),
        ("rebase-apply/refs-to-delete", "refs/rewritten/x", "HEAD"),
        ("sequencer/opts", "[options] strategy = ort", "[options] GPG-sign"),
        ("rebase-apply/apply-opt", " '-C1'", " '--build-fake-ancestor=x'"),
        ("rebase-apply/STRATEGY", "ours", "ours/x"),
    ],
)
def test_content_that_steers_git_is_refused_with_its_reason(host, name, good, bad):
    outside(host, "start .; mkdir .git/sequencer .git/rebase-apply")
    script = f'echo "$0" > .git/logs/x; mv .git/logs/x .git/{name}'
    assert host.run("sh", "-c", script, good, flags=COMMIT).returncode == 0
    done = host.run("sh", "-c", script, bad, flags=[*COMMIT, "--explain"])
    assert failed_with(done, EACCES)
    assert "/.git/logs/x (it " in done.stderr
    assert (host.workspace / ".git" / name).read_text() == f"{good}\n"


def test_an_index_that_git_could_read_in_another_way_is_refused(host):
    outside(host, "start .")
    index = (host.workspace / ".git/index").read_bytes()
    body = index[:-20]
    table = body + b"EOIE\0\0\0\x18" + bytes(24)
    faulty = [
        index[:40],
        index[:11] + b"\x09" + index[12:],
        index[:36] + (0o40000).to_bytes(4, "big") + index[40:],
        index[:73] + b"\x05" + index[74:],
        index.replace(b"file", b"../f"),
        index.replace(b"file", b".GIT"),
        table + hashlib.sha1(table).digest(),
    ]
    for number, data in enumerate([*faulty, index]):
        (host.workspace / str(number)).write_bytes(data)
    script = (
        "for n in [0-9]; do cp $n .git/index.lock; mv .git/index.lock .git/index && echo $n; done"
    )
    assert host.sh(script, flags=COMMIT).stdout == f"{len(faulty)}\n"


def test_a_descriptor_cannot_change_a_file_after_its_check(host):
    outside(host, f"start .; {REBASING}")
    inside(host, f"exec 3> {TODO}.lock; echo noop >&3; mv {TODO}.lock {TODO}; echo exec x >&3")
    assert (host.workspace / TODO).read_text() == "noop\n"
    inside(host, f"echo break >> {TODO}")
    assert (host.workspace / TODO).read_text() == "noop\nbreak\n"


@pytest.mark.parametrize("lock", [".git/index.lock", ".git/config.lock"])
def test_the_users_lock_cannot_be_taken_over(host, lock):
    outside(host, f"git init -q; mkdir .git/logs; : > .git/logs/x; echo mine > {lock}")
    ways = [f"echo x > {lock}", f"chmod +t {lock}", f"mv .git/logs/x {lock}", f"rm {lock}"]
    done = host.sh("; ".join([*ways, f"ln {lock} .git/logs/y"]), flags=COMMIT)
    assert done.stderr.count(os.strerror(EACCES)) == len(ways) + 1
    assert (host.workspace / lock).read_text() == "mine\n"

    (host.workspace / lock).unlink()
    inside(host, f": > {lock}")
    inside(host, "; ".join(["chmod +t .git/logs/x", *ways]))


@pytest.mark.parametrize("lock", ["rebase-merge/git-rebase-todo.lock", "refs/heads/a/b.lock"])
def test_the_users_lock_cannot_be_carried_off_in_its_folder(host, lock):
    outside(host, "git init -q; mkdir .git/logs")
    held = write(host.workspace / ".git" / lock, "mine")
    assert failed_with(host.run("mv", held.parent, ".git/logs/x", flags=COMMIT), EACCES)
    assert held.read_text() == "mine"
    inside(host, "mkdir .git/logs/y; mv .git/logs/y .git/logs/x")


def test_a_lock_is_changed_by_one_call_at_a_time(host):
    """The test stands for another sandbox's broker, between its look at the mark and its act."""
    lock = ".git/config.lock"
    outside(host, "git init -q; mkdir .git/logs")
    inside(host, f": > {lock}; chmod 0 {lock}; : > .git/logs/x; chmod +t .git/logs/x")
    ways = [
        f"echo x > {lock}",
        f"ln {lock} .git/logs/y",
        f"mv .git/logs/x {lock}",
        f"cp .git/config {lock}",
        f"mv {lock} .git/config",
    ]
    with open(host.workspace / lock) as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        done = host.sh("; ".join([*ways[:-1], f"rm {lock}"]), flags=[*COMMIT, "--explain"])
        assert done.stderr.count(os.strerror(EACCES)) == len(ways)
        assert "another process is changing that lock" in done.stderr
    inside(host, "; ".join(ways))
    assert not (host.workspace / lock).exists()


def test_a_change_to_gitmodules_can_be_checked_out_once_it_is_allowed(host):
    outside(host, f"start .; {LIB}; git commit -qm lib; git checkout -qb next")
    outside(host, "git config -f .gitmodules submodule.lib.branch main; git commit -qam next")
    outside(host, "git checkout -q main")
    assert failed_with(host.run("git", "merge", "next", flags=COMMIT), EBUSY)
    flags = ["--write", ".gitmodules"]
    inside(host, "git merge next", flags=flags)
    assert outside(host, "git status -s; git log -1 --format=%s") == "next\n"
    assert failed_with(host.sh(": > lib/.git", flags=[*COMMIT, *flags]), EROFS)


def test_killing_corral_leaves_nothing_unchecked(host):
    outside(host, f"start .; {REBASING}")
    script = f"exec 3> {TODO}; echo exec ./ran >&3; echo ready; exec sleep 100"
    process = host.start("sh", "-c", script, flags=COMMIT)
    wait_readable(process.stdout)
    assert process.stdout.readline() == "ready\n"
    process.kill()
    process.communicate(timeout=HANG)
    assert not (host.workspace / TODO).exists()
    inside(host, "git rebase --abort")
    assert not (host.workspace / ".git/rebase-merge").exists()


def test_a_forged_pointer_opens_nothing(host):
    outside(host, "start ../other; start .; start vendor/dep; mkdir .claude")
    targets = ["../other/.git", "vendor", "vendor/dep/.git", ".claude", ".git/hooks"]
    flags = [*COMMIT, "--read", "vendor", "--read", "../other"]
    write(host.workspace / ".gitmodules", '[submodule "x"]\npath=x\n[submodule "y"]\npath=../other')
    for target in targets:
        write(host.workspace / "x/.git", f"gitdir: ../{target}\n")
        assert failed_with(host.run("touch", f"{target}/index.js", flags=flags), EROFS), target

    outside(host, "rm -r .git; echo gitdir: ../other/.git > .git")
    assert failed_with(host.run("touch", "../other/.git/index.js", flags=flags), EROFS)
    inside(host, "touch .git/index.js", cwd=host.home / "src/other")


def test_a_repository_forged_in_a_modules_data_is_no_submodule(host):
    outside(host, f"start .; {LIB}; git config -f .gitmodules submodule.new.path new")
    forged = ".git/modules/lib/logs/new"
    inside(host, f"{TOOLS} rig {forged}; echo worktree=$PWD/new >> {forged}/config")
    write(host.workspace / "new/.git", f"gitdir: ../{forged}\n")
    script = "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),"
    assert host.sh(script + "new", flags=COMMIT).returncode == 128
    inside(host, script + "lib")


def test_too_many_submodules_are_refused(host):
    outside(host, "git init -q")
    write(host.workspace / ".gitmodules", "[submodule]\n" + "path = x\n" * 1025)
    done = host.run("true")
    assert (done.returncode, "limit of 1024 submodules" in done.stderr) == (125, True)
    assert host.run("true", flags=["--hide", "x"]).returncode == 0


@pytest.mark.parametrize("layout", ["plain", "worktree", "submodule"])
def test_explain_names_the_option(host, layout):
    setup, folder = LAYOUTS[layout]
    outside(host, setup)
    done = host.sh(f"cd {folder}; git commit --allow-empty -m x", flags=["--explain"])
    assert "/index.lock; to allow it: --allow-git-commit\n" in done.stderr


def test_the_key_is_in_the_digest_and_a_narrower_rule_still_holds(host):
    outside(host, "start .; mkdir -p .git/refs/tags")
    shown = host.corral("policy", "show", *COMMIT).stdout
    assert json.loads(shown)["allow_git_commit"] is True
    flags = host.policy(json.loads(shown))
    done, report = host.report("git", "branch", "x", flags=flags)
    assert done.returncode == 0
    assert report["policy_digest"] == host.report("git", "-v", flags=COMMIT)[1]["policy_digest"]
    assert report["policy_digest"] != host.report("git", "-v")[1]["policy_digest"]
    flags = [*COMMIT, "--read", ".git/refs/tags"]
    assert failed_with(host.run("git", "tag", "v1", flags=flags), EROFS)
    inside(host, "git tag v1")


def test_a_session_commits_and_a_transaction_takes_it_back(host, start):  # noqa: F811
    outside(host, "start .")
    script = "git commit -q --allow-empty -m gone"
    inside(host, script, flags=["--txn", "dry-run"])
    assert outside(host, "git log -1 --format=%s") == "main\n"

    session = start(*COMMIT)
    assert [session.sh(command).returncode for command in [script, "git tag kept"]] == [0, 0]
    assert outside(host, "git log -1 --format=%s kept") == "gone\n"
