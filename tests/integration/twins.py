"""Runs one list of options under bubblewrap and under corral-bwrap, and says what each one did.

The command is a static `cat`, which works in any tree. While it waits for input, the sandbox is
looked at from outside, through /proc.
"""

import contextlib
import os
import re
import shlex
import shutil
import stat
import struct
import subprocess
from pathlib import Path

import pytest
from harness import HANG, program, wait_readable, write

OURS = program("corral-bwrap")
THEIRS = "/usr/bin/bwrap"
BUSYBOX = "/bin/busybox"
CAT = ["--ro-bind", BUSYBOX, "/cat", "--", "/cat"]
SYSTEM = [
    *("--ro-bind", "/usr", "/usr"),
    *(word for n in ("bin", "lib", "lib64") for word in ("--symlink", f"usr/{n}", f"/{n}")),
]
ALLOW = struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000)

# The descriptors that options can name, and what each is open on.
DESCRIPTORS = {20: "data", 21: "data", 22: "filter", 23: "filter", 24: "folder", 25: "arguments"}
INFO, STATUS = 26, 27

KEPT = ("Uid", "Gid", "Groups", "Umask", "SigBlk", "SigIgn", "NoNewPrivs", "Seccomp", "Cap")


def is_matched_version():
    found = os.path.exists(THEIRS) and subprocess.run([THEIRS, "--version"], capture_output=True)
    return found and found.stdout.startswith(b"bubblewrap 0.12.")


needs_bubblewrap = pytest.mark.skipif(not is_matched_version(), reason="needs bubblewrap 0.12")


@contextlib.contextmanager
def furnished(host, arguments=b""):
    """A folder of things to mount, which is the same each time."""
    site = host.root / "site"
    write(site / "data", "some data\n")
    write(site / "folder/f", "in the folder\n")
    write(site / "folder/a/b/f")
    (site / "folder/l").symlink_to("/a")
    write(site / "low/f", "low\n")
    write(site / "low/a/low")
    write(site / "high:er,\\/f", "higher\n")
    for name in ("upper", "work", "empty"):
        (site / name).mkdir()
    (site / "link").symlink_to("folder")
    (site / "filter").write_bytes(ALLOW)
    (site / "arguments").write_bytes(arguments)
    yield site
    subprocess.run(["chmod", "-R", "u+rwX", site], check=True)
    shutil.rmtree(site)


def walk(path, name=""):
    """Each file's type, mode, owner and content, leaving out what the machine itself has."""
    try:
        status = os.lstat(path)
        entry = [stat.filemode(status.st_mode), status.st_uid, status.st_gid]
        if stat.S_ISLNK(status.st_mode):
            entry.append(os.readlink(path))
        elif stat.S_ISREG(status.st_mode):
            entry.append(Path(path).read_bytes() if status.st_size < 1000 else status.st_size)
        yield name, entry
        if stat.S_ISDIR(status.st_mode) and name not in ("/usr", "/work"):
            children = os.listdir(path)
            for child in sorted(children) if "cpuinfo" not in children else []:
                yield from walk(f"{path}/{child}", f"{name}/{child}")
    except PermissionError:
        yield name, "closed"


def mounts(proc):
    table = []
    for line in (proc / "mountinfo").read_text().splitlines():
        mount, system = (half.split() for half in line.split(" - "))
        # The names of what lies behind a data mount or an overlay are nobody's business.
        root = re.sub(r"^/bindfile\w+", "/bindfile", mount[3])
        settings = [o for o in system[2].split(",") if not re.match(r"\w+dir=", o)]
        table.append((mount[4], root, mount[5], system[0], system[1], settings))
    return sorted(table, key=lambda row: row[0])


def look_at(pid):
    proc = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())
    return {
        **{key: value for key, value in status.items() if key.startswith(KEPT)},
        **{name: (proc / name).read_text() for name in ("uid_map", "gid_map", "setgroups")},
        "pids inside": status["NSpid"].split()[1:],
        "own session": os.getsid(pid) != os.getsid(0),
        "namespaces": sorted(
            link.name
            for link in (proc / "ns").iterdir()
            if os.readlink(link) != os.readlink(f"/proc/self/ns/{link.name}")
        ),
    }


def look_inside(pid):
    proc = Path(f"/proc/{pid}")
    return {
        "arguments": (proc / "cmdline").read_text(),
        "environment": (proc / "environ").read_text(),
        "cwd": os.readlink(proc / "cwd"),
        "descriptors": sorted(os.listdir(proc / "fd")),
        "mounts": mounts(proc),
        "interfaces": re.findall(r"(\w+):", (proc / "net/dev").read_text()),
        "files": list(walk(f"{proc}/root/.")),
    }


def descendants(pid):
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        yield int(child)
        yield from descendants(child)


def watch(process):
    with contextlib.suppress(BrokenPipeError):
        os.write(process.stdin.fileno(), b"\0")
    wait_readable(process.stdout)
    first = os.read(process.stdout.fileno(), 1)
    seen = {}
    if first == b"\0":
        pids = list(descendants(process.pid))
        seen = {**look_at(pids[-1]), **look_inside(pids[-1]), "processes": len(pids)}
    output, errors = process.communicate(timeout=HANG)
    # Bubblewrap's account of a bad overlay has "(null)" and its own descriptors in it.
    errors = re.sub(r"overlay mount on .* with options \S+:", "overlay mount:", errors)
    return {**seen, "output": first.decode() + output, "errors": errors, "exit": process.returncode}


def observe(host, executable, options, arguments=b"", **given):
    redirections = [f"{fd}<{name}" for fd, name in DESCRIPTORS.items()]
    script = f'exec -a bwrap "$@" {" ".join(redirections)} {INFO}>info {STATUS}>status'
    command = ["bash", "-c", script, "-", executable, *options]
    with furnished(host, arguments) as site:
        seen = watch(host.spawn(*command, cwd=site, stdin=subprocess.PIPE, **given))
        for name in ("info", "status"):
            seen[name] = re.sub(r'(pid|namespace)": \d+', r'\1": N', (site / name).read_text())
            (site / name).unlink()
        seen["left on the host"] = list(walk(site))
    return seen


def compare(host, options, **given):
    """Returns what both did."""
    theirs = observe(host, THEIRS, options, **given)
    ours = observe(host, OURS, options, **given)
    for key in ("errors", *theirs):
        assert ours.get(key) == theirs[key], f"{key}: {shlex.join(options)}"
    return ours
