"""The requests to the file broker: rules, decisions, and the host's own use of files."""

from __future__ import annotations

import dataclasses
import errno
import io
import os
from collections.abc import Sequence
from typing import Any, TypedDict, Union

from . import _options, records
from ._connection import Call, Connection
from ._decode import decode
from ._errors import CorralError, file_error
from ._execution import Execution
from ._host import Host
from ._options import OpenOptions, Word
from ._policy_json import PolicySource, RuleSource, read_change
from ._schema import Message
from ._session import Session
from ._steps import Steps

Sandbox = Union[Session, Execution]


class OpenedFile(io.FileIO):
    """An unbuffered binary file that the broker opened. `outcome` says how that went."""

    outcome: records.FileOutcome


class RuleChange(TypedDict, total=False):
    """The first three are about files. A kind that is not named is left alone."""

    add: Sequence[RuleSource]
    remove: Sequence[RuleSource]
    replace: bool
    add_network: Sequence[RuleSource]
    remove_network: Sequence[RuleSource]
    replace_network: bool
    add_commands: Sequence[RuleSource]
    remove_commands: Sequence[RuleSource]
    replace_commands: bool


def _reach(
    host: Host, sandbox: Sandbox | None, policy: Message = None
) -> Steps[tuple[Connection, dict[str, object]]]:
    if sandbox:
        return sandbox.connection, sandbox.scope()
    return (yield from host.connect(policy)), {}


def rules(host: Host, sandbox: Sandbox | None) -> Steps[records.Rules]:
    connection, scope = yield from _reach(host, sandbox)
    reply = yield from connection.call(get_rules={"scope": scope})
    return decode(records.Rules, reply.rules)


def change_rules(host: Host, sandbox: Sandbox | None, options: RuleChange) -> Steps[records.Rules]:
    _options.check_names(options, RuleChange)
    change = read_change(options)
    connection, scope = yield from _reach(host, sandbox)
    for name, value in scope.items():
        setattr(change.scope, name, value)
    return decode(records.Rules, (yield from connection.call(change_rules=change)).rules)


def decide(
    host: Host, sandbox: Sandbox | None, op: str, path: Word, source: PolicySource | None = None
) -> Steps[records.Decision]:
    return judge(host, sandbox, source, op=f"FILE_OP_{op.upper()}", path=_options.path(path))


def decide_command(
    host: Host,
    sandbox: Sandbox | None,
    command: str | Sequence[Word],
    unconfined: bool = False,
    source: PolicySource | None = None,
) -> Steps[records.Decision]:
    return judge(host, sandbox, source, command=_options.command_query(command, unconfined))


def judge(
    host: Host, sandbox: Sandbox | None, source: PolicySource | None, **request: object
) -> Steps[records.Decision]:
    """Sends a Decide, of which `request` is the part that says what to decide."""
    request["policy"] = policy = _options.policy(source)
    connection, request["scope"] = yield from _reach(host, sandbox, policy)
    if connection.is_local and not sandbox:
        request["context"] = _options.context(policy)
    return decode(records.Decision, (yield from connection.call(decide=request)).decision)


def _use(sandbox: Sandbox, call: Call, path: Word, **operation: Any) -> Steps[records.FileOutcome]:
    request = {"scope": sandbox.scope(), "request": {"path": _options.path(path), **operation}}
    # No Cancel: it would not stop the operation, so the reply is simply left unread.
    reply = yield from sandbox.connection.answer(sandbox.connection.post(call, use_file=request))
    outcome = decode(records.FileOutcome, reply.file)
    if outcome.failure:
        raise file_error(outcome, os.fsdecode(path))
    return outcome


def remove_file(sandbox: Sandbox, path: Word, folder: bool) -> Steps[records.FileOutcome]:
    return _use(sandbox, Call(), path, remove={"folder": folder})


def rename_file(
    sandbox: Sandbox, path: Word, destination: Word, no_replace: bool, exchange: bool
) -> Steps[records.FileOutcome]:
    flags = {"no_replace": no_replace, "exchange": exchange}
    return _use(sandbox, Call(), path, rename={"destination": _options.path(destination), **flags})


def _mode(options: OpenOptions) -> str:
    if options.get("append"):
        return "a+" if options.get("read") else "a"
    if options.get("write"):
        return "r+" if options.get("read") else "w"
    return "r"


def open_file(sandbox: Sandbox, path: Word, options: OpenOptions) -> Steps[OpenedFile]:
    _options.check_names(options, OpenOptions)
    if options.get("mode") == 0:
        raise ValueError("mode cannot be 0, which the server would take for 0o666")
    # The server may see a socket where ssh stands, and would open what can never arrive.
    if not sandbox.connection.is_local:
        message = "a descriptor cannot come through a command"
        raise CorralError("unsupported", message, "use a local server, or run a command")

    link, call = sandbox.connection.link, Call()
    fds: list[int] = []
    call.on_reply = lambda _: fds.extend(link.take_descriptors())
    try:
        outcome = yield from _use(sandbox, call, path, open=options)
        if not fds:
            undelivered = dataclasses.replace(
                outcome, failure="delivery_failed", errnum=errno.EMFILE
            )
            raise file_error(undelivered, os.fsdecode(path))
        file = OpenedFile(fds.pop(), _mode(options))
        file.outcome = outcome
        return file
    finally:
        with link.lock:
            call.on_reply = None
            while fds:
                os.close(fds.pop())
