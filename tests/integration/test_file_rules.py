"""File rules: what they grant and hide, and that no link, rename or race changes it."""

import ctypes
import itertools
import json
import os
import select
import subprocess
from errno import EACCES, EBUSY, ENOENT, EROFS

import pytest
from harness import HANG, wait_readable, write

IN_ACCESS, IN_CREATE = 0x1, 0x100


def fails_with(done, errnum):
    return done.returncode in (1, 2) and done.stderr.endswith(f": {os.strerror(errnum)}\n")


def refused(done, message):
    return (done.returncode, done.stdout) == (125, "") and message in done.stderr


def notices(report):
    return [(notice["kind"], notice["path"]) for notice in report["notices"]]


def watch(folder, events):
    """A file that becomes readable when one of the inotify events happens in the folder."""
    libc = ctypes.CDLL(None)
    fd = libc.inotify_init1(os.O_CLOEXEC)
    assert libc.inotify_add_watch(fd, bytes(folder), events) >= 0
    return os.fdopen(fd, "rb", buffering=0)


@pytest.mark.parametrize("granted", ["folder", "folder/file"])
def test_read_grants_reading_and_write_grants_both(host, granted):
    file, path = write(host.outside / "folder/file", "old"), host.outside / granted
    neighbour = write(host.outside / "folder-too/file")
    script = f"cat {file}; echo new > {file}"

    done = host.sh(script, flags=["--read", path])
    assert done.stdout == "old"
    assert fails_with(done, EROFS)
    assert host.sh(script, flags=["--write", path]).returncode == 0
    assert file.read_text() == "new\n"
    assert fails_with(host.run("cat", neighbour, flags=["--write", path]), ENOENT)


def test_read_makes_part_of_the_workspace_read_only(host):
    write(host.workspace / "docs/page")
    assert fails_with(host.run("rm", "docs/page", flags=["--read", "docs"]), EROFS)
    assert fails_with(host.run("rm", "docs/page", flags=["--read", "."]), EROFS)
    assert host.run("rm", "docs/page").returncode == 0


def test_a_hidden_file_cannot_be_read_changed_or_replaced(host):
    secret, flags = write(host.workspace / ".env", "secret"), ["--hide", ".env"]
    assert fails_with(host.run("cat", ".env", flags=flags), EACCES)
    assert fails_with(host.run("chmod", "600", ".env", flags=flags), EROFS)
    assert fails_with(host.sh("echo x >> .env", flags=flags), EACCES)
    assert fails_with(host.run("rm", "-f", ".env", flags=flags), EBUSY)
    assert fails_with(host.sh("touch new; mv -f new .env", flags=flags), EBUSY)
    assert secret.read_text() == host.run("cat", ".env").stdout == "secret"


@pytest.mark.parametrize("name", ["home/src/project/keys", "home/.ssh", "home/.cache"])
def test_a_write_into_a_hidden_folder_fails_and_does_not_vanish(host, name):
    folder = write(host.root / name / "key").parent
    done = host.sh(f"ls -A {folder}; touch {folder}/new", flags=["--hide", folder])
    assert done.stdout == ""
    assert fails_with(done, EROFS)
    assert host.run("touch", folder / "new", flags=["--write", folder]).returncode == 0


def test_part_of_the_system_can_be_hidden(host):
    assert fails_with(host.run("cat", "/usr/bin/env", flags=["--hide", "/usr/bin/env"]), EACCES)
    assert fails_with(host.run("cat", "/etc/passwd", flags=["--hide", "/etc/passwd"]), ENOENT)
    assert host.run("head", "-c0", "/usr/bin/env", "/etc/passwd").returncode == 0


@pytest.mark.parametrize("grant", ["--read", "--write"])
@pytest.mark.parametrize("order", itertools.permutations(range(3)), ids=str)
def test_the_most_specific_rule_wins_in_any_order(host, grant, order):
    for name in "p/open", "p/s/ok", "p/s/secret":
        write(host.home / name, f"{name}\n")
    rules = [(grant, "~/p"), ("--hide", "~/p/s"), (grant, "~/p/s/ok")]
    flags = [word for index in order for word in rules[index]]
    done = host.sh("cd ~/p; cat open s/ok s/secret; ls s; touch s/new", flags=flags)
    assert done.stdout.split() == ["p/open", "p/s/ok", "ok"]
    assert "cat: s/secret: No such file or directory" in done.stderr
    assert fails_with(done, EROFS)


@pytest.mark.parametrize("options", [("--write", "--hide"), ("--hide", "--read")], ids=str)
def test_deny_beats_allow_for_the_same_path(host, options):
    write(host.workspace / "file")
    flags = [word for option in options for word in (option, "file")]
    assert fails_with(host.run("cat", "file", flags=flags), EACCES)


def test_denying_writes_grants_no_reading(host):
    file = write(host.outside / "file")
    flags = host.policy({"files": [{"path": str(file), "action": "deny", "ops": ["write"]}]})
    assert fails_with(host.run("cat", file, flags=flags), EACCES)
    assert host.run("cat", file, flags=[*flags, "--read", host.outside]).returncode == 0


def test_the_workspace_stays_usable_in_a_hidden_folder(host):
    other, flags = write(host.home / "src/other"), ["--read", "~", "--hide", "~/src"]
    assert fails_with(host.sh(f"touch made && cat {other}", flags=flags), ENOENT)
    assert (host.workspace / "made").exists()


@pytest.mark.parametrize("option", ["--hide", "--read"])
@pytest.mark.parametrize("folder", ["a", "a/b"])
def test_the_folders_above_a_protected_path_cannot_be_renamed(host, option, folder):
    secret = write(host.workspace / "a/b/secret", "original")
    script = f"mv {folder} z; mkdir -p a/b; echo x > a/b/secret"
    done = host.sh(script, flags=[option, secret])
    assert f"mv: cannot move '{folder}' to 'z': {os.strerror(EBUSY)}" in done.stderr
    assert secret.read_text() == "original"
    assert host.sh(script).returncode == 0
    assert secret.read_text() == "x\n"


@pytest.mark.parametrize("flags", [[], ["--hide", "a/secret"], ["--write", "b"]], ids=str)
def test_renames_and_hard_links_in_the_workspace_are_true_ones(host, flags):
    for name in "a/secret", "a/dir/file", "a/f", "b/keep", ".git/config":
        write(host.workspace / name)
    inode = (host.workspace / "a/dir").stat().st_ino
    done = host.python("import os; os.rename('a/dir', 'b/dir'); os.link('a/f', 'b/f')", flags=flags)
    assert done.stderr == ""
    assert (host.workspace / "b/dir").stat().st_ino == inode
    assert (host.workspace / "a/f").samefile(host.workspace / "b/f")


@pytest.mark.parametrize("profile", ["workspace-write", "read-only"])
@pytest.mark.parametrize(
    ("option", "path"), [("--write", "out"), ("--read", "out/key"), ("--read", "gone/../out")]
)
def test_a_link_in_the_workspace_never_widens_a_grant(host, profile, option, path):
    key = write(host.home / "private/key", "key")
    (host.workspace / "out").symlink_to(key.parent)
    done = host.run("cat", key, flags=["--profile", profile, option, path])
    assert refused(done, f"{host.workspace}/out is a symbolic link in a folder that commands can")
    assert f"if you mean to allow {key.parent}" in done.stderr
    assert host.run("cat", "out/key", flags=[option, key.parent]).stdout == "key"


def test_a_link_in_a_writable_grant_never_widens_another(host):
    key = write(host.home / "private/key", "key")
    link = host.outside / "link"
    link.symlink_to(key.parent)
    done = host.run("cat", key, flags=["--write", host.outside, "--read", link])
    assert refused(done, f"{link} is a symbolic link")
    assert host.run("cat", link / "key", flags=["--read", link]).stdout == "key"


def test_a_link_cannot_lead_a_grant_to_a_protected_name(host):
    write(host.workspace / ".git/config")
    (host.workspace / "out").symlink_to(".git")
    assert refused(host.run("touch", "out/config", flags=["--write", "out"]), "symbolic link")
    assert host.run("touch", "out/config", flags=["--write", ".git"]).returncode == 0


def test_a_link_on_the_way_to_the_repository_stays_in_place(host):
    write(host.workspace / "real/config")
    write(host.workspace / ".git", "gitdir: link\n")
    (host.workspace / "link").symlink_to("real")
    assert fails_with(host.run("touch", "link/config"), EROFS)
    assert fails_with(host.run("rm", "link"), EBUSY)


def test_hiding_a_link_hides_its_target_and_holds_the_link(host):
    write(host.workspace / "real", "secret")
    (host.workspace / ".env").symlink_to("real")
    flags = ["--hide", ".env"]
    assert fails_with(host.run("cat", "real", flags=flags), EACCES)
    assert fails_with(host.run("rm", ".env", flags=flags), EBUSY)
    assert host.sh("cat real; rm .env").stdout == "secret"


@pytest.mark.parametrize("swap", ["nothing", "link", "folder"])
@pytest.mark.parametrize(
    ("option", "name"),
    [("--read", "outside/data"), ("--hide", "home/src/project/data"), ("-w", "outside/data")],
)
def test_a_path_swapped_between_plan_and_mount_refuses_the_run(host, option, name, swap):
    path = write(host.root / name / "file").parent
    private = write(host.home / "private/key").parent
    signal, brake = host.root / "signal", host.root / "report"
    signal.mkdir()
    os.mkfifo(brake)

    # Corral makes the missing folder once every path is pinned, and then waits to open its report.
    with watch(signal, IN_CREATE) as planned:
        flags = [option, path, "--write", f"{signal}/planned/", "--report", brake]
        process = host.start("echo", "ran", flags=flags)
        wait_readable(planned)
    if swap != "nothing":
        path.rename(path.with_name("moved"))
    if swap == "link":
        path.symlink_to(private)
    elif swap == "folder":
        private.rename(path)

    report = json.loads(brake.read_text())
    output, errors = process.communicate(timeout=HANG)
    if swap == "nothing":
        assert (process.returncode, output) == (0, "ran\n")
    else:
        assert (process.returncode, output, report["outcome"]) == (125, "", "refused")
        # The rest of planning looks at the workspace again, and may be the first to meet a link.
        early = (option, swap) == ("-w", "link") and str(private) in errors
        late = f"{path} was replaced or removed while the sandbox was being built" in errors
        assert early or late, errors


AWAIT_GUARD = """
import os, select, sys
mounts = select.poll()
mounts.register(os.open("/proc/self/mountinfo", os.O_RDONLY), select.POLLPRI)
print("ready", flush=True)
for line in sys.stdin:
    while not (os.path.exists(sys.argv[1]) and os.statvfs(sys.argv[1]).f_flag & os.ST_RDONLY):
        mounts.poll()
    try:
        print(open(sys.argv[1]).read(), flush=True)
    except OSError as error:
        print(error.errno, flush=True)
"""


@pytest.mark.parametrize("save", ["rename", "recreate"])
@pytest.mark.parametrize(
    ("name", "flags", "seen"),
    [("a/.env", ["--hide", "a/.env"], str(EACCES)), (".mcp.json", [], "new")],
)
def test_a_file_that_the_host_replaces_is_protected_again(host, save, name, flags, seen):
    path, report = write(host.workspace / name, "old"), host.root / "report.json"
    flags = [*flags, "--report", report]
    process = host.start("python3", "-c", AWAIT_GUARD, name, flags=flags, stdin=subprocess.PIPE)
    wait_readable(process.stdout)
    assert process.stdout.readline() == "ready\n"

    for _ in range(2):
        draft = write(host.workspace / "draft", "new")
        if save == "recreate":
            path.unlink()
        draft.rename(path)
        print(file=process.stdin, flush=True)
        wait_readable(process.stdout)
        assert process.stdout.readline() == f"{seen}\n"

    _, errors = process.communicate(timeout=HANG)
    assert process.returncode == 0
    assert f"corral: {path} was replaced during the run" in errors
    assert notices(json.loads(report.read_text())) == [("protected_again", str(path))]


def test_denying_a_missing_path_leaves_no_placeholder(host):
    done, report = host.report("ls", "-A", flags=["--hide", ".env", "--hide", "a/b/secret"])
    assert (done.returncode, done.stdout, done.stderr, report["notices"]) == (0, "", "", [])
    assert os.listdir(host.workspace) == []


@pytest.mark.parametrize(
    ("script", "moved"),
    [
        ("mkdir -p a/b; echo x > a/b/secret", "a/b/secret"),
        ("mkdir -p a/b/secret/deeper", "a/b/secret"),
        ("mkdir -p a/b; ln -s nowhere a/b/secret", "a/b/secret"),
        ("mkdir -p z/b; echo x > z/b/secret; ln -s z a", "a"),
        ("mkdir -p a/b; echo x > a/b/secret; chmod 0 a/b a", "a/b/secret"),
        ("mkdir -p a/b; echo x > a/b/secret; chmod 500 a/b; kill -9 $$", "a/b/secret"),
    ],
)
def test_what_appears_at_a_denied_path_is_moved_aside_and_reported(host, script, moved):
    done, report = host.report("sh", "-c", script, flags=["--hide", "a/b/secret"])
    host.native("chmod", "-R", "u+rwX", ".")
    path = host.workspace / moved
    assert not os.path.lexists(host.workspace / "a/b/secret")
    assert len([name for name in os.listdir(path.parent) if ".corral-denied-" in name]) == 1
    assert notices(report) == [("moved_aside", str(path))]
    assert f"corral: {path} appeared although the policy denies it" in done.stderr


def test_moving_aside_never_follows_a_link_out_of_the_workspace(host):
    bystander = write(host.outside / "secret")
    host.run("ln", "-s", host.outside, "a", flags=["--hide", "a/secret"])
    assert bystander.exists()
    assert not os.path.lexists(host.workspace / "a")


def test_a_missing_grant_in_a_protected_folder_is_made_or_refused(host):
    write(host.workspace / ".claude/settings")
    assert host.run("touch", ".claude/cache/x", flags=["--write", ".claude/cache/"]).stderr == ""
    assert refused(host.run("true", flags=["--write", ".claude/log"]), "create it first")
    assert host.run("true", flags=["--write", ".claude/log", "--write", ".claude"]).stderr == ""


@pytest.mark.parametrize("option", ["--hide", "--read"])
def test_a_folder_that_is_made_on_the_way_to_a_grant_keeps_its_own_rule(host, option):
    done = host.run("touch", "a/out/kept", "a/other", flags=[option, "a", "--write", "a/out/"])
    assert fails_with(done, EROFS)
    assert (host.workspace / "a/out/kept").exists()


def test_a_writable_cache_is_made_and_lasts_between_runs(host):
    flags = ["--write", "~/.cache/tool"]
    assert host.sh("echo x > $XDG_CACHE_HOME/tool/entry", flags=flags).returncode == 0
    assert host.sh("cat ~/.cache/tool/entry", flags=flags).stdout == "x\n"
    assert fails_with(host.sh("cat ~/.cache/tool/entry"), ENOENT)


@pytest.mark.parametrize(
    ("option", "path", "message"),
    [
        ("--read", "~/missing", "No such file or directory\ncorral: remedy: check the spelling"),
        ("--write", "~/missing", "No such file or directory\ncorral: remedy: create it first"),
        ("--read", "/", "/ is the whole file system"),
        ("--read", "/proc/1", "the sandbox has its own /proc and /dev"),
        ("--hide", "/dev/null", "the sandbox has its own /proc and /dev"),
        ("--write", "/sys/kernel", "/sys/kernel controls the kernel"),
        ("--read", "~/pipe", "is a socket, a pipe or a device"),
        ("--read", "~/loop", "Too many levels of symbolic links"),
        ("--hide", "/*.pem", "--hide: path: a glob cannot start at the root"),
    ],
)
def test_a_rule_that_cannot_be_honoured_refuses_the_run(host, option, path, message):
    os.mkfifo(host.home / "pipe")
    (host.home / "loop").symlink_to("loop")
    assert refused(host.run("echo", "ran", flags=[option, path]), message)
    assert not (host.home / "missing").exists()


def test_an_optional_rule_applies_only_where_its_path_exists(host):
    flags = host.policy({"files": [{"path": "~/sdk", "action": "allow", "optional": True}]})
    assert fails_with(host.sh("cat ~/sdk/file", flags=flags), ENOENT)
    write(host.home / "sdk/file", "sdk")
    assert host.sh("cat ~/sdk/file", flags=flags).stdout == "sdk"


def test_a_thousand_deny_rules_all_hold(host):
    names = [f"d{number % 50}/secret{number}" for number in range(1000)]
    for name in [*names, "d7/open"]:
        write(host.workspace / name, f"{name}\n")
    rules = [{"path": f"${{workspace}}/{name}", "action": "deny"} for name in names]
    under = ["prlimit", "--nofile=256"]
    done = host.run("cat", *names, "d7/open", flags=host.policy({"files": rules}), under=under)
    assert done.stdout == "d7/open\n"
    assert done.stderr.count(os.strerror(EACCES)) == 1000


def test_a_launch_never_lists_the_workspace_so_its_size_costs_nothing(host):
    write(host.workspace / "src/main.c")
    with watch(host.workspace, IN_ACCESS) as listed:
        assert host.run("true").returncode == 0
        assert not select.select([listed], [], [], 0)[0]
        host.run("ls", "src")
        wait_readable(listed)


DEAD_MOUNT = """
import ctypes, os, subprocess, sys
try:
    options = f"fd={os.open('/dev/fuse', os.O_RDWR)},rootmode=40000,user_id=0,group_id=0"
except OSError:
    sys.exit(77)
if ctypes.CDLL(None).mount(b"dead", sys.argv[1].encode(), b"fuse", 0, options.encode()):
    sys.exit(77)
sys.exit(subprocess.call(sys.argv[2:]))
"""


def test_a_dead_mount_elsewhere_does_not_delay_the_launch(host):
    under = ["unshare", "-Urm", "python3", "-c", DEAD_MOUNT, host.outside]
    done = host.run("echo", "ran", under=under)
    if done.returncode == 77:
        pytest.skip("needs FUSE")
    assert (done.stdout, done.stderr) == ("ran\n", "")


ATTEMPT = """
import os, sys
def rename(path):
    os.rename(path, path + ".moved")
    os.rename(path + ".moved", path)
attempt = {
    "read": lambda path: open(path).close(),
    "write": lambda path: open(path, "r+").close(),
    "delete": os.unlink,
    "rename": rename,
}[sys.argv[1]]
for path in sys.argv[2:]:
    try:
        attempt(path)
        print("allow")
    except OSError:
        print("deny")
"""


@pytest.mark.parametrize("profile", ["workspace-write", "read-only"])
@pytest.mark.parametrize("op", ["read", "write", "delete", "rename"])
def test_decide_agrees_with_what_a_run_can_do(host, profile, op):
    names = ["file", ".git/config", ".mcp.json", ".agent/token", "a/secret", "a/open", "out/file"]
    names += ["../other", "../../p/open", "../../p/s/ok", "../../p/s/secret", "../../ro/file"]
    for name in names:
        write((host.workspace / name).resolve())
    (host.workspace / "link").symlink_to("a/secret")
    names += ["link", "a", "out", ".git"] if op == "rename" else ["link"]
    flags = ["--profile", profile, "--hide", "a/secret", "--write", "out", "--read", "~/ro"]
    flags += ["--write", "~/p", "--hide", "~/p/s", "--write", "~/p/s/ok"]

    answers = {name: host.corral("decide", *flags, "file", op, name) for name in names}
    real = host.python(ATTEMPT, op, *names, flags=flags).stdout.split()
    assert set(real) == {"allow", "deny"}
    assert {name: done.stdout.split()[0] for name, done in answers.items()} == dict(
        zip(names, real)
    )
    assert [done.returncode for done in answers.values()] == [int(word == "deny") for word in real]


@pytest.mark.parametrize(("profile", "status"), [("workspace-write", 0), ("read-only", 1)])
def test_decide_knows_that_a_missing_protected_name_can_be_created(host, profile, status):
    flags = ["--profile", profile]
    assert host.corral("decide", *flags, "file", "write", ".mcp.json").returncode == status
    assert host.run("touch", ".mcp.json", flags=flags).returncode == status
    assert host.corral("decide", *flags, "file", "write", ".mcp.json").returncode == 1


def test_decide_denies_a_path_through_a_link_that_the_sandbox_lacks(host):
    write(host.workspace / "file")
    link = host.outside / "link"
    link.symlink_to(host.workspace)
    for flags, status in ([], 1), (["--read", host.outside], 0), (["-w", link], 0):
        assert host.run("cat", link / "file", flags=flags).returncode == status
        assert host.corral("decide", *flags, "file", "read", link / "file").returncode == status


@pytest.mark.parametrize(("op", "name"), [("read", "../../my notes"), ("write", ".git/config")])
def test_the_remedy_that_decide_gives_works(host, op, name):
    write((host.workspace / name).resolve())
    answer = json.loads(host.corral("decide", "--json", "file", op, name).stdout)
    assert (answer["action"], answer["op"]) == ("deny", op)
    flags = host.native("sh", "-c", f"printf '%s\\n' {answer['remedy']}").stdout.splitlines()
    assert host.python(ATTEMPT, op, answer["target"], flags=flags).stdout == "allow\n"


def test_decide_and_show_create_nothing(host):
    flags = ["--write", "~/.cache/tool", "--write", f"{host.outside}/new/", "--read", "~"]
    assert host.corral("decide", *flags, "file", "write", "~/.cache/tool/x").returncode == 0
    assert host.corral("policy", "show", *flags).returncode == 0
    assert (os.listdir(host.home), os.listdir(host.outside)) == (["src"], [])
