"""Git works for reading, and nothing in a workspace can make git reveal or run more."""

import os
from errno import EBUSY, ENOENT, EROFS

import pytest
from harness import HANG, wait_readable, write


def failed_with(done, errnum):
    return done.returncode not in (0, 125) and os.strerror(errnum) in done.stderr


def git(host, folder, *arguments):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.test"]
    done = host.native("git", *identity, *arguments, cwd=folder)
    assert done.returncode == 0, done.stderr


def make_repository(host, folder):
    write(folder / "file", "one\n")
    git(host, folder, "init", "-q", "--template=")
    git(host, folder, "add", "file")
    git(host, folder, "commit", "-qm", "first")
    write(folder / ".git/hooks/README")
    return folder


def make_worktree(host, worktree):
    main = make_repository(host, host.home / "src/main")
    git(host, main, "worktree", "add", "-q", worktree)
    return main


def test_status_log_and_diff_work(host):
    make_repository(host, host.workspace)
    done = host.sh("echo two > file; git status --short; git log --format=%s; git diff --numstat")
    assert (done.stdout, done.stderr) == (" M file\nfirst\n1\t1\tfile\n", "")


@pytest.mark.parametrize(
    ("script", "errnum"),
    [
        ("echo x > .git/hooks/pre-commit", EROFS),
        ("echo .. > .git/commondir", EROFS),
        ("git config core.pager x", EROFS),
        ("git add file", EROFS),
        ("mv .git g", EBUSY),
    ],
)
def test_hooks_configuration_and_data_cannot_be_changed(host, script, errnum):
    make_repository(host, host.workspace)
    assert failed_with(host.sh(script), errnum)
    if errnum == EROFS:
        assert host.sh(script, flags=["--write", ".git"]).returncode == 0


def test_the_users_git_configuration_stays_outside(host):
    write(host.home / ".gitconfig", "[credential]\nhelper = secret\n")
    command = "git", "config", "credential.helper"
    assert host.run(*command).stdout == ""
    assert host.run(*command, flags=["--read", "~/.gitconfig"]).stdout == "secret\n"


@pytest.mark.parametrize("relative", [False, True])
def test_a_linked_worktree_sees_its_repository_read_only_and_no_sibling(host, relative):
    main = make_worktree(host, host.workspace)
    if relative:
        write(host.workspace / ".git", "gitdir: ../main/.git/worktrees/project\n")
        write(main / ".git/worktrees/project/gitdir", "../../../../project/.git\n")
    done = host.sh("echo two > file; git status --short; git log --format=%s")
    assert (done.stdout, done.stderr) == (" M file\nfirst\n", "")
    assert failed_with(host.run("touch", main / ".git/hooks/pre-commit"), EROFS)
    assert failed_with(host.sh("echo gitdir: elsewhere > .git"), EROFS)
    assert failed_with(host.run("cat", main / "file"), ENOENT)


def test_a_worktree_of_a_bare_repository_works(host):
    source, bare = make_repository(host, host.outside), host.home / "bare.git"
    git(host, host.home, "clone", "-q", "--bare", source, bare)
    git(host, bare, "worktree", "add", "-q", host.workspace)
    assert host.run("git", "log", "--format=%s").stdout == "first\n"


def test_a_worktrees_repository_stays_read_only_in_a_granted_folder(host):
    main, flags = make_worktree(host, host.workspace), ["--write", "~/src"]
    assert host.run("touch", main / "file", flags=flags).returncode == 0
    assert failed_with(host.run("touch", main / ".git/hooks/pre-commit", flags=flags), EROFS)
    flags += ["--write", main / ".git"]
    assert host.run("touch", main / ".git/hooks/pre-commit", flags=flags).returncode == 0


def test_a_git_folder_kept_under_another_name_in_the_workspace_is_read_only(host):
    git(host, host.workspace, "init", "-q", "--separate-git-dir", "store")
    command = "git", "config", "core.pager", "x"
    assert failed_with(host.run(*command), EROFS)
    assert host.run(*command, flags=["--write", "store"]).returncode == 0


def test_a_worktrees_repository_can_be_hidden(host):
    config = make_worktree(host, host.workspace) / ".git/config"
    assert failed_with(host.run("cat", config, flags=["--hide", "~/src/main"]), ENOENT)
    assert host.run("cat", config).returncode == 0


def test_a_forged_git_file_reveals_nothing(host):
    real = host.home / "src/real"
    main, key = make_worktree(host, real), write(host.home / ".ssh/id")
    # The workspace can supply a pointer back, but not one that lies outside it.
    write(host.workspace / "worktrees/own/gitdir", f"{host.workspace}/.git\n")
    write(host.workspace / "worktrees/own/commondir", f"{main}/.git\n")
    (host.workspace / "link").symlink_to(main / ".git")
    targets = [key.parent, main / ".git", main / ".git/worktrees/real", "link/worktrees/real"]

    for target in [*targets, "worktrees/own", "/", "", "x" * 5000]:
        write(host.workspace / ".git", f"gitdir: {target}\n")
        done = host.run("ls", key, main / ".git/config")
        assert (done.returncode, done.stdout) == (2, ""), target
    assert host.run("ls", main / ".git/config", cwd=real).returncode == 0


def test_a_pipe_named_git_does_not_stall_the_launch(host):
    os.mkfifo(host.workspace / ".git")
    assert host.run("echo", "ran").stdout == "ran\n"


def test_corral_runs_nothing_that_the_repository_configures(host):
    make_repository(host, host.workspace)
    marker = host.outside / "ran"
    git(host, host.workspace, "config", "core.fsmonitor", f"touch {marker}; false")
    assert host.run("git", "status").returncode == 0
    assert not marker.exists()
    git(host, host.workspace, "status")
    assert marker.exists()


def test_a_workspace_without_git_never_holds_a_placeholder(host):
    os.utime(host.workspace, ns=(0, 0))
    process = host.start("sh", "-c", "echo ready; exec sleep 100", flags=["--hide", ".env"])
    wait_readable(process.stdout)
    assert process.stdout.readline() == "ready\n"
    process.kill()
    process.communicate(timeout=HANG)
    # Making a name in a folder, however briefly, changes the folder's time.
    assert (os.listdir(host.workspace), host.workspace.stat().st_mtime_ns) == ([], 0)


def test_git_init_works_and_is_reported(host):
    done, report = host.report("git", "init", "-q")
    assert (done.returncode, done.stderr) == (0, "")
    assert (host.workspace / ".git/HEAD").exists()
    [notice] = report["notices"]
    assert (notice["kind"], notice["path"]) == ("protected_name_created", f"{host.workspace}/.git")
    assert host.report("git", "status")[1]["notices"] == []


@pytest.mark.parametrize("name", [".git", ".agents", ".mcp.json"])
@pytest.mark.parametrize("place", ["outside", "home/src/project/real"])
def test_a_protected_name_that_is_a_link_is_refused_with_a_remedy_that_works(host, name, place):
    target, link = write(host.root / place / "file", "text").parent, host.workspace / name
    link.symlink_to(target)
    done = host.run("echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert f"the protected path {link} is a symbolic link to {target}\n" in done.stderr
    assert f"allow it with --read {target};" in done.stderr

    flags = ["--read", target]
    done = host.sh(f"cat {name}/file; touch {name}/file", flags=flags)
    assert done.stdout == "text"
    assert failed_with(done, EROFS)
    assert failed_with(host.run("rm", name, flags=flags), EBUSY)


def test_the_remedy_for_a_dangling_protected_link_works(host):
    (host.workspace / ".claude").symlink_to("gone")
    assert f"allow it with --hide {host.workspace}/gone;" in host.run("true").stderr
    assert host.run("mkdir", "gone", flags=["--hide", "gone"]).returncode == 0
    assert not (host.workspace / ".claude").exists()


def test_bare_repository_does_not_show_the_other_checkouts_in_it(host):
    script = """
        git init -q seed && git -C seed -c user.name=a -c user.email=a@b commit -qm x --allow-empty
        git clone -q --bare seed r.git && cd r.git && git worktree add one && git worktree add two
    """
    assert host.native("sh", "-ec", script, cwd=host.outside).returncode == 0
    done = host.sh(
        "git log --format=%s && git status -s; ls ../two", cwd=host.outside / "r.git/one"
    )
    assert done.stdout == "x\n"
    assert "No such file" in done.stderr
