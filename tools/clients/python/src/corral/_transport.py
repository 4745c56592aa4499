"""The three ways to reach a server. Each gives a stream socket, so the rest need not differ."""

from __future__ import annotations

import fcntl
import os
import socket
import struct
import subprocess
from collections.abc import Sequence
from typing import Any, NamedTuple

from ._errors import lost


class Transport(NamedTuple):
    socket: socket.socket
    process: subprocess.Popen[bytes] | None
    # The server sees the host's files, and descriptors can reach it.
    is_local: bool


def copy_descriptor(fd: int) -> int:
    """Never 0, 1 or 2: if the host has closed one of those, a target could inherit ours."""
    return fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3)


def _lifted(low: socket.socket) -> socket.socket:
    with low:
        return socket.socket(fileno=copy_descriptor(low.fileno()))


def socket_pair() -> tuple[socket.socket, socket.socket]:
    one, other = socket.socketpair()
    return _lifted(one), _lifted(other)


def _spawn(ours: socket.socket, argv: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(argv, **options)
    except OSError as error:
        ours.close()
        raise lost(f"cannot start {argv[0]}: {error.strerror}", "check the path") from error


def start_server(executable: str) -> Transport:
    ours, theirs = socket_pair()
    with theirs:
        process = _spawn(
            ours,
            [executable, "serve", "--fd", str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            # Each request brings the host's directory, so the server need not keep one busy.
            cwd="/",
            # What Ctrl-C ends is for the host to decide.
            start_new_session=True,
        )
    return Transport(ours, process, is_local=True)


def start_command(argv: Sequence[str]) -> Transport:
    ours, theirs = socket_pair()
    with theirs:
        # It keeps the terminal, on which ssh may have to ask for a password.
        process = _spawn(ours, argv, stdin=theirs, stdout=theirs)
    return Transport(ours, process, is_local=False)


def connect(path: str) -> Transport:
    ours = _lifted(socket.socket(socket.AF_UNIX))
    try:
        ours.connect(path)
        peer = ours.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    except OSError as error:
        ours.close()
        remedy = "start `corral serve --socket PATH` as this user"
        raise lost(f"cannot connect to {path}: {error.strerror or error}", remedy) from error

    # The listener is about to get the host's environment and descriptors.
    if struct.unpack("iII", peer)[1] != os.geteuid():
        ours.close()
        raise lost(f"another user listens on {path}", "use a server of your own")
    return Transport(ours, None, is_local=True)
