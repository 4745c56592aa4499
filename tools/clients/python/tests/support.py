"""What the tests share. They drive the `corral` that CORRAL_EXECUTABLE names."""

import contextlib
import os
import select
from pathlib import Path

CORRAL = os.environ["CORRAL_EXECUTABLE"]
# Pipes on both sides, as behind ssh. Like ssh, neither keeps the connection once the server dies.
RELAYS = "< <(exec setpriv --pdeathsig KILL cat) > >(exec cat)"
REMOTE = ["bash", "-c", f'exec "$0" serve --stdio {RELAYS}', CORRAL]
# A timeout only turns a hang into a failure.
HANG = 30

FOR_EVER = ["sh", "-c", "echo up; exec sleep 1000"]


def is_readable(source, timeout=HANG):
    """Whether a pipe has data or has closed, or a pidfd's process has ended."""
    return bool(select.select([source], [], [], timeout)[0])


def family(pid):
    """A process and all of its descendants."""
    children = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    found = [pid]
    for member in found:
        found += children.get(member, [])
    return found


def watch_family(pid):
    pidfds = []
    for member in family(pid):
        with contextlib.suppress(ProcessLookupError):
            pidfds.append(os.pidfd_open(member))
    return pidfds


def all_end(pidfds, timeout=HANG):
    try:
        return all(is_readable(pidfd, timeout) for pidfd in pidfds)
    finally:
        for pidfd in pidfds:
            os.close(pidfd)
