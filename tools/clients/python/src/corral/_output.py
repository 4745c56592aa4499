"""One output stream of one execution.

The server sends only a window ahead of what is acknowledged, and bytes are acknowledged only when
the host takes them or asks for more than is here. So a target that nobody reads comes to a stop.
Data stays in the buffer until a read returns it, so a cancelled read loses nothing.
"""

from __future__ import annotations

from typing import Callable

from ._connection import Connection
from ._steps import Bell, Steps


class Output:
    def __init__(
        self, connection: Connection, bell: Bell, acknowledge: Callable[[int], None]
    ) -> None:
        self.buffer = bytearray()
        self.has_ended = False
        self._connection, self._bell, self._acknowledge = connection, bell, acknowledge
        self._claimed = 0  # At the front of the buffer, and counted as consumed already.
        self._owed = 0
        # Far below the window, so the server never waits for what is held back.
        self._batch = connection.welcome.quotas.output_window_bytes // 8

    @property
    def has_unclaimed(self) -> bool:
        return len(self.buffer) > self._claimed

    def claim(self, size: int | None = None) -> None:
        """Counts the front of the buffer, or all of it, as consumed."""
        with self._connection.link.lock:
            size = len(self.buffer) if size is None else size
            self._owed += max(0, size - self._claimed)
            self._claimed = max(size, self._claimed)
            if self._owed > self._batch and not self.has_ended:
                self._acknowledge(self._owed)
                self._owed = 0

    def take(self, size: int | None = None) -> bytes:
        with self._connection.link.lock:
            data = bytes(self.buffer if size is None else self.buffer[:size])
            self.claim(len(data))
            del self.buffer[: len(data)]
            self._claimed -= len(data)
        return data

    def read(self, size: int) -> Steps[bytes]:
        if size < 0:
            return self._gather(lambda: None)
        return self._gather(lambda: size if self.buffer or not size else None)

    def readline(self, size: int) -> Steps[bytes]:
        def line_size() -> int | None:
            end = self.buffer.find(b"\n", 0, None if size < 0 else size) + 1
            return end or (size if 0 <= size <= len(self.buffer) else None)

        return self._gather(line_size)

    def _gather(self, enough: Callable[[], int | None]) -> Steps[bytes]:
        """Waits until `enough` says how much to take, or until the end."""
        while True:
            with self._connection.link.lock:
                size = enough()
                if size is not None or self.has_ended:
                    return self.take(size)
                self.claim()
            yield from self._connection.wait(
                self._bell, lambda: self.has_unclaimed or self.has_ended
            )
