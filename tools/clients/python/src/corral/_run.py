"""subprocess.run's behaviour, on top of an execution."""

from __future__ import annotations

import locale
import signal
import subprocess
from typing import Any, TypeVar

from . import records
from ._errors import CalledProcessError, TimeoutExpired
from ._host import Host
from ._options import Args
from ._session import Session
from ._steps import Steps, until

T = TypeVar("T")


class CompletedProcess(subprocess.CompletedProcess[T]):
    """As in subprocess, with Corral's own account of the run in `result`."""

    result: records.Result

    def check_returncode(self) -> None:
        if self.returncode:
            stdout: Any = self.stdout
            stderr: Any = self.stderr
            error = CalledProcessError(self.returncode, self.args, stdout, stderr)
            error.result = self.result
            raise error


def _returncode(result: records.Result) -> int:
    if result.outcome == "timed_out":
        return -signal.SIGKILL
    return -result.signal if result.signal else result.exit_code


def _choose_streams(options: dict[str, Any], has_input: bool) -> None:
    if has_input:
        if options.get("stdin") is not None:
            raise ValueError("stdin and input arguments may not both be used.")
        options["stdin"] = subprocess.PIPE

    capture = options.pop("capture_output", False)
    for name in ("stdout", "stderr"):
        if capture and options.get(name) is not None:
            raise ValueError("stdout and stderr arguments may not be used with capture_output.")
        options[name] = subprocess.PIPE if capture else options.get(name)


def _decode(data: bytes, encoding: str, errors: str | None, result: records.Result) -> str:
    # The cap can fall inside a character.
    errors = errors or ("replace" if result.output_truncated else "strict")
    return data.decode(encoding, errors).replace("\r\n", "\n").replace("\r", "\n")


def run(
    host: Host, session: Session | None, args: Args, options: Any
) -> Steps[CompletedProcess[Any]]:
    data, check = options.pop("input", None), options.pop("check", False)
    encoding, errors = options.pop("encoding", None), options.pop("errors", None)
    if options.pop("text", None) or encoding or errors:
        encoding = encoding or locale.getpreferredencoding(False)
        "".encode(encoding)  # An unknown one must fail before the command runs.
    if data is not None and isinstance(data, str) != bool(encoding):
        raise TypeError("input must be str in text mode, and bytes otherwise")
    if data is not None:
        data = data.encode(encoding, errors or "strict") if encoding else memoryview(data)
    _choose_streams(options, data is not None)

    execution = yield from host.launch(session, args, options, commit=True)
    try:
        captured = yield from execution.communicate(data)
    except BaseException as cause:
        yield from execution.abandon(cause)
        raise
    result = yield from execution.wait()
    yield from until(execution.audience.bell, lambda: not execution.audience.is_telling)
    streams: list[Any] = [
        output if name in execution.piped else None
        for name, output in zip(("stdout", "stderr"), captured)
    ]

    if result.outcome == "timed_out":
        # As in subprocess, the partial output is bytes even in text mode.
        expired = TimeoutExpired(args, options["timeout"], *streams)
        expired.result = result
        raise expired
    if encoding:
        streams = [None if s is None else _decode(s, encoding, errors, result) for s in streams]
    completed: CompletedProcess[Any] = CompletedProcess(args, _returncode(result), *streams)
    completed.result = result
    if check:
        completed.check_returncode()
    return completed


def run_once(args: Args, options: Any, is_async: bool = False) -> Steps[CompletedProcess[Any]]:
    """With a server of its own, so that nothing of Corral's stays behind in the host."""
    host = Host({}, is_async)
    try:
        completed = yield from run(host, None, args, options)
    except GeneratorExit:
        next(host.close(), None)  # A generator that is being closed may not wait.
        raise
    except BaseException:
        yield from host.close()
        raise
    yield from host.close()
    return completed
