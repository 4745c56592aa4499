"""The requests about transactions, the change journal and backups."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, Callable

from . import _options, records
from ._audience import OnProgress
from ._connection import Call, Connection
from ._decode import decode
from ._files import Sandbox
from ._host import Host
from ._options import BeginOptions, PruneOptions, Word
from ._schema import Message
from ._steps import Steps, until


def _call(
    host: Host,
    connection: Connection,
    on_progress: OnProgress | None,
    undo: Callable[[Message], None] | None = None,
    **body: Any,
) -> Steps[Message]:
    call = Call()
    call.audience = audience = host.audience({"on_progress": on_progress})
    reply = yield from connection.make(call, undo, **body)
    try:
        yield from until(audience.bell, lambda: not audience.is_telling)
    except BaseException:
        if undo:
            undo(reply)
        raise
    return reply


def _ask(host: Host, on_progress: OnProgress | None = None, **body: Any) -> Steps[Message]:
    return (yield from _call(host, (yield from host.connect()), on_progress, **body))


def _folder(host: Host, workspace: Word | None) -> Steps[str]:
    """Empty only for None. On the wire that chooses everything, or the server's own directory."""
    if workspace is None:
        return ""
    path = _options.path(workspace)
    if not path:
        raise ValueError("workspace is empty")
    if os.path.isabs(path) or not (yield from host.connect()).is_local:
        return path
    return os.path.join(_options.current_directory(required=True), path)


class Transaction:
    """A transaction's latest record, and who hears of the progress of its steps."""

    def __init__(self, host: Host, message: Message, on_progress: OnProgress | None) -> None:
        self.host = host
        self.info = decode(records.Transaction, message)
        self.on_progress = on_progress

    def step(self, name: str, **flags: bool) -> Steps[records.Transaction]:
        body: dict[str, object] = {"id": self.info.id, **flags}
        reply = yield from _ask(self.host, self.on_progress, **{name: body})
        self.info = decode(records.Transaction, reply.transaction)
        return self.info

    def leave(self, cause: BaseException | None) -> Steps[None]:
        if self.info.state == "open":
            yield from self.step("rollback_transaction" if cause else "accept_transaction")


def begin(host: Host, workspace: Word | None, options: BeginOptions) -> Steps[Transaction]:
    _options.check_names(options, BeginOptions)
    connection = yield from host.connect()
    if workspace is None and connection.is_local:
        workspace = _options.current_directory(required=True)
    request = {
        "workspace": (yield from _folder(host, workspace)),
        "coverage": _options.coverage(options.get("coverage")),
        "label": _options.text(options.get("label") or "", "label"),
        "detached": options.get("detached", False),
    }

    def undo(reply: Message) -> None:
        if reply.HasField("transaction"):
            step = {"id": reply.transaction.id, "discard": True}
            connection.post(Call(), accept_transaction=step)

    on_progress = options.get("on_progress")
    reply = yield from _call(host, connection, on_progress, undo, begin_transaction=request)
    return Transaction(host, reply.transaction, on_progress)


def attach(host: Host, id: str, on_progress: OnProgress | None) -> Steps[Transaction]:
    reply = yield from _ask(host, inspect_transaction={"id": id})
    return Transaction(host, reply.transaction, on_progress)


def transactions(host: Host, workspace: Word | None) -> Steps[records.TransactionList]:
    selection = {"workspace": (yield from _folder(host, workspace))}
    reply = yield from _ask(host, list_transactions=selection)
    return decode(records.TransactionList, reply.transactions)


def executions(host: Host, workspace: Word | None) -> Steps[tuple[records.ExecutionRecord, ...]]:
    selection = {"workspace": (yield from _folder(host, workspace))}
    reply = yield from _ask(host, list_executions=selection)
    return decode(records.ExecutionList, reply.executions).executions


def recover(
    host: Host, workspace: Word | None, on_progress: OnProgress | None
) -> Steps[tuple[records.Recovered, ...]]:
    selection = {"workspace": (yield from _folder(host, workspace))}
    reply = yield from _ask(host, on_progress, recover_transactions=selection)
    return decode(records.Recovery, reply.recovery).transactions


def diff(
    host: Host, id: str, patch: bool, redact: bool, skip: int, on_progress: OnProgress | None
) -> Steps[records.Diff]:
    request = {"id": id, "patch": patch, "redact": redact, "skip": skip}
    reply = yield from _ask(host, on_progress, get_diff=request)
    return decode(records.Diff, reply.diff)


class Pages:
    """One diff, a reply at a time."""

    def __init__(
        self, host: Host, id: str, patch: bool, redact: bool, on_progress: OnProgress | None
    ) -> None:
        self._get = functools.partial(diff, host, id, patch, redact, on_progress=on_progress)
        self._skip = 0
        self.has_more = True

    def take(self) -> Steps[records.Diff]:
        page = yield from self._get(self._skip)
        self._skip += len(page.changes)
        self.has_more = bool(page.omitted and page.changes)
        return page


def _positive(options: Mapping[str, Any], name: str) -> int:
    """On the wire 0 means that there is no such limit."""
    value = options.get(name)
    if value is not None and value < 1:
        raise ValueError(f"{name} must be positive")
    return value or 0


def prune(host: Host, workspace: Word | None, options: PruneOptions) -> Steps[records.Pruned]:
    _options.check_names(options, PruneOptions)
    request = {
        "all": options.get("all", False),
        "keep": _positive(options, "keep"),
        "older_than_ms": _options.milliseconds(options.get("older_than")),
        "cap_bytes": _positive(options, "cap_bytes"),
        "workspace": (yield from _folder(host, workspace)),
    }
    reply = yield from _ask(host, options.get("on_progress"), prune=request)
    return decode(records.Pruned, reply.pruned)


def back_up(sandbox: Sandbox, path: Word) -> Steps[records.BackupCommit]:
    request = {"scope": sandbox.scope(), "path": _options.path(path)}
    reply = yield from sandbox.connection.call(back_up=request)
    return decode(records.BackupCommit, reply.backup)


def commit_backups(sandbox: Sandbox, label: str) -> Steps[records.BackupCommit | None]:
    request = {"scope": sandbox.scope(), "label": _options.text(label, "label")}
    reply = yield from sandbox.connection.call(commit_backups=request)
    return decode(records.BackupCommit, reply.backup) if reply.backup.id else None


def backups(
    host: Host, workspace: Word | None, path: Word | None, session: str | None
) -> Steps[records.BackupList]:
    request = {
        "workspace": (yield from _folder(host, workspace)),
        "path": _options.path(path or ""),
        "session": session,
    }
    return decode(records.BackupList, (yield from _ask(host, list_backups=request)).backups)


def inspect_backup(host: Host, id: str, skip: int) -> Steps[records.BackupCommit]:
    reply = yield from _ask(host, inspect_backup={"id": id, "skip": skip})
    return decode(records.BackupCommit, reply.backup)


def restore_backup(
    host: Host, id: str, paths: Sequence[Word] | None, on_progress: OnProgress | None
) -> Steps[records.BackupRestore]:
    # On the wire an empty list means the whole commit.
    if isinstance(paths, (str, bytes)) or (paths is not None and not paths):
        raise ValueError("paths must be a list of one or more, or None for the whole commit")
    request = {"id": id, "paths": [os.fsencode(path) for path in paths or ()]}
    reply = yield from _ask(host, on_progress, restore_backup=request)
    return decode(records.BackupRestore, reply.backup_restore)
