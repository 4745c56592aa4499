"""--allow-userns: what then runs inside, and what a nested namespace still cannot do."""

import os
import shutil
import socket

import pytest
from harness import BIN, CORRAL, IS_ROOT, only_root, program, write

NESTING = ["--allow-userns"]
OWNER = 61235
CHROMIUM = shutil.which("chromium", path="/usr/bin")


@pytest.fixture
def user(host):
    """Root is refused, so its turn is in a workspace that an ordinary user owns."""
    write(host.workspace / ".git/config", "original")
    write(host.workspace / "a/b/secret", "original")
    if IS_ROOT:
        host.native("chown", "-R", f"{OWNER}:{OWNER}", host.home)
    return host


def nested(user, script, *flags, kinds="-Urm"):
    return user.run("unshare", kinds, "sh", "-c", script, flags=[*NESTING, *flags])


def test_a_user_namespace_needs_the_option_and_the_failure_says_so(user):
    done = user.run("unshare", "-U", "true")
    assert done.returncode == 1 and "add --allow-userns" in done.stderr
    done = user.run("unshare", "-U", "true", flags=NESTING)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_nested_namespace_can_mount_and_has_its_own_processes(user):
    script = "mount -t tmpfs own a && mount -t proc own /proc && echo $$ /proc/[0-9]* a/*"
    assert nested(user, script, kinds="-Urmpfniu").stdout == "1 /proc/1 a/*\n"


def test_the_evidence_says_what_nesting_costs(user):
    plain, report = (user.report("true", flags=flags)[1] for flags in ([], NESTING))
    evidence = report["evidence"]
    lost = ["nested_namespaces", "landlock", "host_sockets"]
    assert [evidence[name] for name in lost] == ["off"] * 3
    assert set(lost) <= {caveat["boundary"] for caveat in evidence["caveats"]}
    for name in "filesystem", "network", "process_tree", "capabilities", "seccomp":
        assert evidence[name] == "enforced"
    assert report["policy_digest"] != plain["policy_digest"]
    for name in lost:
        done = user.run("true", flags=user.policy({"allow_userns": True, "require": [name]}))
        assert done.returncode == 125 and "remove allow_userns" in done.stderr


@only_root
def test_root_is_refused_nesting_with_a_remedy(host):
    done = host.run("echo", "ran", flags=NESTING)
    assert (done.returncode, done.stdout) == (125, "")
    assert "runs as root" in done.stderr and "an ordinary user" in done.stderr


@pytest.mark.parametrize(
    "policy",
    [
        {"live": ["files"]},
        {"unlisted_files": "ask"},
        {"secrets": {"detect": True}},
        {"files": [{"path": "~/notes", "action": "ask"}]},
        {"files": [{"path": "~/notes/*.txt", "action": "allow"}]},
    ],
    ids=["live", "unlisted", "detect", "ask", "glob"],
)
def test_nesting_is_refused_where_it_would_not_hold(user, policy):
    (user.home / "notes").mkdir()
    assert user.run("true", flags=user.policy(policy)).returncode == 0
    done = user.run("true", flags=[*user.policy(policy), *NESTING])
    assert done.returncode == 125 and "allow_userns cannot go with" in done.stderr


@pytest.mark.parametrize(
    "attempt",
    [
        "umount a/b/secret",
        "umount -l .git",
        "mount -o remount,bind,rw .git",
        "mount --bind . /var/tmp",
        "mount --move .git /var/tmp",
        "mv .git g",
        "mv a z",
        "rm a/b/secret",
    ],
)
def test_masks_and_read_only_mounts_stay_locked_in_a_nested_namespace(user, attempt):
    """The control makes the same mounts for itself, where they are not locked."""
    script = f"{attempt} && echo done; cat a/b/secret; echo x > .git/config"
    done = nested(user, script, "--hide", "a/b/secret")
    assert done.stdout == "" and ".git/config: Read-only file system" in done.stderr
    for name in ".git/config", "a/b/secret":
        assert (user.workspace / name).read_text() == "original"

    own = "mount --bind -o ro .git .git; mount --bind /dev/null a/b/secret; "
    copy = "cp -r . /tmp/copy; cd /tmp/copy; " + (own if "mount" in attempt else "")
    assert nested(user, f"{copy}{attempt} && echo done").stdout == "done\n"


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        ("pivot_root", "EPERM"),
        ("unshare 0x2000000", "EPERM"),  # A cgroup namespace.
        ("unshare 0x100000", "EPERM"),  # A mount namespace that starts empty.
        ("open_tree 0 0 2", "EPERM"),  # The same, from one tree.
        ("fsmount 0 2", "EPERM"),
        ("move_mount 0 0 0 0 0x200", "EPERM"),  # Beneath another mount.
        ("clone3", "ENOSYS"),
    ],
)
def test_a_nested_namespace_cannot_shed_the_sandboxs_mounts(user, call, answer):
    command = [program("try_call"), "--dry", "native", *call.split()]
    assert user.native(*command).stdout == "ok\n"
    assert user.run(*command, flags=NESTING).stdout == answer + "\n"


def test_a_read_only_execution_stays_so_in_a_nested_namespace(user):
    session = user.corral("session", "start", *NESTING).stdout.strip()
    script = 'mount -o remount,bind,rw "$PWD"; touch made'
    try:
        for options, made in (["--read-only"], False), ([], True):
            words = ["session", "exec", session, *options, "--", "unshare", "-Urm"]
            done = user.corral(*words, "sh", "-c", script)
            assert ("Read-only file system" not in done.stderr) == made
            assert (user.workspace / "made").exists() == made
    finally:
        user.corral("session", "close", session)


def test_corral_inside_keeps_its_own_boundary(user):
    script = """
        cat /tmp/outer; echo x > .git/config; cat a/b/secret
        mkdir c d; touch c/f; ln c/f d/f && echo linked; echo $CORRAL_SANDBOX
        unshare -Ur python3 -c "
import os
os.chroot('c'); os.chdir('../' * 20); os.chroot('.')
print(os.path.exists('/tmp/outer'), os.path.exists('/usr'))"
    """
    outer = 'echo outer > /tmp/outer; "$0" run --allow-userns --hide a/b/secret -- sh -c "$1"'
    done = user.run("sh", "-c", outer, CORRAL, script, flags=[*NESTING, "--read", BIN])
    assert done.stdout == "linked\nworkspace-write\nFalse True\n", done.stderr
    assert (user.workspace / ".git/config").read_text() == "original"


def test_corral_inside_has_every_boundary_and_true_links(user):
    require = ["filesystem", "network", "process_tree", "nested_namespaces"]
    policy = user.policy({"require": require})
    inner = [CORRAL, "run", *policy, "--", "ln", "a/b/secret", "a/link"]
    done = user.run(*inner, flags=[*NESTING, "--read", policy[1]])
    assert (done.returncode, done.stderr) == (0, "")
    done = user.run(*inner, flags=["--read", policy[1]])
    assert done.returncode == 125 and "--allow-userns" in done.stderr


def test_corral_inside_can_filter_a_network_that_it_is_given(user):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        client = ["--", "bash", "-c", f": > /dev/tcp/localhost/{port}"]
        flags = [*NESTING, "--share-network", "--read", BIN]
        assert "Connection refused" in user.run(CORRAL, "run", *client, flags=flags).stderr
        done = user.run(CORRAL, "run", "--allow-host", f"localhost:{port}", *client, flags=flags)
        assert (done.returncode, done.stderr) == (0, "")


def test_only_one_of_two_nested_sandboxes_can_have_a_broker(user):
    inner = [CORRAL, "run", "--forbid", "tac", "--", "true"]
    assert user.run(*inner, flags=NESTING).returncode == 0
    done = user.run(*inner, flags=[*NESTING, "--forbid", "tac"])
    assert done.returncode == 125 and "mounts alone can enforce" in done.stderr


def test_the_broker_leaves_a_nested_namespace_to_its_mounts(user):
    rule = {"path": "${workspace}/a", "action": "allow", "modifiers": ["create_only"]}
    flags = user.policy({"files": [rule]})
    assert nested(user, "echo 1 > a/served", *flags, kinds="-Ur").returncode == 0
    assert "Read-only file system" in nested(user, "echo 2 > a/refused", *flags).stderr
    assert nested(user, "mount -t tmpfs own a; echo 3 > a/own; cat a/*", *flags).stdout == "3\n"
    assert sorted(os.listdir(user.workspace / "a")) == ["b", "served"]


def test_git_commits_beside_nesting_and_its_configuration_stays_closed(user):
    shutil.rmtree(user.workspace / ".git")
    assert user.sh("git init -q").returncode == 0
    script = """
        git add a && git -c user.name=a -c user.email=a@example.test commit -qm first
        unshare -Urm sh -c 'git log --format=%s; git config core.pager x || mv .git g || echo kept'
    """
    done = user.sh(script, flags=[*NESTING, "--allow-git-commit"])
    assert done.stdout == "first\nkept\n", done.stderr


def test_corral_inside_runs_under_the_limits_of_both(user):
    limits = ["--pids", "200", "--memory", "2G"]
    done = user.run(CORRAL, "run", *limits, "--", "echo", "ran", flags=[*NESTING, *limits])
    assert (done.returncode, done.stdout) == (0, "ran\n"), done.stderr


def test_command_rules_hold_in_a_nested_namespace(user):
    rule = {"prefix": ["id", "-g"], "action": "deny"}
    flags = user.policy({"commands": {"forbidden": ["tac"], "rules": [rule]}})
    write(
        user.workspace / "script",
        "mount -t tmpfs own a; cp /usr/bin/id a; a/id -u; a/id -g; umount /usr/bin/tac; echo x|tac",
    )
    assert nested(user, "sh script", *flags).stdout == "0\n"
    assert nested(user, "sh script").stdout == "0\n0\nx\n"


def test_a_nested_network_leads_nowhere_and_has_its_own_loopback(user):
    source = """
import fcntl, socket, struct, sys
address = "127.0.0.1", int(sys.argv[1])
if sys.argv[2:]:
    fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
print(socket.socket().connect_ex(address))
"""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        flags = [*NESTING, "--allow-host", f"localhost:{port}"]
        done = user.run("unshare", "-Urn", "python3", "-Sc", source, port, "up", flags=flags)
        assert done.stdout == "111\n"
        assert (
            user.run("unshare", "-Ur", "python3", "-Sc", source, port, flags=flags).stdout == "0\n"
        )


def test_a_shared_network_keeps_its_abstract_sockets_out_with_nesting(user):
    name = f"\0{user.root}"
    source = f"import socket; print(socket.socket(socket.AF_UNIX).connect_ex({name!r}))"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name)
        server.listen()
        assert user.native("python3", "-Sc", source).stdout == "0\n"
        done, report = user.report("python3", "-Sc", source, flags=[*NESTING, "--share-network"])
    evidence = report["evidence"]
    claimed = any("abstract" in seen["text"] for seen in evidence["observations"])
    admitted = any("abstract" in caveat["text"] for caveat in evidence["caveats"])
    assert (done.stdout, admitted) == (("1\n", False) if claimed else ("0\n", True))


def render(user, *options, flags=()):
    page = "<body><script>document.write('sum ' + 6 * 7)</script>"
    write(user.workspace / "page.html", page)
    words = ["--headless", "--disable-gpu", *options, "--dump-dom", "--screenshot=page.png"]
    return user.run("chromium", *words, "page.html", flags=flags)


@pytest.mark.heavy
@pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
@pytest.mark.parametrize(("options", "flags"), [([], NESTING), (["--no-sandbox"], [])])
def test_chromium_renders_a_local_page(user, options, flags):
    done = render(user, *options, flags=flags)
    assert done.returncode == 0 and "sum 42" in done.stdout, done.stderr
    assert (user.workspace / "page.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.heavy
@pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
def test_chromium_is_told_which_option_its_own_sandbox_needs(user):
    done = render(user)
    assert done.returncode != 0 and "add --allow-userns" in done.stderr
