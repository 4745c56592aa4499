"""The keyword arguments that both faces take, and the requests that they become."""

from __future__ import annotations

import math
import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypedDict, Union, get_args

from ._audience import OnDecision, OnProgress, OnQuestion
from ._errors import CorralError
from ._policy_json import PolicySource, read_coverage, read_policy
from ._schema import Message, is_text
from ._secret_value import SecretValue
from .records import TransactionMode

COUNT_MAX = 2**32 - 1

Word = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]
Args = Union[Word, Sequence[Word]]


class HasFileno(Protocol):
    def fileno(self) -> int: ...


Stream = Union[int, HasFileno, None]


class LaunchOptions(TypedDict, total=False):
    """What a command takes, whether it runs on pipes or on a terminal."""

    policy: PolicySource | None
    read_only: bool
    shell: bool
    cwd: Word | None
    env: Mapping[str, str] | None
    timeout: float | None
    max_output_bytes: int | None
    explain: bool
    redact: bool
    secrets: Sequence[SecretValue]
    txn: TransactionMode | None
    changes: bool
    coverage: Mapping[str, object] | None
    origin: str | None
    scope: str | None
    on_progress: OnProgress | None
    on_question: OnQuestion | None
    on_decision: OnDecision | None


class CommandOptions(LaunchOptions, total=False):
    stdin: Stream
    stdout: Stream
    stderr: Stream


class PrepareOptions(CommandOptions, total=False):
    gate_timeout: float | None


class RunOptions(CommandOptions, total=False):
    input: bytes | str | None
    capture_output: bool
    check: bool


class SessionOptions(TypedDict, total=False):
    policy: PolicySource | None
    idle_timeout: float | None
    detached: bool
    id: str | None
    secrets: Sequence[SecretValue]
    on_question: OnQuestion | None
    on_decision: OnDecision | None


class ClientOptions(TypedDict, total=False):
    executable: str | os.PathLike[str] | None
    command: Sequence[str] | None
    socket: str | os.PathLike[str] | None
    require: Sequence[str]
    connect_timeout: float | None
    max_terminals: int | None
    on_question: OnQuestion | None


class OpenOptions(TypedDict, total=False):
    read: bool
    write: bool
    append: bool
    truncate: bool
    create: bool
    exclusive: bool
    no_follow: bool
    delete_on_close: bool
    mode: int


class BeginOptions(TypedDict, total=False):
    coverage: Mapping[str, object] | None
    label: str | None
    detached: bool
    on_progress: OnProgress | None


class PruneOptions(TypedDict, total=False):
    all: bool
    keep: int | None
    older_than: float | None
    cap_bytes: int | None
    on_progress: OnProgress | None


def check_names(options: Mapping[str, object], known: type) -> None:
    """A misspelt restriction must not be dropped in silence."""
    for name in options:
        if name not in known.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")


def milliseconds(seconds: float | None) -> int:
    """On the wire 0 means no limit, so the shortest is 1."""
    if seconds is None or seconds == math.inf:
        return 0
    return max(1, math.ceil(min(seconds * 1000, 2**63)))


def count(value: int, what: str) -> int:
    """For a field in which 0 is a value like any other."""
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= COUNT_MAX:
        raise ValueError(f"{what} must be a whole number from 0 to {COUNT_MAX}, not {value!r}")
    return value


def positive_count(value: int | None, what: str) -> int:
    """For a field in which 0 would be taken as a wish for the default."""
    if value == 0:
        raise ValueError(f"{what} must be 1 or more, or be left out")
    return count(value or 0, what)


def text(value: Word, what: str) -> str:
    decoded = os.fsdecode(value)
    if not is_text(decoded):
        raise ValueError(f"{what} holds a NUL, or is not UTF-8")
    return decoded


def path(value: Word) -> str:
    return text(value, "the path")


def _argv(args: Args, shell: bool) -> list[bytes]:
    words = [args] if isinstance(args, (str, bytes, os.PathLike)) else args
    argv = [os.fsencode(word) for word in words]
    if any(b"\0" in word for word in argv):
        raise ValueError("embedded null byte")
    return [b"/bin/sh", b"-c", *argv] if shell else argv


def _variable(name: str, value: str) -> str:
    if "=" in text(name, "a variable's name"):
        raise ValueError("illegal environment variable name")
    return f"{os.fsdecode(name)}={text(value, f'the variable {name}')}"


def _mode(word: str | None) -> str | None:
    if word is not None and word not in get_args(TransactionMode):
        raise ValueError(f"txn must be one of {', '.join(get_args(TransactionMode))}, not {word!r}")
    return word and f"TRANSACTION_MODE_{word.upper()}"


def coverage(source: Mapping[str, object] | None) -> Message:
    return None if source is None else read_coverage(source)


def command(args: Args, options: LaunchOptions) -> dict[str, Any]:
    cap = options.get("max_output_bytes")
    if cap is not None and cap < 1:
        raise ValueError("max_output_bytes must be positive; use DEVNULL to drop everything")
    return {
        "argv": _argv(args, options.get("shell", False)),
        "env": [_variable(name, value) for name, value in (options.get("env") or {}).items()],
        "cwd": text(options.get("cwd") or "", "cwd"),
        "timeout_ms": milliseconds(options.get("timeout")),
        "max_output_bytes": cap or 0,
        "explain": options.get("explain", False),
        "redact": options.get("redact", False),
        "txn": _mode(options.get("txn")),
        "changes": options.get("changes", False),
        "coverage": coverage(options.get("coverage")),
        "origin": text(options.get("origin") or "", "origin"),
        "scope": text(options.get("scope") or "", "scope"),
    }


def command_query(command: str | Sequence[Word], unconfined: bool) -> dict[str, Any]:
    """A line must never be judged as one word, which no rule would match."""
    if isinstance(command, (str, bytes)):
        return {"script": text(command, "the script"), "unconfined": unconfined}
    return {"argv": _argv(command, shell=False), "unconfined": unconfined}


def descriptors(options: CommandOptions) -> list[int]:
    """Each standard stream as PIPE, DEVNULL, STDOUT or one of the host's descriptors."""
    streams = (
        options.get("stdin", subprocess.DEVNULL),
        options.get("stdout", subprocess.PIPE),
        options.get("stderr", subprocess.PIPE),
    )
    return [_descriptor(number, stream) for number, stream in enumerate(streams)]


def _descriptor(number: int, stream: Stream) -> int:
    if stream is None:
        try:
            os.fstat(number)
        except OSError:
            return subprocess.DEVNULL
        # If a standard stream was closed, some private file may have taken its number.
        return number if os.get_inheritable(number) else subprocess.DEVNULL

    fd = stream if isinstance(stream, int) else stream.fileno()
    if fd == subprocess.STDOUT and number != 2:
        raise ValueError("STDOUT can only be used for stderr")
    if fd not in (subprocess.PIPE, subprocess.DEVNULL, subprocess.STDOUT):
        os.fstat(fd)
    return fd


def policy(source: PolicySource | None) -> Message:
    return None if source is None else read_policy(source)


def current_directory(required: bool) -> str:
    """Never empty, or the server's own directory would become the workspace."""
    try:
        return text(os.getcwd(), "its name")
    except (OSError, ValueError) as error:
        if not required:
            return "/"
        remedy = 'change to another, or give the policy an absolute "workspace"'
        raise CorralError("usage", f"cannot use the current directory: {error}", remedy) from None


def context(resolved: Message) -> dict[str, Any]:
    """What a local server resolves a policy against."""
    env = []
    for name, value in os.environ.copy().items():
        if is_text(name + value):
            env.append(f"{name}={value}")
        elif name == "HOME" or name.startswith("XDG_") or (resolved and name in resolved.env):
            # The policy depends on these. Any other is only of no use to the target.
            raise CorralError("usage", f"the variable {name} is not UTF-8", "change its value")
    has_workspace = resolved is not None and resolved.workspace.startswith(("/", "~"))
    # An empty list would stand for the server's own environment.
    return {"cwd": current_directory(not has_workspace), "env": env or ["_=corral"]}
