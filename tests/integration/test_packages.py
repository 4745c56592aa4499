"""The packages that the user has downloaded, and the caches that a workspace keeps for itself."""

import json
import os
import shutil
from errno import EROFS

import pytest
import wire
from harness import only_root, write

servers, peer = wire.servers, wire.peer

CACHES = ["--preset", "caches"]
FSCONFIG_SET_FLAG = 0  # Only a layer has a flag.


def read_only(done):
    return done.returncode != 0 and os.strerror(EROFS) in done.stderr


@pytest.fixture
def package(host):
    write(host.workspace / "pom.xml")
    return write(host.home / ".m2/repository/org/a.jar", "mine\n")


def changes(package):
    return f"cat {package} && echo theirs > {package} && mkdir {package}.d && cat {package}"


def assert_untouched(package):
    assert (package.read_text(), os.listdir(package.parent)) == ("mine\n", [package.name])


@pytest.mark.parametrize(
    ("project", "package", "secret"),
    [
        ("Cargo.toml", ".cargo/registry/cache/a.crate", ".cargo/credentials.toml"),
        ("Cargo.toml", ".cargo/git/db/a", ".cargo/config.toml"),
        ("go.mod", "go/pkg/mod/cache/download/a.zip", "go/src/private/a.go"),
        ("pom.xml", ".m2/repository/org/a.jar", ".m2/settings.xml"),
    ],
)
def test_downloaded_packages_are_shown_and_cannot_be_changed(host, project, package, secret):
    package, secret = write(host.home / package, "mine\n"), write(host.home / secret)
    assert host.run("test", "-e", package).returncode == 1
    write(host.workspace / project)

    done = host.sh(f"{changes(package)} && rm {package} && test ! -e {secret}", flags=["--explain"])
    assert (done.returncode, done.stdout) == (0, "mine\ntheirs\n")
    assert str(package.parent) not in done.stderr.replace(str(secret), "")
    assert host.run("cat", package).stdout == "mine\n"
    assert_untouched(package)
    assert host.corral("decide", "file", "write", package).stdout.startswith("deny")


@pytest.mark.parametrize(
    ("variable", "below"),
    [
        ("CARGO_HOME", "registry"),
        ("GOMODCACHE", "cache/download"),
        ("GOPATH", "pkg/mod/cache/download"),
    ],
)
def test_a_variable_moves_the_packages_but_shows_nothing_else(host, variable, below):
    write(host.workspace / "Cargo.toml")
    write(host.workspace / "go.work")
    env, notes = {variable: str(host.home / "data")}, write(host.home / "data/notes")
    assert host.run("test", "-e", notes, env=env).returncode == 1

    write(host.home / "data" / below / "a", "mine")
    script = "cat $CARGO_HOME/registry/a $GOMODCACHE/cache/download/a"
    assert host.sh(script, env=env).stdout == "mine"


@pytest.mark.parametrize(
    ("store", "note", "text"),
    [
        (".cargo/git", ".cargo/git/db/a-1/config", "url = https://me:pw@example.test/a"),
        (".cargo/git", ".cargo/git/checkouts/a-1/2/.git/config", "[http]\nextraHeader = A: b"),
        (".cargo/registry", ".cargo/registry/index/a/.git/config", "url = http://:pw@a.test"),
        ("go/pkg/mod", "go/pkg/mod/cache/vcs/1/config", f"url = https://{'t' * 40}@a.test/a"),
        (".m2/repository", ".m2/settings.xml", "<url>https://me:pw@example.test/</url>"),
    ],
)
def test_a_store_that_may_hold_a_password_is_left_out(host, store, note, text):
    for project in "Cargo.toml", "go.mod", "pom.xml":
        write(host.workspace / project)
    package = write(host.home / store / "cache/download/a")
    note = write(host.home / note, "ssh://git@a.test:22/a https://a.test:1/@b <u>x://a:1</u>me@a")
    assert host.run("cat", package).returncode == 0

    note.write_text(text)
    done, report = host.report("cat", package)
    assert done.returncode == 1 and str(note) in done.stderr and text not in done.stderr
    assert [notice["kind"] for notice in report["notices"]] == ["packages_withheld"]
    assert host.run("true").stderr == ""
    for flags in done.stderr.partition(", add ")[2].split(), ["--read", note]:
        assert host.run("cat", package, flags=flags).returncode == 0


def test_a_rule_overrides_the_packages(host, package):
    private = write(host.home / ".m2/repository/com/ours/a.jar", "private\n")
    done = host.sh(f"cat {private}; {changes(package)}", flags=["--hide", private.parent])
    assert done.stdout == "mine\n" and read_only(done)
    assert host.run("cat", package, flags=["--hide", "~/.m2"]).returncode == 1
    assert host.run("cat", private, flags=["--hide", "~/.m2/**/ours"]).returncode == 1
    assert host.sh(changes(package), flags=["--write", "~/.m2"]).returncode == 0
    assert package.read_text() == "theirs\n"


def test_packages_are_read_only_where_the_kernel_has_no_layers(host, package):
    done = host.sh(changes(package), under=wire.fault(f"fsconfig:1:{FSCONFIG_SET_FLAG}=EINVAL"))
    assert done.stdout == "mine\n" and read_only(done)
    assert_untouched(package)


def test_read_only_packages_never_keep_a_sandbox_from_downloading(host, package):
    brokered, online = ["--hide", "**/*.pem"], ["--allow-host", "example.test"]
    download = f"mkdir -p {package.parent} && touch {package}.new && ls {package.parent}"
    assert read_only(host.sh(download, flags=brokered))
    assert host.sh(download, flags=[*brokered, *online]).stdout == "a.jar.new\n"
    assert host.sh(download, flags=online).stdout == "a.jar\na.jar.new\n"
    assert_untouched(package)


def test_a_session_keeps_its_layer_also_for_a_read_only_command(host, package):
    session = host.corral("session", "start").stdout.strip()
    try:
        host.corral("session", "exec", session, "--", "sh", "-c", changes(package))
        done = host.corral("session", "exec", session, "--read-only", "--", "cat", package)
        assert (done.stdout, done.stderr) == ("theirs\n", "")
    finally:
        host.corral("session", "close", session)
    assert_untouched(package)


@only_root
def test_roots_packages_are_not_shown_to_another_users_workspace(host, package):
    assert host.run("cat", package).returncode == 0
    os.chown(host.workspace, 61234, 61234)
    assert host.run("cat", package).returncode == 1


def test_caches_last_and_belong_to_one_workspace(host, peer):
    mine = write(host.home / ".cache/pip/entry", "mine\n")
    namesake = host.outside / host.workspace.name
    namesake.mkdir()
    count = "mkdir -p $XDG_CACHE_HOME/pip; cd $XDG_CACHE_HOME/pip; echo >> entry; wc -c < entry"
    assert [host.sh(count, flags=CACHES).stdout for _ in range(2)] == ["1\n", "2\n"]
    assert peer.output(count, policy={"presets": ["caches"]}) == "3\n"
    assert host.sh(count).stdout == host.sh(count, flags=CACHES, cwd=namesake).stdout == "1\n"

    done = host.sh("ls ~/.cache ~/.cache/corral/ | grep -c -e pip -e project-", flags=CACHES)
    assert (done.stdout, len(os.listdir(host.home / ".cache/corral"))) == ("1\n", 2)
    assert mine.read_text() == "mine\n"


def test_the_cache_variable_works_in_any_policy_and_follows_xdg(host):
    workspace, env = host.outside / "a b,é", {"XDG_CACHE_HOME": str(host.outside / "cache")}
    workspace.mkdir()
    flags = ["--write", "${cache}/tool/", "--env", "DIRS=${cache}/tool:${cache}:${other}"]
    shown = json.loads(host.corral("policy", "show", *flags, cwd=workspace, env=env).stdout)
    assert not (host.outside / "cache").exists()

    done = host.sh('touch "${DIRS%%:*}/made"; echo $DIRS', flags=flags, cwd=workspace, env=env)
    (folder,) = (host.outside / "cache/corral").glob("a_b___-*")
    assert done.stdout == f"{folder}/tool:{folder}:${{other}}\n"
    assert shown["env"] == [f"DIRS={done.stdout.strip()}"] and (folder / "tool/made").exists()


@pytest.mark.parametrize("level", [0, 1])
def test_a_link_among_the_caches_is_refused(host, level):
    folder = host.sh("echo $XDG_CACHE_HOME", flags=CACHES).stdout.strip()
    link = os.path.dirname(folder) if level else folder
    shutil.rmtree(link)
    os.symlink(host.outside, link)
    done = host.run("true", flags=CACHES)
    assert done.returncode == 125 and f"{link} is a symbolic link" in done.stderr
    assert os.listdir(host.outside) == []


def test_the_users_cache_folder_may_itself_be_a_link(host):
    (host.home / ".cache").symlink_to(host.outside)
    done = host.sh("touch $XDG_CACHE_HOME/made", flags=CACHES)
    assert done.returncode == 0 and list(host.outside.glob("corral/*/made")), done.stderr


def test_a_change_of_live_rules_leaves_the_packages_as_they_were_at_launch(host, peer, package):
    def sees_after_a_change(session, name):
        rule = {"path": str(write(host.outside / name)), "action": "ACTION_ALLOW"}
        reply = peer.call(change_rules={"scope": {"session": session}, "add": [rule]})
        assert not reply.HasField("error"), reply
        return peer.output(f"cat {package} || true", session=session)

    policy = {"live": ["RULE_KIND_FILES"]}
    with_packages = peer.open_session(policy=policy)
    (host.workspace / "pom.xml").unlink()
    without = peer.open_session(policy=policy)
    assert sees_after_a_change(with_packages, "a") == "mine\n"
    write(host.workspace / "pom.xml")
    assert sees_after_a_change(without, "b") == ""
