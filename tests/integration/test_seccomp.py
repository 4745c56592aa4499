"""The kernel's surface is smaller inside, on every ABI, and debuggers still work."""

import functools
import platform
import shutil
import socket
import subprocess
import termios

import pytest
from harness import program, write

TRY_CALL = program("try_call")
CLONE_NEWUSER = 0x10000000

BLOCKED = """
    mount umount2 pivot_root open_tree move_mount fsopen fsconfig fsmount fspick mount_setattr 467
    open_by_handle_at setns bpf perf_event_open userfaultfd add_key request_key keyctl syslog
    io_uring_setup io_uring_enter io_uring_register
    init_module finit_module delete_module kexec_load
"""  # 467 is open_tree_attr.

# libseccomp would route these two through socketcall.
I386_NUMBERS = {"socket": 359, "socketpair": 360}


@functools.cache
def offers(abi):
    if abi != "native" and platform.machine() != "x86_64":
        return False
    return subprocess.run([TRY_CALL, abi, "getpid"], capture_output=True).returncode == 0


@pytest.fixture(params=["native", "i386", "x32"])
def abi(request):
    if not offers(request.param):
        pytest.skip(f"this machine has no {request.param} ABI")
    return request.param


def verdicts(host, abi, calls):
    """What the filters say to each call, outside and inside. The kernel performs none of them."""
    script = 'for call; do "$0" --dry $call; done'
    words = [f"{abi} {call}" for call in calls]
    outside = host.native("sh", "-c", script, TRY_CALL, *words)
    inside = host.run("sh", "-c", script, TRY_CALL, *words, flags=["--read", TRY_CALL])
    assert outside.stderr == inside.stderr == ""
    return dict(zip(calls, zip(outside.stdout.split(), inside.stdout.split())))


def assert_blocked(host, abi, calls):
    refusal = "ENOSYS" if abi == "x32" else "EPERM"
    assert verdicts(host, abi, calls) == dict.fromkeys(calls, ("ok", refusal))


def assert_allowed(host, abi, calls):
    """All of x32 is switched off, as on a kernel that was built without it."""
    answer = "ENOSYS" if abi == "x32" else "ok"
    assert verdicts(host, abi, calls) == dict.fromkeys(calls, ("ok", answer))


def test_dangerous_calls_are_blocked_on_every_abi(host, abi):
    assert_blocked(host, abi, [*BLOCKED.split(), "umount" if abi == "i386" else "kexec_file_load"])
    assert_allowed(host, abi, ["getpid", "ptrace", "clone3", "openat2", "pidfd_open", "seccomp"])


def test_calls_newer_than_the_filter_look_absent(host, abi):
    assert verdicts(host, abi, ["999"]) == {"999": ("ok", "ENOSYS")}


def test_new_user_namespaces_are_blocked_on_every_abi(host, abi):
    calls = ["unshare", "clone"]
    assert_blocked(
        host, abi, [f"{call} {CLONE_NEWUSER | more}" for call in calls for more in (0, 17)]
    )
    assert_allowed(host, abi, [f"{call} 0x400" for call in calls])


@pytest.mark.parametrize("call", ["socket", "socketpair"])
def test_rare_socket_families_are_blocked_on_every_abi(host, abi, call):
    call = I386_NUMBERS[call] if abi == "i386" else call
    common = {socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK}
    # The neighbours of the common ones, and a family behind bits that the kernel ignores.
    rare = [3, 9, 11, 15, socket.AF_PACKET, socket.AF_ALG, socket.AF_VSOCK, 1 << 32 | 3]
    assert_blocked(host, abi, [f"{call} {family:d}" for family in rare])
    assert_allowed(host, abi, [f"{call} {family:d}" for family in common])


@pytest.mark.skipif(not offers("i386"), reason="this machine has no i386 ABI")
def test_socketcall_makes_no_socket(host):
    # Its first argument selects socket (1), socketpair (8) or getsockname (6).
    assert_blocked(host, "i386", ["socketcall 1", "socketcall 8"])
    assert_allowed(host, "i386", ["socketcall 6"])


@pytest.mark.parametrize(("family", "answer"), [("AF_INET", "ok"), ("AF_VSOCK", "EPERM")])
def test_vsock_cannot_be_created(host, family, answer):
    done = host.run(TRY_CALL, "native", "socket", int(getattr(socket, family)), 1)
    assert done.stdout == f"{answer}\n"


def test_terminal_injection_is_blocked_on_every_abi(host, abi):
    requests = [termios.TIOCSTI, 1 << 32 | termios.TIOCSTI, termios.TIOCLINUX, termios.TIOCSETD]
    assert_blocked(host, abi, [f"ioctl 0 {request}" for request in requests])
    assert_allowed(host, abi, [f"ioctl 0 {termios.TIOCGWINSZ}"])


def test_target_cannot_type_into_its_controlling_terminal(host):
    source = """
import errno, fcntl, os, termios
os.fork() and os._exit(os.wait()[1] != 0)
os.setsid()
master, slave = os.openpty()
fcntl.ioctl(slave, termios.TIOCSCTTY, 0)
try:
    fcntl.ioctl(slave, termios.TIOCSTI, b"x")
    print("ok", flush=True)
except OSError as error:
    print(errno.errorcode[error.errno], flush=True)
"""
    # A kernel that has switched TIOCSTI off for ordinary users answers EIO.
    assert host.native("python3", "-c", source).stdout in ("ok\n", "EIO\n")
    assert host.python(source).stdout == "EPERM\n"


def test_unshare_cannot_make_a_user_namespace(host):
    assert host.native("unshare", "-U", "true").returncode == 0
    assert "unshare failed: Operation not permitted" in host.run("unshare", "-U", "true").stderr


def test_clone3_cannot_make_a_namespace(host):
    source = """
import ctypes, errno, os, sys
libc = ctypes.CDLL(None, use_errno=True)
for flags in map(int, sys.argv[1:]):
    pid = libc.syscall(435, (ctypes.c_uint64 * 8)(flags, 0, 0, 0, 17), ctypes.c_size_t(64))
    pid or os._exit(0)
    print("ok" if pid > 0 else errno.errorcode[ctypes.get_errno()])
"""
    # Time, mount, cgroup, UTS, IPC, pid and network.
    others = [1 << bit for bit in (7, 17, 25, 26, 27, 29, 30)]
    assert host.native("python3", "-c", source, CLONE_NEWUSER).stdout == "ok\n"
    done = host.python(source, 0, CLONE_NEWUSER, *others)
    assert done.stdout.split() == ["ok", "ENOSPC", *["EPERM"] * len(others)]


def test_quota_of_user_namespaces_cannot_be_raised(host):
    quota = "/proc/sys/user/max_user_namespaces"
    done = host.sh(f'[ -n "$CORRAL_SANDBOX" ] && echo 9 > {quota}; cat {quota}')
    assert done.stdout == "0\n"
    assert "Permission denied" in done.stderr or "Read-only file system" in done.stderr


def test_target_has_no_capabilities_and_can_gain_none(host):
    status = dict(
        line.split(":\t") for line in host.sh("cat /proc/self/status").stdout.splitlines()
    )
    sets = [int(status[f"Cap{name}"], 16) for name in ("Inh", "Prm", "Eff", "Bnd", "Amb")]
    assert (sets, status["NoNewPrivs"], status["Seccomp"]) == ([0] * 5, "1", "2")


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_gdb_debugs_the_targets_own_program(host):
    write(host.workspace / "a.c", "int answer = 42; int main(void) { return 0; }")
    done = host.sh("cc -g a.c && gdb -batch -ex 'break main' -ex run -ex 'print answer' a.out")
    assert "Breakpoint 1, main" in done.stdout
    assert done.stdout.endswith("$1 = 42\n")


def test_address_and_leak_sanitizers_work(host):
    source = "#include <stdlib.h>\nint main(void) { for (int i = 9; i--;) malloc(7); }"
    write(host.workspace / "a.c", source)
    done = host.sh("cc -w -fsanitize=address a.c && ./a.out")
    assert "LeakSanitizer: detected memory leaks" in done.stderr
