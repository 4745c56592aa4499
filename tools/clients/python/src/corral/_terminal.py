"""One terminal, from Prepare or an attachment to its end."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any

from . import _options, _terminal_options, records
from ._connection import Call, Connection
from ._decode import decode
from ._errors import CorralError, ExpectError, ExpectTimeout
from ._execution import Execution
from ._host import Host
from ._options import Args
from ._output import Output
from ._schema import Message
from ._session import Session
from ._steps import Steps
from ._terminal_options import (
    CaptureOptions,
    Keystroke,
    PrepareTerminalOptions,
    TerminalOptions,
    WaitOptions,
)


class Terminal:
    def __init__(self, connection: Connection, id: str, execution: Execution | None) -> None:
        self.connection = connection
        self.id = id
        # Only the connection that started a terminal has its execution, and hears of its end.
        self.execution = execution
        self._result: records.Result | None = None

    @property
    def _is_open(self) -> bool:
        if self._result:
            return False
        return not self.execution or self.connection.terminals.get(self.id) is self.execution

    def _call(self, name: str, **fields: Any) -> Steps[Message]:
        # Once it has been ended, its id may go to a later terminal with another policy.
        if not self._is_open:
            raise CorralError("not_found", f'the terminal "{self.id}" has ended', "start a new one")
        return self.connection.call(**{name: {"terminal": self.id, **fields}})

    def _screen(self, name: str, **fields: object) -> Steps[records.Screen]:
        return decode(records.Screen, (yield from self._call(name, **fields)).screen)

    def feed(self) -> Output:
        if not self.execution or not self.execution.piped:
            raise ValueError('reading the feed needs feed="raw" or "asciicast", and no record')
        return self.execution.pipe("stdout")

    def send(self, input: Sequence[Keystroke]) -> Steps[records.Sent]:
        keystrokes = [_terminal_options.keystroke(each) for each in input]
        reply = yield from self._call("send_to_terminal", input=keystrokes)
        return decode(records.Sent, reply.sent)

    def capture(self, options: CaptureOptions) -> Steps[records.Screen]:
        return self._screen("capture_terminal", view=_terminal_options.view(options))

    def resize(self, rows: int, columns: int) -> Steps[records.Screen]:
        return self._screen("resize_terminal", size=_terminal_options.size(rows, columns))

    def wait(self, options: WaitOptions) -> Steps[records.Screen]:
        return self._screen("wait_for_terminal", **_terminal_options.wait(options))

    def expect(self, options: WaitOptions) -> Steps[records.Screen]:
        screen = yield from self.wait(options)
        sought = options.get("text") or options.get("pattern")
        unseen = f" while waiting for {sought!r}" if sought else ""
        remedy = "see what it shows in the error's `screen`"

        error: ExpectError
        if screen.wait_end == "timed_out":
            message = f'the time ran out on the terminal "{self.id}"{unseen}'
            error = ExpectTimeout("timeout", message, remedy)
        elif screen.wait_end == "exited" and sought:
            message = f'the target of the terminal "{self.id}" ended{unseen}'
            error = ExpectError("state", message, remedy)
        else:
            return screen
        error.screen = screen
        raise error

    def end(self, grace: float | None) -> Steps[records.Result]:
        grace_ms = _terminal_options.duration(grace, "grace")
        try:
            reply = yield from self._call("end_terminal", grace_ms=grace_ms)
            self._result = decode(records.Result, reply.result)
        except CorralError:
            # It may have been ended before, or by another connection meanwhile.
            if self._is_open:
                raise
        if self.execution:
            return (yield from self.execution.wait())  # With it, the recording is whole.
        assert self._result
        return self._result

    def leave(self, cause: BaseException | None) -> Steps[None]:
        """Ends it on the way out of something else, whose exception must not be replaced."""
        try:
            if isinstance(cause, GeneratorExit):
                self.discard()  # A generator that is being closed may not wait.
            else:
                yield from self.end(None)
        except CorralError as error:
            # Another connection's terminal outlives this connection.
            is_gone = error.kind == "not_found" or (error.kind == "connection" and self.execution)
            if not cause and not is_gone:
                raise

    def discard(self) -> None:
        """Kills it, and does not wait."""
        with self.connection.link.lock:
            if self._is_open:
                self.connection.post(Call(), end_terminal={"terminal": self.id, "grace_ms": 0})


class _OnTerminal(Execution):
    """An execution whose terminal is ended if its start fails, since nobody else could do that."""

    terminal: Terminal | None = None
    _has_failed = False

    def _on_prepared(self, reply: Message) -> None:
        super()._on_prepared(reply)
        if reply.HasField("prepared"):
            self.terminal = Terminal(self.connection, reply.prepared.terminal, self)
            self.connection.terminals[self.terminal.id] = self
            if self._has_failed:
                self.terminal.discard()

    def launch(self, prepare: dict[str, Any]) -> Steps[None]:
        try:
            yield from super().launch(prepare)
        except BaseException as cause:
            with self.connection.link.lock:
                self._has_failed = True
            if self.terminal:
                yield from self.terminal.leave(cause)
            raise


@contextlib.contextmanager
def _destination(options: TerminalOptions, has_feed: bool) -> Iterator[int]:
    """Where the feed goes. A file that was made for a terminal that never ran is removed."""
    record = options.get("record")
    if record is None:
        yield subprocess.PIPE if has_feed else subprocess.DEVNULL
    elif isinstance(record, (str, os.PathLike)):
        path = os.path.abspath(record)
        # It must be new, so that a link that some target has left there is never followed.
        fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            yield fd
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(path)
            raise
        finally:
            os.close(fd)
    else:
        fd = record if isinstance(record, int) else record.fileno()
        os.fstat(fd)
        yield fd


def launch(
    host: Host, session: Session | None, args: Args, options: TerminalOptions, commit: bool
) -> Steps[Terminal]:
    _options.check_names(options, TerminalOptions if commit else PrepareTerminalOptions)
    spec = _terminal_options.spec(options)
    with _destination(options, bool(spec["feed"])) as feed:
        connection, audience, prepare = yield from host.order(session, args, options, commit)
        prepare["command"]["terminal"] = spec
        streams = [subprocess.DEVNULL, feed, subprocess.DEVNULL]
        execution = _OnTerminal(connection, streams, audience, is_terminal=True)
        yield from execution.launch(prepare)
    assert execution.terminal
    return execution.terminal


def listed(host: Host) -> Steps[tuple[records.TerminalInfo, ...]]:
    return (yield from host.status()).terminals


def attach(host: Host, id: str) -> Steps[Terminal]:
    connection = yield from host.connect()
    if any(info.id == id for info in (yield from listed(host))):
        return Terminal(connection, id, connection.terminals.get(id))
    raise CorralError("not_found", f'there is no terminal "{id}"', "terminals() lists them")
