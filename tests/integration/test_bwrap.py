"""What corral-bwrap does over time and with other processes. Most tests run bubblewrap too."""

import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
from pathlib import Path

import pytest
from harness import HANG, IS_ROOT, only_root, wait_readable, write
from twins import ALLOW, CAT, OURS, SYSTEM, THEIRS, descendants, look_at, needs_bubblewrap

SH = [*SYSTEM, "--dev", "/dev", "sh", "-c"]


@pytest.fixture(params=[OURS, pytest.param(THEIRS, marks=needs_bubblewrap)], ids=["ours", "theirs"])
def bwrap(request):
    return request.param


@pytest.fixture
def pipe():
    ends = [open(fd, mode, buffering=0) for fd, mode in zip(os.pipe(), ("rb", "wb"))]  # noqa: SIM115
    yield ends
    for end in ends:
        end.close()


def start_cat(host, bwrap, *options, **given):
    """Returns once the command is running."""
    process = host.spawn(bwrap, *options, *CAT, stdin=subprocess.PIPE, **given)
    os.write(process.stdin.fileno(), b"x")
    wait_readable(process.stdout)
    assert os.read(process.stdout.fileno(), 1) == b"x", process.stderr.read()
    return process


def finish(process):
    process.communicate(timeout=HANG)
    return process.returncode


def test_it_works_under_any_name_and_stores_nothing(host):
    (host.outside / "bwrap").symlink_to(OURS)
    done = host.native(host.outside / "bwrap", *SH, "echo ${CORRAL_SANDBOX-none}; ls /")
    assert done.stdout.split() == ["none", "bin", "dev", "lib", "lib64", "usr"]
    assert os.listdir(host.home) == ["src"]


def test_a_link_in_a_destination_stays_inside(host, bwrap):
    (host.workspace / "out").symlink_to(host.outside)
    (host.workspace / "up").symlink_to(f"../oldroot{host.outside}")
    for link, leads_to in (("out", host.outside), ("up", f"/oldroot{host.outside}")):
        options = ["--bind", ".", "/w", "--dir", f"/w/{link}/made"]
        assert "Can't mkdir parents" in host.native(bwrap, *options, *SH, "true").stderr
        done = host.native(bwrap, "--dir", leads_to, *options, *SH, f"ls {leads_to}")
        assert (done.stdout, os.listdir(host.outside)) == ("made\n", [])


def test_nothing_of_the_host_lies_above_a_mount_on_the_root(host):
    done = host.native(OURS, "--tmpfs", "/..", "--unshare-pid", "--proc", "/proc", *SH, "ls /..")
    assert done.stdout.split() == ["bin", "dev", "lib", "lib64", "proc", "usr"]


def test_one_descriptor_serves_several_options(host):
    with open(write(host.outside / "data", "once")) as data:
        fd = data.fileno()
        options = ["--ro-bind-data", fd, "/a", "--ro-bind-data", fd, "/b", "--file", fd, "/c"]
        done = host.native(OURS, *options, *SH, "stat -c %s /a /b /c", pass_fds=[fd])
    assert done.stdout.split() == ["4", "0", "0"]


def test_arguments_and_data_may_share_a_descriptor(host):
    script = '"$0" --file 4 /a --args 4 "$@" 4<&0'
    done = host.native("sh", "-c", script, OURS, *SH, "stat -c %s /a", input="--clearenv")
    assert (done.stdout, done.stderr) == ("0\n", "")


@pytest.mark.parametrize("source", ["/proc/self", "/proc/thread-self", "/proc/net/.."])
def test_a_source_in_proc_is_the_sandboxs_own(host, bwrap, source):
    options = ["--unshare-net", "--ro-bind", source, "/p", *SYSTEM]
    inside, name = host.native(
        bwrap, *options, "sh", "-c", "readlink /p/ns/net /p/exe"
    ).stdout.split()
    assert inside != os.readlink("/proc/self/ns/net") and "bwrap" not in name


def test_a_mounted_descriptor_is_no_way_out_for_the_working_directory(host, bwrap):
    script = '"$0" --proc /proc --ro-bind-fd 5 /a --chdir "$@" 5<.'
    for cwd, status in (("/proc/self/fd/5", 1), ("/a", 0)):
        assert host.native("sh", "-c", script, bwrap, cwd, *SYSTEM, "true").returncode == status


def test_a_terminal_becomes_the_console(host, bwrap):
    master, slave = pty.openpty()
    done = host.native(bwrap, *SH, "test /dev/console -ef /proc/self/fd/1 || ls /dev", stdout=slave)
    assert done.returncode == 0 and b"console" in os.read(master, 4096)
    os.close(master)
    os.close(slave)
    assert "console" not in host.native(bwrap, *SH, "ls /dev").stdout


def test_the_reaper_is_confined_before_the_target_runs(host):
    (host.outside / "filter").write_bytes(ALLOW)
    with open(host.outside / "filter") as source:
        fd = source.fileno()
        options = ["--unshare-pid", "--proc", "/proc", "--cap-add", "CAP_KILL", "--seccomp", fd]
        done = host.native(OURS, *options, *SYSTEM, "cat", "/proc/1/status", pass_fds=[fd])
    assert "CapPrm:\t0000000000000000\n" in done.stdout and "Seccomp:\t2\n" in done.stdout


def test_a_filter_is_in_force(host, bwrap):
    number = {"x86_64": 63, "aarch64": 160}[os.uname().machine]  # uname()
    code = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (0x06, 0, 0, 0x50001)]
    path = host.outside / "filter"
    for content, status in ((b"".join(struct.pack("HBBI", *i) for i in code), 1), (b"", 0)):
        path.write_bytes(content + ALLOW)
        with open(path) as source:
            fd = source.fileno()
            done = host.native(bwrap, "--seccomp", fd, *SYSTEM, "uname", pass_fds=[fd])
        assert (done.returncode, "not permitted" in done.stderr) == (status, bool(status))


def test_a_lock_and_a_descriptor_are_held_while_anything_runs(host, bwrap, pipe):
    lock = write(host.outside / "lock")
    fd = pipe[1].fileno()
    options = ["--unshare-pid", "--bind", lock, "/lock", "--lock-file", "/lock", "--sync-fd", fd]
    script = "exec 3<&0; cat <&3 & exit 5"
    process = host.spawn(bwrap, *options, *SH, script, stdin=subprocess.PIPE, pass_fds=[fd])
    pipe[1].close()
    assert process.wait(HANG) == 5

    os.set_blocking(pipe[0].fileno(), False)
    with open(lock, "w") as file:
        with pytest.raises(BlockingIOError):
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert pipe[0].read(1) is None
        process.stdin.close()
        wait_readable(pipe[0])
        fcntl.lockf(file, fcntl.LOCK_EX)


def test_a_missing_lock_keeps_the_command_from_running(host):
    done = host.native(OURS, "--lock-file", "/lock", *SH, "echo ran")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "bwrap: Unable to open lock file /lock: No such file or directory\n"


def test_the_command_waits_at_block_fd(host, bwrap, pipe):
    fd = pipe[0].fileno()
    options = ["--block-fd", fd, "--json-status-fd", "2", "--ro-bind", host.outside, "/o"]
    process = host.spawn(bwrap, *options, *SYSTEM, "ls", "/o", pass_fds=[fd])
    assert json.loads(process.stderr.readline())["child-pid"] in descendants(process.pid)
    write(host.outside / "later")
    pipe[1].write(b"x")
    assert process.communicate(timeout=HANG)[0] == "later\n"


def test_someone_else_maps_the_ids(host, bwrap, pipe):
    reader, writer = os.pipe()
    fd = pipe[0].fileno()
    options = ["--unshare-user", "--userns-block-fd", fd, "--info-fd", writer]
    process = host.spawn(bwrap, *options, *SYSTEM, "id", "-u", pass_fds=[fd, writer])
    os.close(writer)
    with open(reader) as info:
        proc = Path(f"/proc/{json.load(info)['child-pid']}")
    (proc / "setgroups").write_text("deny")
    (proc / "uid_map").write_text(f"42 {os.getuid()} 1")
    (proc / "gid_map").write_text(f"43 {os.getgid()} 1")
    pipe[1].write(b"x")
    assert process.communicate(timeout=HANG) == ("42\n", "")


@pytest.mark.parametrize("reaper", [[], ["--unshare-pid"]])
@pytest.mark.parametrize("dies", [True, False])
def test_die_with_parent(host, reaper, dies):
    process = start_cat(host, OURS, *reaper, *["--die-with-parent"] * dies)
    target = os.pidfd_open(list(descendants(process.pid))[-1])
    process.send_signal(signal.SIGKILL)
    process.wait(HANG)
    if not dies:
        os.write(process.stdin.fileno(), b"y")
        assert os.read(process.stdout.fileno(), 1) == b"y"
        process.stdin.close()
    wait_readable(target)
    os.close(target)


@pytest.mark.parametrize("below", [[], ["--unshare-pid"]])
def test_joining_the_namespaces_of_another_sandbox(host, bwrap, below):
    first = start_cat(host, OURS, "--unshare-user", "--unshare-pid")
    reaper = next(descendants(first.pid))
    user, pids = (os.open(f"/proc/{reaper}/ns/{kind}", os.O_RDONLY) for kind in ("user", "pid"))
    with open(host.outside / "info", "w") as info:
        options = ["--userns", user, "--pidns", pids, "--info-fd", info.fileno(), *below]
        second = start_cat(host, bwrap, *options, pass_fds=[user, pids, info.fileno()])

    child = json.loads((host.outside / "info").read_text())["child-pid"]
    seen = look_at(child)
    assert os.stat(f"/proc/{child}/ns/user").st_ino == os.fstat(user).st_ino
    assert (os.stat(f"/proc/{child}/ns/pid").st_ino == os.fstat(pids).st_ino) == (not below)
    assert len(seen["pids inside"]) == 1 + len(below)
    assert IS_ROOT or int(seen["CapBnd"], 16) == 0
    assert (finish(second), finish(first)) == (0, 0)
    os.close(user)
    os.close(pids)


def test_a_second_user_namespace_is_entered_last(host, bwrap):
    first = start_cat(host, OURS, "--unshare-user", "--disable-userns")
    inner = os.open(f"/proc/{next(descendants(first.pid))}/ns/user", os.O_RDONLY)
    outer = fcntl.ioctl(inner, 0xB702)  # NS_GET_PARENT
    options = ["--userns", outer, "--userns2", inner, "--assert-userns-disabled"]
    second = start_cat(host, bwrap, *options, pass_fds=[inner, outer])
    assert (
        os.stat(f"/proc/{next(descendants(second.pid))}/ns/user").st_ino == os.fstat(inner).st_ino
    )
    assert (finish(second), finish(first)) == (0, 0)
    os.close(inner)
    os.close(outer)


def test_where_user_namespaces_are_used_up_it_says_so(host, bwrap):
    inside = ["--ro-bind", bwrap, "/bwrap", "--proc", "/proc", "--dir", "/tmp", *SYSTEM]
    nested = ["/bwrap", "--unshare-user", "--ro-bind", "/", "/", "true"]
    done = host.native(OURS, "--unshare-user", "--disable-userns", *inside, *nested)
    assert done.returncode == 1 and done.stderr.startswith("bwrap: Creating new namespace failed")
    assert "(ENOSPC)" in done.stderr
    assert host.native(OURS, "--unshare-user", *inside, *nested).returncode == 0


def test_a_masked_proc_is_named_as_callers_expect(host, bwrap):
    inside = ["--unshare-user", "--ro-bind", bwrap, "/bwrap", "--dir", "/tmp", "--proc", "/proc"]
    nested = ["/bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    done = host.native(OURS, *inside, "--tmpfs", "/proc/fs", *SYSTEM, *nested)
    assert done.stderr == "bwrap: Can't mount proc on /proc: Operation not permitted\n"


@only_root
def test_root_loses_what_it_drops_even_if_it_asks_for_more_than_it_has(host):
    under = ["setpriv", "--bounding-set", "-sys_boot", OURS, "--proc", "/proc"]
    for options, has_chown in (([], 1), (["--cap-drop", "CAP_CHOWN"], 0)):
        done = host.native(*under, "--cap-add", "ALL", *options, *SH, "grep CapEff /proc/$$/status")
        assert int(done.stdout.split()[1], 16) & 1 == has_chown


def test_endless_arguments_are_refused(host):
    with open("/dev/zero") as zeros:
        done = host.native(OURS, "--args", "0", "true", stdin=zeros)
    assert (done.returncode, done.stderr) == (1, "bwrap: Can't read --args data: File too large\n")
