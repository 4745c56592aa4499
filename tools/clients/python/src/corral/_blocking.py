"""The blocking face. aio.py mirrors it, and neither holds any logic of its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _files, _handles, _run, records
from ._files import OpenedFile
from ._host import Host
from ._options import (
    Args,
    ClientOptions,
    CommandOptions,
    OpenOptions,
    PrepareOptions,
    RunOptions,
    SessionOptions,
    Word,
)
from ._output import Output
from ._policy_json import PolicySource, RuleSource
from ._run import CompletedProcess
from ._steps import drive
from .policy import FileOp

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Client", "Execution", "Reader", "Session", "run"]


class Reader:
    """One output stream. The target waits while too much of it is unread."""

    def __init__(self, host: Host, output: Output) -> None:
        self._host, self._output = host, output

    def read(self, size: int = -1) -> bytes:
        """Up to `size` bytes as soon as there are any, or all until the end. At the end, b""."""
        return drive(self._output.read(size))

    def readline(self, size: int = -1) -> bytes:
        """One line with its newline, or `size` bytes of it."""
        return drive(self._output.readline(size))

    def __iter__(self) -> Iterator[bytes]:
        while line := self.readline():
            yield line


class _Ruled(_handles.Scope):
    def rules(self) -> records.Rules:
        """The file rules and their revision. A client's are the server's, added to every policy."""
        return drive(_files.rules(self._host, self._sandbox))

    def change_rules(
        self,
        *,
        add: Sequence[RuleSource] = (),
        remove: Sequence[RuleSource] = (),
        replace: bool = False,
    ) -> records.Rules:
        """Takes full effect or none. With `replace`, it starts from no rules."""
        return drive(_files.change_rules(self._host, self._sandbox, add, remove, replace))


class _Sandbox(_Ruled):
    _sandbox: _files.Sandbox

    def decide(self, op: FileOp, path: Word) -> records.Decision:
        """What the rules say. Nothing is done, asked or recorded."""
        return drive(_files.decide(self._host, self._sandbox, op, path))

    def open_file(self, path: Word, **options: Unpack[OpenOptions]) -> OpenedFile:
        """Opens a regular file under the sandbox's rules, with only the rights that are named."""
        return drive(_files.open_file(self._sandbox, path, options))

    def remove_file(self, path: Word, *, folder: bool = False) -> records.FileOutcome:
        """Deletes a file, or an empty folder, under the sandbox's rules."""
        return drive(_files.remove_file(self._sandbox, path, folder))

    def rename_file(
        self, path: Word, destination: Word, *, no_replace: bool = False, exchange: bool = False
    ) -> records.FileOutcome:
        """The sandbox's rules must allow it at both ends."""
        return drive(_files.rename_file(self._sandbox, path, destination, no_replace, exchange))


class Execution(_handles.ExecutionHandle, _Sandbox):
    """One command. Leaving a `with` block ends it, if it has not ended."""

    @property
    def stdout(self) -> Reader:
        return Reader(self._host, self._state.pipe("stdout"))

    @property
    def stderr(self) -> Reader:
        return Reader(self._host, self._state.pipe("stderr"))

    def commit(self, policy_digest: str) -> None:
        """Lets a held target run if that is the policy in force, and returns once it does."""
        drive(self._state.commit(policy_digest))

    def abort(self) -> records.Result:
        """Before commit the target never runs. After it, its processes are killed."""
        return drive(self._state.abort())

    def signal(self, number: int, *, group: bool = False) -> None:
        """Signals the target, or its process group. Does nothing once it has ended."""
        drive(self._state.signal(number, group))

    def write(self, data: bytes) -> None:
        """Returns when the data is in the target's standard input, which must be PIPE."""
        drive(self._state.write(data))

    def close_stdin(self) -> None:
        drive(self._state.close_input())

    def output(self) -> Iterator[tuple[str, bytes]]:
        """Pieces of both streams as they come, each with "stdout" or "stderr"."""
        while piece := drive(self._state.read_any()):
            yield piece

    def communicate(self, input: bytes | None = None) -> tuple[bytes, bytes]:
        """Writes and closes the input, waits for the end, and returns the unread output."""
        return drive(self._state.communicate(input))

    def wait(self, timeout: float | None = None) -> records.Result:
        """Reads no output. After `timeout` it raises TimeoutError, and the target goes on."""
        return drive(self._state.wait(timeout))

    def __enter__(self) -> Execution:
        return self

    def __exit__(self, kind: object, cause: BaseException | None, traceback: object) -> None:
        drive(self._state.abandon(cause))


class _Place(_handles.Place):
    @overload
    def run(
        self, args: Args, *, text: Literal[False] = ..., **options: Unpack[RunOptions]
    ) -> CompletedProcess[bytes]: ...

    @overload
    def run(
        self,
        args: Args,
        *,
        text: Literal[True],
        encoding: str | None = ...,
        errors: str | None = ...,
        **options: Unpack[RunOptions],
    ) -> CompletedProcess[str]: ...

    @overload
    def run(
        self,
        args: Args,
        *,
        text: bool | None = ...,
        encoding: str | None = ...,
        errors: str | None = ...,
        **options: Unpack[RunOptions],
    ) -> CompletedProcess[Any]: ...

    def run(self, args: Args, **options: Any) -> CompletedProcess[Any]:
        """Runs a command to its end, as subprocess.run does."""
        return drive(_run.run(self._host, self._session, args, options))

    def start(self, args: Args, **options: Unpack[CommandOptions]) -> Execution:
        """Returns once the target runs."""
        launch = self._host.launch(self._session, args, options, commit=True)
        return Execution(self._host, drive(launch))

    def prepare(self, args: Args, **options: Unpack[PrepareOptions]) -> Execution:
        """Returns with the evidence, while the target is held. Commit it or abort it."""
        launch = self._host.launch(self._session, args, options, commit=False)
        return Execution(self._host, drive(launch))


class Session(_handles.SessionHandle, _Place, _Sandbox):
    """A sandbox that lasts across commands. Leaving a `with` block closes it."""

    def close(self) -> None:
        """Returns when its last process is gone."""
        drive(self._state.close())

    def wait_closed(self, timeout: float | None = None) -> records.Error | None:
        """Waits for its end, and returns the reason unless the host asked for it."""
        return drive(self._state.wait_closed(timeout))

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Client(_Place, _Ruled):
    """A connection to a server, which any number of threads may share.

    It starts `executable` (by default the installed corral), or runs `command`, which must lead to
    `corral serve --stdio`, or connects to `socket`.
    """

    def __init__(self, **options: Unpack[ClientOptions]) -> None:
        self._host = Host(options)
        drive(self._host.open())

    def open_session(self, **options: Unpack[SessionOptions]) -> Session:
        """Returns when the sandbox is built and checked."""
        return Session(self._host, drive(self._host.open_session(options)))

    def attach_session(self, id: str) -> Session:
        """Finds a detached session, or one of this client's own."""
        return Session(self._host, drive(self._host.attach_session(id)))

    def info(self) -> records.Welcome:
        """The server's version, capabilities, quotas and identity."""
        return drive(self._host.info())

    def probe(self, *, refresh: bool = False) -> records.Probe:
        """What `corral doctor` says. The server keeps an answer for five minutes."""
        return drive(self._host.probe(refresh))

    def status(self) -> records.Status:
        return drive(self._host.status())

    def decide(
        self, op: FileOp, path: Word, *, policy: PolicySource | None = None
    ) -> records.Decision:
        """What a sandbox with that policy would say. Nothing is done, asked or recorded."""
        return drive(_files.decide(self._host, None, op, path, policy))

    def shutdown(self) -> None:
        """Stops the server, with every sandbox of every client, and closes this one."""
        drive(self._host.shutdown())

    def close(self) -> None:
        """Ends this client's executions and its sessions, apart from detached ones."""
        drive(self._host.close())

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@overload
def run(
    args: Args, *, text: Literal[False] = ..., **options: Unpack[RunOptions]
) -> CompletedProcess[bytes]: ...


@overload
def run(
    args: Args,
    *,
    text: Literal[True],
    encoding: str | None = ...,
    errors: str | None = ...,
    **options: Unpack[RunOptions],
) -> CompletedProcess[str]: ...


@overload
def run(
    args: Args,
    *,
    text: bool | None = ...,
    encoding: str | None = ...,
    errors: str | None = ...,
    **options: Unpack[RunOptions],
) -> CompletedProcess[Any]: ...


def run(args: Args, **options: Any) -> CompletedProcess[Any]:
    """Runs a command in a sandbox, as subprocess.run does. For many commands, keep a Client."""
    return drive(_run.run_once(args, options))
