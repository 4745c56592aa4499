"""The exceptions. Where Python has a class for the same trouble, they derive from it too."""

from __future__ import annotations

import errno as codes
import os
import subprocess
from typing import Any

from . import records


class _Portable(Exception):
    """Survives pickling whatever its constructor takes, so it can leave a process pool."""

    def __reduce__(self) -> tuple[Any, ...]:
        state = dict(vars(self), args=self.args)
        if isinstance(self, OSError):
            state.update(errno=self.errno, strerror=self.strerror, filename=self.filename)
        return _blank, (type(self),), state


def _blank(kind: type[Exception]) -> Exception:
    new: Any = OSError.__new__ if issubclass(kind, OSError) else Exception.__new__
    blank: Exception = new(kind)
    return blank


class CorralError(_Portable):
    """Corral refused or failed.

    `kind` is a word of records.ErrorKind, "connection" or "file". `result` is the refusal as a
    report, with any evidence that there is, if the error kept a command from running.
    """

    # Any, so that they agree with OSError's however the type checker declares those.
    errno: Any
    strerror: Any

    def __init__(
        self,
        kind: str,
        message: str,
        remedy: str = "",
        *,
        errno: int = 0,
        step: str = "",
        result: records.Result | None = None,
    ) -> None:
        self.args = (message,)
        self.kind = kind
        self.message = message
        self.remedy = remedy
        self.errno = errno
        self.step = step
        self.result = result
        self.strerror = message

    def __str__(self) -> str:
        return f"{self.message} (remedy: {self.remedy})" if self.remedy else self.message


class PolicyError(CorralError, ValueError):
    """The policy is malformed, or does not fit the machine's files."""


class ConnectionLost(CorralError):
    """The server cannot be reached, or no longer. Its sandboxes end with the connection."""


class ExecError(CorralError, OSError):
    """The sandbox was sound, but the program could not be executed in it."""


class ExecNotFound(ExecError, FileNotFoundError):
    pass


class ExecForbidden(ExecError, PermissionError):
    pass


class ExecNotADirectory(ExecError, NotADirectoryError):
    pass


class NotLiveError(CorralError):
    """The rules cannot change, because a sandbox's policy does not have their kind in `live`."""


class UnenforceableError(CorralError):
    """The change to the rules could not take full effect, so it took none."""


class ConflictError(CorralError):
    """Another transaction holds the folder, or a restore would overwrite `conflicts`."""

    conflicts: records.Diff | None = None


class BusyError(CorralError):
    """Something is still running in the workspace, or is using the store."""


class DamagedError(CorralError):
    """Stored data is missing, or is not what its digest says."""


class DeniedError(CorralError):
    """The floor, a command rule or an answer keeps the command from running."""


class FileError(CorralError, OSError):
    """The host's own file operation failed. Only `outcome.decision` says if a rule denied it."""

    outcome: records.FileOutcome


class FileExists(FileError, FileExistsError):
    pass


class FileNotFound(FileError, FileNotFoundError):
    pass


class FileForbidden(FileError, PermissionError):
    pass


class InputClosed(CorralError, BrokenPipeError):
    pass


class WaitTimeout(CorralError, TimeoutError):
    pass


class ExpectError(CorralError):
    """What a terminal's `expect` waited for did not come. `screen` is what it showed."""

    screen: records.Screen


class ExpectTimeout(ExpectError, TimeoutError):
    pass


class TimeoutExpired(_Portable, subprocess.TimeoutExpired):
    """The command ran out of time, and its processes were killed."""

    result: records.Result


class CalledProcessError(_Portable, subprocess.CalledProcessError):
    """The command failed, and `check` was set."""

    result: records.Result


_EXEC_ERRORS: dict[int, type[ExecError]] = {
    codes.ENOENT: ExecNotFound,
    codes.EACCES: ExecForbidden,
    codes.EPERM: ExecForbidden,
    codes.ENOTDIR: ExecNotADirectory,
}
_FILE_ERRORS: dict[str | None, type[FileError]] = {
    "already_exists": FileExists,
    "not_found": FileNotFound,
    "access_denied": FileForbidden,
}
_KINDS: dict[str | None, type[CorralError]] = {
    "policy": PolicyError,
    "not_live": NotLiveError,
    "unenforceable": UnenforceableError,
    "conflict": ConflictError,
    "busy": BusyError,
    "damaged": DamagedError,
    "denied": DeniedError,
}


def from_record(error: records.Error, result: records.Result | None = None) -> CorralError:
    kind = _KINDS.get(error.kind, CorralError)
    if error.kind == "exec":
        kind = _EXEC_ERRORS.get(error.errnum, ExecError)
    return kind(
        error.kind or "system",
        error.message,
        error.remedy,
        errno=error.errnum,
        step=error.step,
        result=result,
    )


def file_error(outcome: records.FileOutcome, path: str) -> FileError:
    kind = _FILE_ERRORS.get(outcome.failure, FileError)
    remedy = outcome.decision.remedy if outcome.decision else ""
    error = kind("file", f"{path}: {os.strerror(outcome.errnum)}", remedy, errno=outcome.errnum)
    error.outcome, error.filename = outcome, path
    return error


def lost(message: str, remedy: str = "make a new client") -> ConnectionLost:
    return ConnectionLost("connection", message, remedy)
