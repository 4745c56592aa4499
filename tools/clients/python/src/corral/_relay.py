"""The host's own files, for a server that descriptors cannot reach: their data goes in messages.

Each has a thread, because a file can block and its flags are not ours to change.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import threading
from typing import TYPE_CHECKING

from . import records
from ._errors import CorralError
from ._steps import drive
from ._transport import copy_descriptor, socket_pair

if TYPE_CHECKING:
    from ._execution import Execution

_CHUNK_SIZE = 64 << 10


class Relays:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._writing: set[int] = set()
        self._is_stopped = False
        self._failure: OSError | None = None

    @property
    def are_done(self) -> bool:
        return self._is_stopped or not self._writing

    def start(self, fds: dict[int, int]) -> None:
        for number, fd in fds.items():
            arguments = (number, copy_descriptor(fd))
            if number:
                self._writing.add(number)
            threading.Thread(target=self._run, args=arguments, name="corral", daemon=True).start()

    def stop(self) -> None:
        """From now on, a file that takes no more holds nobody up."""
        self._is_stopped = True
        self._execution.bell.ring()

    def check(self, result: records.Result) -> None:
        if self._failure:
            message = f"cannot relay a stream: {self._failure.strerror}"
            raise CorralError("system", message, errno=self._failure.errno or 0, result=result)

    def _run(self, number: int, fd: int) -> None:
        try:
            # Whoever waits for the execution hears of a lost connection.
            with contextlib.suppress(CorralError):
                if number:
                    self._copy_out(number, fd)
                else:
                    self._copy_in(fd)
        finally:
            os.close(fd)
            self._writing.discard(number)
            self._execution.bell.ring()

    def _copy_out(self, number: int, fd: int) -> None:
        output, poller = self._execution.outputs[number - 1], select.poll()
        poller.register(fd, select.POLLOUT)
        while (data := drive(output.read(_CHUNK_SIZE))) and not self._is_stopped:
            try:
                while data:
                    poller.poll()
                    with contextlib.suppress(BlockingIOError):
                        data = data[os.write(fd, data) :]
            except OSError as error:
                if isinstance(error, BrokenPipeError) and not self._execution.is_terminal:
                    # As if the target had written to the pipe itself.
                    drive(self._execution.signal(signal.SIGPIPE, group=True))
                else:
                    self._failure = error

    def _copy_in(self, fd: int) -> None:
        execution, connection = self._execution, self._execution.connection
        drive(connection.wait(execution.bell, lambda: execution.has_started or execution.result))

        # A read that outlived the target would steal the host's next input.
        alarm, alarmed = socket_pair()

        def listener() -> None:
            if execution.result or connection.link.failure:
                with connection.link.lock, contextlib.suppress(OSError):
                    alarm.shutdown(socket.SHUT_WR)

        try:
            execution.bell.listeners.add(listener)
            listener()
            while data := self._read(fd, alarmed):
                drive(execution.write(data))
            drive(execution.close_input())
        finally:
            execution.bell.listeners.discard(listener)
            with connection.link.lock:
                alarm.close()
            alarmed.close()

    def _read(self, fd: int, alarmed: socket.socket) -> bytes:
        poller = select.poll()
        poller.register(fd, select.POLLIN)
        poller.register(alarmed, select.POLLIN)
        while alarmed.fileno() not in dict(poller.poll()):
            try:
                return os.read(fd, _CHUNK_SIZE)
            except BlockingIOError:
                continue
            except OSError as error:
                self._failure = error
                break
        return b""
