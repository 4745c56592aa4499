"""Frames to and from a server, moved by one thread.

No other thread touches the socket. So a KeyboardInterrupt cannot tear a frame, an event loop never
blocks on one, and replies are read however slow the host is to use them.
"""

from __future__ import annotations

import array
import collections
import contextlib
import os
import select
import socket
import subprocess
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Callable

from ._errors import ConnectionLost, lost
from ._steps import Bell
from ._transport import Transport, copy_descriptor, socket_pair

_READ_SIZE = 256 << 10
_RIGHTS_SIZE = socket.CMSG_SPACE(array.array("i").itemsize)
_FRAME_SIZE_MAX = 64 << 20
_EXIT_SECONDS = 10

# Held while a link is made or unmade, so that a forked child finds each descriptor that it has to
# close. If it kept one, a side that had died would look alive to the other.
fork_lock = threading.RLock()
_links: weakref.WeakSet[Link] = weakref.WeakSet()


def _frame(body: bytes) -> bytes:
    header, size = bytearray(), len(body)
    while size >= 0x80:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size]) + body


def _take_frames(buffer: bytearray) -> Iterator[bytes]:
    while True:
        size = 0
        for index, byte in enumerate(buffer[:10]):
            size |= (byte & 0x7F) << 7 * index
            if size > _FRAME_SIZE_MAX or (index == 9 and byte >= 0x80):
                raise ValueError("a frame's length makes no sense")
            if byte < 0x80:
                break
        else:
            return
        end = index + 1 + size
        if len(buffer) < end:
            return
        body = bytes(buffer[index + 1 : end])
        del buffer[:end]
        yield body


class Link:
    def __init__(
        self, transport: Transport, on_frame: Callable[[bytes], None], on_end: Callable[[], None]
    ) -> None:
        # It guards the state of all that is built on this link. Finalizers need it re-entrant.
        self.lock = threading.RLock()
        self.failure: ConnectionLost | None = None
        self.is_inherited = False
        # The server's process has been reaped, if there is one.
        self.is_gone = False
        self.bell = Bell()

        self._socket, self._process = transport.socket, transport.process
        self._on_frame, self._on_end = on_frame, on_end
        self._outbox: collections.deque[tuple[memoryview, list[int]]] = collections.deque()
        # What came with the frame that is being read.
        self._received: list[int] = []
        self._wake, self._woken = socket_pair()
        for each in (self._socket, self._wake, self._woken):
            each.setblocking(False)
        _links.add(self)

    def start(self) -> None:
        threading.Thread(target=self._run, name="corral", daemon=True).start()

    def send(self, body: bytes, fds: Sequence[int] = ()) -> None:
        """Queues a frame, with copies of the descriptors. After a failure it does nothing."""
        with self.lock, contextlib.ExitStack() as undo:
            if self.failure:
                return
            copies = []
            for fd in fds:
                copies.append(copy_descriptor(fd))
                undo.callback(os.close, copies[-1])
            undo.pop_all()
            self._outbox.append((memoryview(_frame(body)), copies))
            self._nudge()

    def take_descriptors(self) -> list[int]:
        """For `on_frame`. Whatever came with its frame and is not taken is closed."""
        taken, self._received = self._received, []
        return taken

    def hang_up(self, why: ConnectionLost) -> None:
        with self.lock:
            if not self.failure:
                self.failure = why
                self._nudge()

    def _nudge(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._wake.send(b"!")

    def _run(self) -> None:
        try:
            self._exchange()
            why = lost(f"the server hung up{self._exit_status()}")
        except Exception as error:
            remedy = "check that the other side is `corral serve`, and that nothing else prints"
            why = lost(f"cannot understand the server: {error}", remedy)
        self.hang_up(why)
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        with fork_lock, self.lock:
            self._close_descriptors()
        self._on_end()
        self._reap()
        self.is_gone = True
        self.bell.ring()

    def _exchange(self) -> None:
        poller, inbox = select.poll(), bytearray()
        poller.register(self._woken, select.POLLIN)
        while not self.failure:
            self._flush()
            poller.register(self._socket, select.POLLIN | (select.POLLOUT if self._outbox else 0))
            for fd, _ in poller.poll():
                if fd == self._woken.fileno():
                    self._woken.recv(4096)
                    continue
                try:
                    data, fds = self._receive()
                except BlockingIOError:
                    continue
                except ConnectionError:
                    return
                if not data:
                    return
                # A descriptor comes with the first byte of its frame, and the read ends there.
                split = len(data) - bool(fds)
                try:
                    self._digest(inbox, data[:split])
                finally:
                    self._received += fds
                self._digest(inbox, data[split:])

    def _receive(self) -> tuple[bytes, list[int]]:
        data, rights, _, _ = self._socket.recvmsg(_READ_SIZE, _RIGHTS_SIZE, socket.MSG_CMSG_CLOEXEC)
        fds = []
        for level, kind, numbers in rights:
            if (level, kind) == (socket.SOL_SOCKET, socket.SCM_RIGHTS):
                for fd in array.array("i", numbers):
                    # With no room for the copy, its request fails and the link goes on.
                    with contextlib.suppress(OSError):
                        fds.append(copy_descriptor(fd))
                    os.close(fd)
        return data, fds

    def _digest(self, inbox: bytearray, data: bytes) -> None:
        inbox += data
        for body in _take_frames(inbox):
            self._on_frame(body)
            self._close_received()

    def _close_received(self) -> None:
        while self._received:
            os.close(self._received.pop())

    def _flush(self) -> None:
        # If the server has gone, its last replies are still to be read.
        with contextlib.suppress(BlockingIOError, ConnectionError):
            while self._outbox:
                data, fds = self._outbox[0]
                rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", fds))]
                sent = self._socket.sendmsg([data], rights if fds else [], socket.MSG_NOSIGNAL)
                while fds:
                    os.close(fds.pop())
                if sent < len(data):
                    self._outbox[0] = (data[sent:], [])
                else:
                    self._outbox.popleft()

    def _exit_status(self) -> str:
        if self.failure or not self._process:
            return ""
        try:
            status = self._process.wait(1)
        except subprocess.TimeoutExpired:
            return ""
        return f", killed by signal {-status}" if status < 0 else f", with exit status {status}"

    def _reap(self) -> None:
        if self._process:
            try:
                self._process.wait(_EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()

    def _close_descriptors(self) -> None:
        for each in (self._socket, self._wake, self._woken):
            each.close()
        self._close_received()
        while self._outbox:
            for fd in self._outbox.pop()[1]:
                os.close(fd)

    def disown(self) -> None:
        """In a forked child, which has neither the thread nor any right to the connection."""
        self.lock = threading.RLock()
        self.failure = lost(
            "this belongs to the process from which this one was forked",
            "open sessions and start commands in the process that uses them",
        )
        self.is_inherited = self.is_gone = True
        self._close_descriptors()
        if self._process:
            self._process.returncode = 0  # Or Popen warns that it is still running.


def _after_fork_in_child() -> None:
    fork_lock.release()
    for link in list(_links):
        link.disown()


os.register_at_fork(
    before=fork_lock.acquire, after_in_parent=fork_lock.release, after_in_child=_after_fork_in_child
)
