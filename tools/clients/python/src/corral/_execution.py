"""One execution, from Prepare to Finished."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import subprocess
from collections.abc import Sequence
from typing import Any, Callable

from . import records
from ._audience import Audience
from ._connection import Call, Connection, error_in
from ._decode import decode
from ._errors import CorralError, ExecError, InputClosed, from_record
from ._output import Output
from ._relay import Relays
from ._schema import Message
from ._steps import Bell, Steps

_ROUTES = {
    subprocess.PIPE: "ROUTE_MESSAGES",
    subprocess.DEVNULL: "ROUTE_NULL",
    subprocess.STDOUT: "ROUTE_STDOUT",
}
# How long an interrupted host waits to hear that the target is dead, should the server be stuck.
_ABANDON_SECONDS = 5


class Execution:
    def __init__(
        self,
        connection: Connection,
        streams: Sequence[int],
        audience: Audience,
        is_terminal: bool = False,
    ) -> None:
        self.connection = connection
        self.audience = audience
        self.is_terminal = is_terminal
        self.bell = Bell()
        self.has_started = False
        self.result: records.Result | None = None
        self.outputs = [
            Output(connection, self.bell, functools.partial(self._acknowledge, stream))
            for stream in (1, 2)
        ]
        # Those that are the host's to read, and not a relay's.
        self.piped = {
            name: output
            for name, output, stream in zip(("stdout", "stderr"), self.outputs, streams[1:])
            if stream == subprocess.PIPE
        }
        self._streams = streams
        self._program = ""
        self._prepare = Call(self.bell)
        self._prepare.on_reply = self._on_prepared
        self._is_over = False
        self._relays = Relays(self)

    @property
    def prepared(self) -> Message:
        return self._prepare.reply.prepared

    def _on_prepared(self, reply: Message) -> None:
        if reply.HasField("error"):
            self._end()

    def on_event(self, name: str, event: Message) -> None:
        if name == "started":
            self.has_started = True
        elif name == "output" and event.stream in (1, 2):
            self.outputs[event.stream - 1].buffer += event.data
        elif name == "finished":
            self.result = decode(records.Result, event.result)
            self._end()

    def _end(self) -> None:
        del self.connection.listeners[self._prepare.id]
        for output in self.outputs:
            output.has_ended = True
        self._is_over = True

    def _acknowledge(self, stream: int, size: int) -> None:
        self.connection.tell(acknowledge=self._about(stream=stream, bytes=size))

    def _about(self, **fields: object) -> dict[str, object]:
        return {"execution": self._prepare.id, **fields}

    def scope(self) -> dict[str, object]:
        return self._about()

    def launch(self, prepare: dict[str, Any]) -> Steps[None]:
        connection, command = self.connection, prepare["command"]
        direct = connection.is_local and "descriptors" in connection.welcome.capabilities
        # A recording goes through a relay, which can tell if it was not written whole.
        direct = direct and not self.is_terminal
        own = {number: fd for number, fd in enumerate(self._streams) if fd >= 0}
        for name, fd in zip(("stdin_route", "stdout_route", "stderr_route"), self._streams):
            command[name] = _ROUTES.get(fd, "ROUTE_DESCRIPTOR" if direct else "ROUTE_MESSAGES")
        self._program = os.fsdecode(command["argv"][0]) if command["argv"] else ""

        try:
            fds = list(own.values()) if direct else []
            connection.post(self._prepare, fds, listener=self, prepare=prepare)
            yield from connection.answer(self._prepare)
            if not direct:
                self._relays.start(own)
            if prepare["commit"]:
                yield from self._wait_started()
        except BaseException as cause:
            yield from self.abandon(cause)
            raise

    def commit(self, policy_digest: str) -> Steps[None]:
        try:
            yield from self.connection.call(commit=self._about(policy_digest=policy_digest))
            yield from self._wait_started()
        except CorralError:
            # If it ended at the gate, its result says why.
            if self.result and not self.has_started:
                raise self._why_it_never_ran(self.result) from None
            raise
        except BaseException as cause:
            yield from self.abandon(cause)
            raise

    def _wait_started(self) -> Steps[None]:
        yield from self.connection.wait(self.bell, lambda: self.has_started or self.result)
        # A target can be timed out or killed before its start is reported.
        if self.result and self.result.outcome in ("refused", "exec_failed", "setup_failed"):
            raise self._why_it_never_ran(self.result)

    def _why_it_never_ran(self, result: records.Result) -> CorralError:
        if not result.error:
            return CorralError("state", "the command never ran", result=result)
        error = from_record(result.error, result)
        if isinstance(error, ExecError):
            error.filename = self._program
        return error

    def stop(self, timeout: float | None = None) -> Steps[None]:
        """Abort works in every state, even before Prepared, so no Cancel is needed."""
        self._relays.stop()
        if self._prepare.id and not self._is_over:
            self.connection.post(Call(), abort=self._about())
        # An interrupt can come between sending Prepare and listening for its events.
        if self.connection.listeners.get(self._prepare.id) is self:
            yield from self.connection.wait(self.bell, lambda: self._is_over, timeout)

    def abandon(self, cause: BaseException | None) -> Steps[None]:
        """Ends it on the way out of something else, whose exception must not be replaced."""
        with contextlib.suppress(CorralError):
            stopping = self.stop(_ABANDON_SECONDS if cause else None)
            if isinstance(cause, GeneratorExit):
                next(stopping, None)  # A generator that is being closed may not wait.
            else:
                yield from stopping

    def abort(self) -> Steps[records.Result]:
        yield from self.stop()
        assert self.result
        return self.result

    def wait(self, timeout: float | None = None) -> Steps[records.Result]:
        yield from self.connection.wait(
            self.bell, lambda: self.result and self._relays.are_done, timeout
        )
        assert self.result
        self._relays.check(self.result)
        return self.result

    def signal(self, number: int, group: bool) -> Steps[None]:
        try:
            if not self.result:
                yield from self.connection.call(signal=self._about(number=number, group=group))
        except CorralError as error:
            # As with Popen.send_signal, it is no error that the target has just ended.
            if error.errno != errno.ESRCH and not self.result:
                raise

    def _post_input(self, data: memoryview, close: bool) -> tuple[Call, memoryview]:
        """Sends one piece, so small that all executions together stay within the quota."""
        quotas = self.connection.welcome.quotas
        size = min(quotas.input_bytes // quotas.executions, quotas.frame_bytes // 2)
        piece = self._about(data=bytes(data[:size]), close=close and len(data) <= size)
        return self.connection.post(Call(self.bell), write_input=piece), data[size:]

    def _check_input(self, call: Call) -> None:
        error = error_in(call.reply)
        if error and error.errno in (errno.EPIPE, errno.ESRCH, errno.ENOENT):
            remedy = "stop writing, and wait for the result"
            raise InputClosed("state", "the command's input is closed", remedy, errno=errno.EPIPE)
        if error:
            raise error

    def write(self, data: bytes, close: bool = False) -> Steps[None]:
        return self._feed(memoryview(data).cast("B"), close, ())

    def close_input(self) -> Steps[None]:
        with contextlib.suppress(InputClosed):
            yield from self.write(b"", close=True)

    def _feed(self, data: memoryview, close: bool, collect: Sequence[Output]) -> Steps[None]:
        while True:
            call, data = self._post_input(data, close)
            yield from self._collect_until(lambda: call.reply is not None, collect)  # noqa: B023
            self._check_input(call)
            if not data:
                return

    def _collect_until(
        self, is_over: Callable[[], object], outputs: Sequence[Output]
    ) -> Steps[None]:
        while not is_over():
            for output in outputs:
                output.claim()
            yield from self.connection.wait(
                self.bell, lambda: is_over() or any(output.has_unclaimed for output in outputs)
            )

    def communicate(self, data: bytes | None) -> Steps[tuple[bytes, bytes]]:
        outputs = list(self.piped.values())
        if self._streams[0] == subprocess.PIPE:
            # As in subprocess, a target need not read all of its input.
            with contextlib.suppress(InputClosed):
                yield from self._feed(memoryview(data or b"").cast("B"), True, outputs)
        elif data:
            raise ValueError("input needs stdin=PIPE")
        yield from self._collect_until(lambda: self.result, outputs)
        yield from self.wait()
        stdout, stderr = (
            self.piped[name].take() if name in self.piped else b"" for name in ("stdout", "stderr")
        )
        return stdout, stderr

    def read_any(self) -> Steps[tuple[str, bytes] | None]:
        while True:
            with self.connection.link.lock:
                # The fuller one first, so that neither can starve the other.
                name = max(self.piped, key=lambda name: len(self.piped[name].buffer), default="")
                if name and self.piped[name].buffer:
                    return name, self.piped[name].take()
                if self.result:
                    return None
            yield from self.connection.wait(
                self.bell, lambda: self.result or any(each.buffer for each in self.piped.values())
            )

    def pipe(self, name: str) -> Output:
        if name not in self.piped:
            raise ValueError(f"reading {name} needs {name}=PIPE")
        return self.piped[name]
