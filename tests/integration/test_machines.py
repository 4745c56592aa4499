"""Corral on a real machine whose settings are in its way, or that is hardened.

test_doctor.py stages such machines in namespaces. Here the kernel itself refuses.
"""

import json
import platform
import re
import socket
from pathlib import Path
from subprocess import PIPE

import pytest
from harness import write

pytestmark = pytest.mark.guest

MANUAL = Path(__file__).parents[2] / "docs/machines.md"

PROBES = """
import _socket, os
print("yes" if _socket.socket(_socket.AF_UNIX).connect_ex("\\0listener") else "no")
try:
    os.setxattr("/tmp", "user.probe", b"")
    print("yes")
except OSError:
    print("no")
"""


def refusal(host, under):
    """What doctor and a failed run both give as the cause and the remedy."""
    doctor = host.corral("doctor", "--json", under=under)
    answer = json.loads(doctor.stdout)
    check = next(each for each in answer["checks"] if each["name"] == "sandbox")
    assert (doctor.returncode, answer["ok"], check["status"]) == (1, False, "failed")

    done = host.run("touch", "ran", under=under)
    assert done.returncode == 125
    assert not (host.workspace / "ran").exists()
    assert check["remedy"] in done.stderr
    return check["detail"], check["remedy"], done.stderr


def assert_works(host, under):
    done = host.run("touch", "ran", under=under)
    assert done.returncode == 0, done.stderr
    (host.workspace / "ran").unlink()


def assert_mended_as_told(host, under, cause):
    detail, remedy, said = refusal(host, under)
    assert cause in detail and cause in said
    command = re.search(r"sudo (sysctl -w \S+=\d+)$", remedy)
    assert command, remedy
    host.native("sh", "-c", f"/usr/sbin/{command[1]}").check_returncode()
    assert_works(host, under)


@pytest.mark.parametrize("kind", ["user", "mnt", "net", "pid"])
def test_a_kind_of_namespace_is_switched_off(host, as_user, sysctl, kind):
    sysctl(f"user.max_{kind}_namespaces", 0)
    assert_mended_as_told(host, as_user(), f"{kind} namespaces are switched off")


def test_user_namespaces_are_off_for_ordinary_users(host, as_user, sysctl):
    sysctl("kernel.unprivileged_userns_clone", 0)
    assert_works(host, [])
    assert_mended_as_told(host, as_user(), "switched off for ordinary users")


def test_user_namespaces_are_used_up(host, as_user, sysctl):
    under = as_user()
    holder = host.spawn(*under, "unshare", "-U", "sh", "-c", "echo; read _", stdin=PIPE)
    assert holder.stdout.readline() == "\n"
    sysctl("user.max_user_namespaces", 1)
    assert_mended_as_told(host, under, "namespaces are used up")


def test_mounts_are_used_up(host, as_user, sysctl):
    under = as_user()
    sysctl("fs.mount-max", len(Path("/proc/self/mounts").read_text().splitlines()) + 4)
    assert_mended_as_told(host, under, "too many mounts")


def test_processes_are_used_up(host, as_user):
    _, remedy, _ = refusal(host, [*as_user(), "prlimit", "--nproc=1"])
    assert "ulimit -u" in remedy
    assert_works(host, [*as_user(), "prlimit", "--nproc=100"])


def test_in_a_chroot(host, as_user):
    (jail := host.outside / "jail").mkdir()
    bound = ["unshare", "-m", "sh", "-ec", 'mount --rbind / "$0"; exec "$@"', jail]
    enter = ["/usr/sbin/chroot", jail, "env", "-C", host.workspace]
    detail, remedy, _ = refusal(host, [*bound, *enter, *as_user()])
    assert "refuses to create a user namespace" in detail and "outside any chroot" in remedy
    assert_works(host, [*bound, *as_user()])


def test_proc_is_another_pid_namespaces(host, as_user):
    apart = ["unshare", "--pid", "--fork"]
    _, remedy, _ = refusal(host, [*apart, *as_user()])
    assert remedy == "mount this pid namespace's proc on /proc"
    assert_works(host, [*apart, "--mount-proc", *as_user()])


def test_a_hardened_machine_needs_no_change(host, as_user, sysctl):
    settings = {
        "kernel.yama.ptrace_scope": 2,
        "fs.protected_symlinks": 1,
        "fs.protected_hardlinks": 1,
        "fs.protected_regular": 2,
        "net.ipv6.conf.default.disable_ipv6": 1,
        "net.core.devconf_inherit_init_net": 1,
    }
    if Path("/proc/sys/vm/memfd_noexec").exists():
        settings["vm.memfd_noexec"] = 2
    for name, value in settings.items():
        sysctl(name, value)
    script = "mount -t proc -o hidepid=invisible proc /proc; mount -B /dev/null /etc/machine-id"
    Path("/etc/machine-id").touch()
    hidden = ["unshare", "-m", "sh", "-ec", f'{script}; exec "$@"', "sh"]
    rule = {"path": "${workspace}", "action": "allow", "modifiers": ["create_only"]}
    flags = [*host.policy({"files": [rule]}), "--allow-host", "example.test", "--txn", "keep"]
    under = [*hidden, *as_user()]

    done = host.sh("echo 1 > new && ! echo 2 > new", flags=flags, under=under)
    assert done.returncode == 0, done.stderr
    assert (host.workspace / "new").read_text() == "1\n"


def test_what_is_recycled_on_another_disk_stays_on_it(host, as_user):
    host.native("mount", "-t", "tmpfs", "disk", host.outside).check_returncode()
    try:
        file = write(host.outside / "folder/file", "text")
        rule = {"path": str(file.parent), "action": "allow", "modifiers": ["recycle"]}
        done = host.run("rm", file, flags=host.policy({"files": [rule]}), under=as_user())
        assert (done.returncode, file.exists()) == (0, False), done.stderr
        trash = host.outside / f".Trash-{file.parent.stat().st_uid}"
        assert [path.read_text() for path in trash.glob("files/*")] == ["text"]
        assert "Path=folder/file\n" in next(trash.glob("info/*")).read_text()
    finally:
        host.native("umount", host.outside).check_returncode()


def test_the_manual_says_what_this_kernel_gives(host, as_user):
    rows = [line.strip("| ").split(" | ") for line in MANUAL.read_text().splitlines()]
    version = ".".join(platform.release().split(".")[:2])
    column = next(row for row in rows if row[0] == "Linux").index(version)
    said = {
        re.split(r":| \(", row[0])[0].strip("`"): row[column] for row in rows if len(row) > column
    }

    evidence = host.report("true", under=as_user())[1]["evidence"]
    assert said["Landlock ABI"] == str(evidence["landlock_abi"])
    for boundary in "landlock", "host_sockets":
        assert said[boundary] == {"enforced": "yes", "off": "no"}[evidence[boundary]]
        required = host.run("true", flags=host.policy({"require": [boundary]}), under=as_user())
        assert required.returncode == (0 if said[boundary] == "yes" else 125)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("\0listener")
        listener.listen()
        done = host.run("python3", "-ISc", PROBES, flags=["--share-network"], under=as_user())
    assert done.stdout.split() == [said["abstract sockets"], said["attributes"]], done.stderr
