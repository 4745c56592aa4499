"""corral-bwrap beside bubblewrap: a table of cases, and lists of options made from a seed.

CORRAL_BWRAP_SEEDS=0:500 runs that range of seeds, each of ten lists, instead of the first eight.
"""

import os
import random
import re
import shlex
import subprocess

import pytest
from twins import CAT, OURS, SYSTEM, THEIRS, compare, furnished, needs_bubblewrap

pytestmark = needs_bubblewrap

# Each runs `cat`, and is looked at while it does.
WORKING = {
    "namespaces": """
        --unshare-all
        --unshare-all --share-net
        --share-net --unshare-net --unshare-ipc --unshare-cgroup
        --unshare-user-try --unshare-cgroup-try --unshare-uts --hostname a --hostname b
        --unshare-pid --as-pid-1 --new-session --die-with-parent
        --unshare-user --disable-userns --assert-userns-disabled
        --not-a-security-boundary
    """,
    "ids": """
        --unshare-user --uid 5 --gid 6
        --unshare-user --uid 0 --gid 0 --dev /dev
        --unshare-user --uid 1 --uid 2 --dev /dev --disable-userns
    """,
    "capabilities": """
        --cap-drop ALL
        --cap-add ALL
        --cap-add CAP_CHOWN --cap-drop cap_kill
        --cap-drop all --cap-add 5
        --cap-add 63
        --unshare-user --cap-add ALL --unshare-pid
        --unshare-user --uid 5 --dev /dev --cap-drop ALL --cap-add CAP_NET_RAW
    """,
    "environment": """
        --clearenv --setenv A 'b c' --setenv B '' --unsetenv A
        --setenv HOME /h --dir /h --unsetenv PATH
        --dir /a --chdir / --chdir a/../a --level-prefix
        --argv0 /bin/cat
    """,
    "binds": """
        --bind folder /a --ro-bind data /b/c --dev-bind link /d/
        --bind-try missing /a/b --ro-bind-try missing /c --dev-bind-try data d/../e
        --bind-fd 24 /a --ro-bind-fd 20 /b
        --bind /proc/self/fd/24 /a
        --bind folder /
        --bind folder /x --dir /a --dir /x/l/made
        --bind folder /a --remount-ro /a --tmpfs /a/a
    """,
    "new_files": """
        --perms 750 --dir /a/b --perms 604 --file 20 /c/d --perms 4711 --dir /e/f
        --bind-data 20 /a/b --perms 4755 --ro-bind-data 21 /c
        --symlink x /a/l --symlink x /a/l --dir /b --chmod 1777 /b
        --perms 700 --size 1000000 --tmpfs /a/b --size 0x2000 --perms 1777 --tmpfs /c
        --tmpfs / --tmpfs /a/b/..
    """,
    "system": """
        --proc /a/proc --dev /b/dev
        --unshare-pid --proc /proc --unshare-ipc --mqueue /a/mq
    """,
    "overlays": """
        --overlay-src low --overlay-src 'high:er,\\' --ro-overlay /a/b
        --overlay-src low --tmp-overlay /a --dir /a/a/new
        --overlay-src low --overlay-src folder --overlay upper work /a --file 20 /a/new
    """,
    "descriptors": """
        --info-fd 26 --json-status-fd 27
        --info-fd 26 --json-status-fd 27 --unshare-all
        --block-fd 20 --sync-fd 21
        --sync-fd 21 --unshare-pid --as-pid-1
        --file 20 /lock --lock-file /lock --lock-file /cat
        --seccomp 22 --seccomp 23 --unshare-pid
        --add-seccomp-fd 22 --add-seccomp-fd 23
        --sync-fd 22 --add-seccomp-fd 22 --block-fd 20 --file 20 /a --unshare-pid
    """,
}

REFUSED = {
    "options": """
        -x
        --bogus
        --bind=a
        --args x
        --args -1
        --args 99
        --sync-fd ''
        --uid x
        --gid 2147483648
        --argv0 a --argv0 b
        --cap-add chown
        --cap-drop 64
        --setenv a=b c
        --unsetenv ''
        --file-label a
        --level-prefix --exec-label a
    """,
    "modifiers": """
        --perms 9
        --perms 10000
        --perms 7 --perms 7
        --perms 7 --size 1 --bind folder /a
        --perms 7 --overlay-src low
        --size 0
        --size 1k
        --size +1
        --size 9223372036854775808
        --size 1 --size 1
        --size 1 --perms 7 --dir /a
        --chmod 8 /
        --overlay-src low
        --tmp-overlay /a
        --overlay upper work /a
        --overlay-src low --ro-overlay /a
    """,
    "combinations": """
        --userns-block-fd 20
        --userns-block-fd 20 --unshare-user
        --userns-block-fd 20 --unshare-user --info-fd 26 --disable-userns
        --userns 20 --unshare-user
        --userns 20 --unshare-all
        --disable-userns
        --hostname a
        --as-pid-1
        --as-pid-1 --unshare-pid --lock-file /cat
        --seccomp 22 --add-seccomp-fd 23
        --add-seccomp-fd 22 --seccomp 23
    """,
    "set_up": f"""
        --userns 20
        --userns 99
        --assert-userns-disabled
        --unshare-uts --hostname {"x" * 70}
        --chdir /missing --json-status-fd 27
        --seccomp 20
        --seccomp 99
        --add-seccomp-fd 20
        --block-fd 22 --seccomp 23 --file 21 /cat/x
    """,
    "sources": """
        --dir /a --file 20 /a --bind missing /a --info-fd 26
        --bind-try data/x /a
        --bind '' /a
        --bind-fd 99 /a
        --file 99 /a
        --bind-data 24 /a
        --overlay-src missing --tmp-overlay /a
        --overlay-src data --tmp-overlay /a
        --overlay-src low --overlay-src low --ro-overlay /a
    """,
    "destinations": """
        --dir /a --bind data /a
        --file 20 /a --bind folder /a
        --symlink b /a --tmpfs /a
        --symlink b /a --dir /a
        --symlink b /a --dir /a/b
        --symlink b /a --file 20 /a
        --symlink b /a --symlink c /a
        --symlink b /a --chmod 7 /a
        --symlink b /
        --symlink '' /a
        --ro-bind folder /a --dir /a/new
        --ro-bind folder /a --proc /a/new/proc
        --ro-bind folder /a --chmod 700 /a
        --chmod 700 /a/b
        --remount-ro /a/b
        --dir /a --remount-ro /a
    """,
}


def cases(text):
    return [shlex.split(line) for line in text.strip().splitlines()]


@pytest.mark.parametrize("group", WORKING)
def test_the_same_sandbox(host, group):
    for options in cases(WORKING[group]):
        assert compare(host, [*options, *CAT])["exit"] == 0, options


@pytest.mark.parametrize("group", REFUSED)
def test_the_same_refusal(host, group):
    for options in cases(REFUSED[group]):
        seen = compare(host, [*options, *CAT])
        assert seen["exit"] == 1 and "bwrap: " in seen["errors"], options


@pytest.mark.parametrize("reaper", [[], ["--unshare-pid"]])
@pytest.mark.parametrize(
    ("command", "status"),
    [("sh -c 'exit 7'", 7), ("sh -c 'kill -9 $$'", 137), ("missing", 1), ("/usr", 1)],
)
def test_the_same_exit(host, reaper, command, status):
    options = [*SYSTEM, *reaper, "--json-status-fd", "27", *shlex.split(command)]
    assert compare(host, options)["exit"] == status


@pytest.mark.parametrize(
    "arguments",
    [
        b"",
        b"--dir\0/a b\0--setenv\0A\0\0",
        b"--dir\0/unended",
        b"--dir\0/a\0stray\0--bogus\0",
        b"--dir\0",
        b"--args\x0020\0",
        b"--perms\x00700\0",
        pytest.param(b"--clearenv\0" * 9000, id="too many"),
    ],
)
def test_the_same_from_a_file_of_arguments(host, arguments):
    compare(host, ["--args", "25", *CAT], arguments=arguments)


# What a shell sets up around the program, whose name and system folders are "$@".
SURROUNDINGS = {
    "closed streams": """
        "$@" --unshare-pid --proc /proc sh -c 'ls /proc/$$/fd >&5; exit 3' 5>&1 <&- >&- 2>&-
        "$@" --sync-fd 5 --lock-file /usr sh -c 'exit 3' 5<data <&- >&- 2>&-
    """,
    "low descriptors": """
        "$@" --file 0 /a --unshare-pid --proc /proc sh -c 'cat /a; ls /proc/$$/fd; exit 3' <data
        "$@" --file 3 /a --sync-fd 3 --unshare-pid sh -c 'cat /a; exit 3' 3<data
        "$@" --block-fd 3 --add-seccomp-fd 3 sh -c 'exit 3' 3<filter
        ulimit -n 20; "$@" $(seq -f '--bind data /m/%g' 100) sh -c 'ls /m; exit 3'
    """,
    "working directories": """
        cd link; "$@" --bind . "$(pwd -P)" sh -c 'pwd; exit 3'
        cd empty; rmdir ../empty; "$@" sh -c 'pwd; exit 3'
    """,
    "closed folders": """
        exec 5<folder/f; chmod 0 folder; "$@" --bind-fd 5 /a sh -c 'cat /a; exit 3'
        exec 5<folder/a; chmod 0 folder; "$@" --bind /dev/fd/5 /a sh -c 'ls /a; exit 3'
        exec 5<folder; chmod 0 folder; "$@" --bind /dev/fd/5/a/ /a sh -c 'ls /a; exit 3'
        chmod 0 low; cd empty; rmdir ../empty; "$@" --bind $OLDPWD/low/f /a sh -c 'cat /a; exit 3'
    """,
    "special sources": """
        mkfifo p; "$@" --bind p /p --ro-bind /dev/null /n sh -c 'stat -c %F /p; cat /n; exit 3'
    """,
}


@pytest.mark.parametrize("group", SURROUNDINGS)
def test_the_same_in_odd_surroundings(host, group):
    def run(executable, script):
        with furnished(host) as site:
            done = host.native("bash", "-c", script, "-", executable, *SYSTEM, cwd=site)
        return done.returncode, done.stdout, done.stderr

    for script in SURROUNDINGS[group].strip().splitlines():
        theirs = run(THEIRS, script)
        assert run(OURS, script) == theirs and theirs[0] == 3, script


def listed(executable):
    text = subprocess.run([executable, "--help"], capture_output=True, text=True, check=True).stdout
    return dict(re.findall(r"^    (--\S+)((?: [A-Z]{2,}\b)*)", text, re.MULTILINE))


def test_help_lists_the_same_options_and_each_misses_its_operands_alike(host):
    assert listed(OURS) == listed(THEIRS)
    for option in [*(name for name, operands in listed(THEIRS).items() if operands), "--version"]:
        ours, theirs = (host.native(executable, option) for executable in (OURS, THEIRS))
        assert (ours.returncode, ours.stdout, ours.stderr) == (
            theirs.returncode,
            theirs.stdout,
            theirs.stderr,
        )


def generate(chance):
    """Destinations have few names, so that they meet. None is a name in /dev or /proc."""

    def path():
        parts = chance.choices(["a", "b", "c", "f", "l", ".", ".."], [6, 5, 4, 2, 2, 1, 1], k=2)
        return "/".join(["", *parts[: chance.randint(0, 2)], chance.choice("aabbcfl")])

    def mode():
        return chance.choice(["700", "750", "705", "755", "1777", "2775"])

    def source():
        return chance.choice(["folder", "folder/a", "link", "data", "empty"])

    def perms():
        return chance.choice(["", f"--perms {mode()}"])

    once = [
        *(f"--unshare-{kind}" for kind in ("user", "pid", "net", "cgroup", "all", "user-try")),
        *("--share-net", "--clearenv", "--new-session", "--die-with-parent", "--level-prefix"),
        *("--unshare-pid --as-pid-1", "--unshare-user --disable-userns", "--unshare-user --uid 7"),
        *("--unshare-user --gid 0", "--unshare-uts --hostname h", "--seccomp 22", "--sync-fd 23"),
        *("--cap-drop ALL", "--cap-add CAP_KILL", "--info-fd 26", "--json-status-fd 27"),
        f"{perms()} --file 20 {path()}",
        f"{perms()} --{chance.choice(['', 'ro-'])}bind-data 21 {path()}",
        f"--{chance.choice(['', 'ro-'])}bind-fd 24 {path()}",
        f"--overlay-src low --overlay upper work {path()}",
        f"--unshare-ipc --mqueue {path()}",
        f"--setenv HOME {path()}",
    ]
    often = [
        lambda: f"--{chance.choice(['bind', 'ro-bind', 'dev-bind'])} {source()} {path()}",
        lambda: f"--bind-try {chance.choice([source(), 'missing'])} {path()}",
        lambda: f"{perms()} --dir {path()}",
        lambda: f"{perms()} {chance.choice(['', '--size 65536'])} --tmpfs {path()}",
        lambda: f"--symlink {chance.choice([path(), path()[1:]])} {path()}",
        lambda: f"--{chance.choice(['proc', 'dev'])} {path()}",
        lambda: f"--overlay-src low --tmp-overlay {path()}",
        lambda: "--tmpfs {0} --remount-ro {0}".format(path()),
        lambda: "--dir {0} --chmod {1} {0}".format(path(), mode()),
    ]
    chosen = chance.sample(once, chance.randint(0, 7))
    chosen += [chance.choice(often)() for _ in range(chance.randint(1, 5))]
    chance.shuffle(chosen)
    return " ".join(chosen).split()


SEEDS = range(*map(int, os.environ.get("CORRAL_BWRAP_SEEDS", "0:8").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_options(host, seed):
    chance = random.Random(seed)
    exits = [compare(host, [*generate(chance), *CAT])["exit"] for _ in range(10)]
    assert set(exits) <= {0, 1}
