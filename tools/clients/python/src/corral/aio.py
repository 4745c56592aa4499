"""The asyncio face: the same names as in `corral`, with coroutines wherever one would wait.

Cancelling run, start, prepare, start_terminal, prepare_terminal, commit, open_session or
begin_transaction undoes it. Cancelling anything else stops the waiting, and a checkpoint that is
under way.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from . import (
    _audit,
    _data,
    _files,
    _handles,
    _network,
    _run,
    _secrets,
    _subscription,
    _terminal,
    _undo,
    records,
)
from ._audience import OnProgress
from ._audit import AuditFilter
from ._files import OpenedFile, RuleChange
from ._host import Host
from ._network import NetworkQuery
from ._options import (
    Args,
    BeginOptions,
    ClientOptions,
    CommandOptions,
    OpenOptions,
    PrepareOptions,
    PruneOptions,
    RunOptions,
    SessionOptions,
    Word,
)
from ._output import Output
from ._policy_json import PolicySource
from ._run import CompletedProcess
from ._secret_value import SecretValue
from ._secrets import DetectionChange, VaultKey
from ._steps import drive_async
from ._subscription import Event, SubscribeOptions
from ._terminal_options import (
    CaptureOptions,
    Key,
    Keystroke,
    Paste,
    PrepareTerminalOptions,
    TerminalOptions,
    WaitOptions,
)
from .policy import FileOp

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "Client",
    "Execution",
    "OwnTerminal",
    "Reader",
    "Session",
    "Subscription",
    "Terminal",
    "Transaction",
    "run",
]

_Terminal = TypeVar("_Terminal", bound="Terminal")


class Reader:
    """One output stream. The target waits while too much of it is unread."""

    def __init__(self, host: Host, output: Output) -> None:
        self._host, self._output = host, output

    async def read(self, size: int = -1) -> bytes:
        """Up to `size` bytes as soon as there are any, or all until the end. At the end, b""."""
        return await drive_async(self._output.read(size))

    async def readline(self, size: int = -1) -> bytes:
        """One line with its newline, or `size` bytes of it."""
        return await drive_async(self._output.readline(size))

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while line := await self.readline():
            yield line


class _Ruled(_handles.Scope):
    async def rules(self) -> records.Rules:
        """The rules and their revision. A client's are the server's, added to every policy."""
        return await drive_async(_files.rules(self._host, self._sandbox))

    async def change_rules(self, **change: Unpack[RuleChange]) -> records.Rules:
        """Takes full effect or none, and returns when the flows that it denies are closed."""
        return await drive_async(_files.change_rules(self._host, self._sandbox, change))


class _Sandbox(_Ruled):
    _sandbox: _files.Sandbox

    async def decide(self, op: FileOp, path: Word) -> records.Decision:
        """What the rules say. Nothing is done, asked or recorded."""
        return await drive_async(_files.decide(self._host, self._sandbox, op, path))

    async def decide_network(
        self, host: str, port: int = 0, **query: Unpack[NetworkQuery]
    ) -> records.Decision:
        """The same for a name or an address. No name is looked up."""
        return await drive_async(_network.decide(self._host, self._sandbox, host, port, query))

    async def decide_command(self, command: str | Sequence[Word]) -> records.Decision:
        """The same for a list of words, or for a string as `sh -c` would read it."""
        return await drive_async(_files.decide_command(self._host, self._sandbox, command))

    async def open_file(self, path: Word, **options: Unpack[OpenOptions]) -> OpenedFile:
        """Opens a regular file under the sandbox's rules, with only the rights that are named."""
        return await drive_async(_files.open_file(self._sandbox, path, options))

    async def remove_file(self, path: Word, *, folder: bool = False) -> records.FileOutcome:
        """Deletes a file, or an empty folder, under the sandbox's rules."""
        return await drive_async(_files.remove_file(self._sandbox, path, folder))

    async def rename_file(
        self, path: Word, destination: Word, *, no_replace: bool = False, exchange: bool = False
    ) -> records.FileOutcome:
        """The sandbox's rules must allow it at both ends."""
        return await drive_async(
            _files.rename_file(self._sandbox, path, destination, no_replace, exchange)
        )

    async def back_up(self, path: Word) -> records.BackupCommit:
        """Saves a file, or a folder with all that is in it, in the host's open commit."""
        return await drive_async(_undo.back_up(self._sandbox, path))

    async def commit_backups(self, label: str = "") -> records.BackupCommit | None:
        """Closes the host's open commit. None if nothing was saved."""
        return await drive_async(_undo.commit_backups(self._sandbox, label))


class Execution(_handles.ExecutionHandle, _Sandbox):
    """One command. Leaving an `async with` block ends it, if it has not ended."""

    @property
    def stdout(self) -> Reader:
        return Reader(self._host, self._state.pipe("stdout"))

    @property
    def stderr(self) -> Reader:
        return Reader(self._host, self._state.pipe("stderr"))

    async def commit(self, policy_digest: str) -> None:
        """Lets a held target run if that is the policy in force, and returns once it does."""
        await drive_async(self._state.commit(policy_digest))

    async def abort(self) -> records.Result:
        """Before commit the target never runs. After it, its processes are killed."""
        return await drive_async(self._state.abort())

    async def signal(self, number: int, *, group: bool = False) -> None:
        """Signals the target, or its process group. Does nothing once it has ended."""
        await drive_async(self._state.signal(number, group))

    async def write(self, data: bytes) -> None:
        """Returns when the data is in the target's standard input, which must be PIPE."""
        await drive_async(self._state.write(data))

    async def close_stdin(self) -> None:
        await drive_async(self._state.close_input())

    async def output(self) -> AsyncIterator[tuple[str, bytes]]:
        """Pieces of both streams as they come, each with "stdout" or "stderr"."""
        while piece := await drive_async(self._state.read_any()):
            yield piece

    async def communicate(self, input: bytes | None = None) -> tuple[bytes, bytes]:
        """Writes and closes the input, waits for the end, and returns the unread output."""
        return await drive_async(self._state.communicate(input))

    async def wait(self, timeout: float | None = None) -> records.Result:
        """Reads no output. After `timeout` it raises TimeoutError, and the target goes on."""
        return await drive_async(self._state.wait(timeout))

    async def __aenter__(self) -> Execution:
        return self

    async def __aexit__(self, kind: object, cause: BaseException | None, traceback: object) -> None:
        await drive_async(self._state.abandon(cause))


class Terminal(_handles.TerminalHandle):
    """A terminal that the host drives. Leaving an `async with` block ends it."""

    async def send(self, *input: Keystroke) -> records.Sent:
        """Text, bytes, Key and Paste. All of it is sent, in order, or none."""
        return await drive_async(self._state.send(input))

    async def type(self, text: str | bytes) -> records.Sent:
        return await drive_async(self._state.send([text]))

    async def paste(self, text: str) -> records.Sent:
        """Between paste brackets, if the target has asked for them."""
        return await drive_async(self._state.send([Paste(text)]))

    async def keys(self, *names: str) -> records.Sent:
        """Such as "Enter", "Up", "F5", "C-c" and "M-x"."""
        return await drive_async(self._state.send([Key(name) for name in names]))

    async def capture(self, **options: Unpack[CaptureOptions]) -> records.Screen:
        """The last screen stays readable after the target has ended, until end()."""
        return await drive_async(self._state.capture(options))

    async def resize(self, rows: int, columns: int) -> records.Screen:
        return await drive_async(self._state.resize(rows, columns))

    async def wait(self, **options: Unpack[WaitOptions]) -> records.Screen:
        """Returns also when the time runs out or the target ends first, so look at `wait_end`."""
        return await drive_async(self._state.wait(options))

    async def expect(self, **options: Unpack[WaitOptions]) -> records.Screen:
        """As wait(), but raises ExpectError unless what it waited for came."""
        return await drive_async(self._state.expect(options))

    async def end(self, grace: float | None = None) -> records.Result:
        """Hangs up, kills what is left after `grace` seconds, and frees the id."""
        return await drive_async(self._state.end(grace))

    async def __aenter__(self: _Terminal) -> _Terminal:
        return self

    async def __aexit__(self, kind: object, cause: BaseException | None, traceback: object) -> None:
        await drive_async(self._state.leave(cause))


class OwnTerminal(Terminal):
    """A terminal that this client started."""

    @property
    def execution(self) -> Execution:
        """For the gate, the evidence, signals, rules, and the result of a target that exits."""
        assert self._state.execution
        return Execution(self._host, self._state.execution)

    @property
    def feed(self) -> Reader:
        """With `feed` and no `record`. The target waits while too much of it is unread."""
        return Reader(self._host, self._state.feed())


class _Place(_handles.Place):
    @overload
    async def run(
        self, args: Args, *, text: Literal[False] = ..., **options: Unpack[RunOptions]
    ) -> CompletedProcess[bytes]: ...

    @overload
    async def run(
        self,
        args: Args,
        *,
        text: Literal[True],
        encoding: str | None = ...,
        errors: str | None = ...,
        **options: Unpack[RunOptions],
    ) -> CompletedProcess[str]: ...

    @overload
    async def run(
        self,
        args: Args,
        *,
        text: bool | None = ...,
        encoding: str | None = ...,
        errors: str | None = ...,
        **options: Unpack[RunOptions],
    ) -> CompletedProcess[Any]: ...

    async def run(self, args: Args, **options: Any) -> CompletedProcess[Any]:
        """Runs a command to its end, as subprocess.run does."""
        return await drive_async(_run.run(self._host, self._session, args, options))

    async def start(self, args: Args, **options: Unpack[CommandOptions]) -> Execution:
        """Returns once the target runs."""
        launch = self._host.launch(self._session, args, options, commit=True)
        return Execution(self._host, await drive_async(launch))

    async def prepare(self, args: Args, **options: Unpack[PrepareOptions]) -> Execution:
        """Returns with the evidence, while the target is held. Commit it or abort it."""
        launch = self._host.launch(self._session, args, options, commit=False)
        return Execution(self._host, await drive_async(launch))

    async def start_terminal(self, args: Args, **options: Unpack[TerminalOptions]) -> OwnTerminal:
        """Returns once the target runs on a terminal."""
        launch = _terminal.launch(self._host, self._session, args, options, commit=True)
        return OwnTerminal(self._host, await drive_async(launch))

    async def prepare_terminal(
        self, args: Args, **options: Unpack[PrepareTerminalOptions]
    ) -> OwnTerminal:
        """Returns while the target is held. Commit it through its `execution`."""
        launch = _terminal.launch(self._host, self._session, args, options, commit=False)
        return OwnTerminal(self._host, await drive_async(launch))


class _Secrets(_handles.Place):
    """A client's are those of the vault. A session's need "secrets" in `live` to be changed."""

    async def add_secret(
        self, name: str, value: str | bytes, hosts: Sequence[str], *, ask: bool = False
    ) -> records.Secret:
        """A stored one counts for the sandboxes that are launched from then on."""
        return await drive_async(
            _secrets.add(self._host, self._session, SecretValue(name, value, hosts, ask))
        )

    async def update_secret(
        self,
        name: str,
        value: str | bytes | None = None,
        hosts: Sequence[str] | None = None,
        *,
        ask: bool | None = None,
    ) -> records.Secret:
        """What is left out stays as it is."""
        return await drive_async(
            _secrets.update(self._host, self._session, name, value, hosts, ask)
        )

    async def remove_secret(self, name: str) -> None:
        await drive_async(_secrets.remove(self._host, self._session, name))

    async def secrets(self) -> records.SecretList:
        """Their names and hosts. No value ever comes back."""
        return await drive_async(_secrets.listed(self._host, self._session))


class Session(_handles.SessionHandle, _Place, _Sandbox, _Secrets):
    """A sandbox that lasts across commands. Leaving an `async with` block closes it."""

    async def secret_answers(self) -> tuple[records.SecretAnswer, ...]:
        """What it remembers about reading files that hold secrets."""
        return await drive_async(_secrets.answers(self._state))

    async def clear_secret_answers(
        self, paths: Sequence[Word] | None = None
    ) -> tuple[records.SecretAnswer, ...]:
        """Forgets those about the paths, or all of them, and returns what it forgot."""
        return await drive_async(_secrets.clear_answers(self._state, paths))

    async def close(self) -> None:
        """Returns when its last process is gone."""
        await drive_async(self._state.close())

    async def wait_closed(self, timeout: float | None = None) -> records.Error | None:
        """Waits for its end, and returns the reason unless the host asked for it."""
        return await drive_async(self._state.wait_closed(timeout))

    async def __aenter__(self) -> Session:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class Transaction(_handles.TransactionHandle):
    """Leaving an `async with` block accepts an open one, or after an exception rolls it back."""

    async def accept(self, *, force: bool = False, discard: bool = False) -> records.Transaction:
        """Keeps the changes."""
        return await drive_async(
            self._state.step("accept_transaction", force=force, discard=discard)
        )

    async def rollback(self, *, force: bool = False, discard: bool = False) -> records.Transaction:
        """Puts the workspace back as it was at the beginning."""
        return await drive_async(
            self._state.step("rollback_transaction", force=force, discard=discard)
        )

    async def restore(self, *, force: bool = False) -> records.Transaction:
        """The same for a finished one. Later edits raise ConflictError, unless it is forced."""
        return await drive_async(self._state.step("restore_transaction", force=force))

    async def undo_restore(self, *, force: bool = False) -> records.Transaction:
        """Brings back what the latest rollback or restore replaced."""
        return await drive_async(self._state.step("undo_restore", force=force))

    async def inspect(self) -> records.Transaction:
        """As it is now, with its executions."""
        return await drive_async(self._state.step("inspect_transaction"))

    async def diff(
        self, *, patch: bool = False, redact: bool = False, skip: int = 0
    ) -> records.Diff:
        """One page of its changes. `omitted` counts those that come after."""
        state = self._state
        return await drive_async(
            _undo.diff(state.host, self.id, patch, redact, skip, state.on_progress)
        )

    def diff_pages(
        self, *, patch: bool = False, redact: bool = False
    ) -> AsyncIterator[records.Diff]:
        """Every page of its changes."""
        return _pages(
            _undo.Pages(self._state.host, self.id, patch, redact, self._state.on_progress)
        )

    async def __aenter__(self) -> Transaction:
        return self

    async def __aexit__(self, kind: object, cause: BaseException | None, traceback: object) -> None:
        await drive_async(self._state.leave(cause))


async def _pages(pages: _undo.Pages) -> AsyncIterator[records.Diff]:
    while pages.has_more:
        yield await drive_async(pages.take())


class _Store(_handles.Scope):
    """What the server has stored. Without a workspace, a listing or a sweep covers them all."""

    async def begin_transaction(
        self, workspace: Word | None = None, **options: Unpack[BeginOptions]
    ) -> Transaction:
        """Checkpoints a workspace, which is by default the current directory."""
        return Transaction(await drive_async(_undo.begin(self._host, workspace, options)))

    async def attach_transaction(
        self, id: str, *, on_progress: OnProgress | None = None
    ) -> Transaction:
        """Finds a transaction, open or finished, whoever began it."""
        return Transaction(await drive_async(_undo.attach(self._host, id, on_progress)))

    async def transactions(self, workspace: Word | None = None) -> records.TransactionList:
        return await drive_async(_undo.transactions(self._host, workspace))

    async def executions(
        self, workspace: Word | None = None
    ) -> tuple[records.ExecutionRecord, ...]:
        """Those in the change journal."""
        return await drive_async(_undo.executions(self._host, workspace))

    async def diff(
        self,
        id: str,
        *,
        patch: bool = False,
        redact: bool = False,
        skip: int = 0,
        on_progress: OnProgress | None = None,
    ) -> records.Diff:
        """One page of the changes of a transaction, or of an execution in the journal."""
        return await drive_async(_undo.diff(self._host, id, patch, redact, skip, on_progress))

    def diff_pages(
        self,
        id: str,
        *,
        patch: bool = False,
        redact: bool = False,
        on_progress: OnProgress | None = None,
    ) -> AsyncIterator[records.Diff]:
        return _pages(_undo.Pages(self._host, id, patch, redact, on_progress))

    async def recover(
        self, workspace: Word | None = None, *, on_progress: OnProgress | None = None
    ) -> tuple[records.Recovered, ...]:
        """Finishes interrupted steps, and rolls back the transactions whose owners have died."""
        return await drive_async(_undo.recover(self._host, workspace, on_progress))

    async def prune(
        self, workspace: Word | None = None, **options: Unpack[PruneOptions]
    ) -> records.Pruned:
        """With no option it drops only what is over the store's own limits."""
        return await drive_async(_undo.prune(self._host, workspace, options))

    async def backups(
        self, workspace: Word | None = None, *, path: Word | None = None, session: str | None = None
    ) -> records.BackupList:
        """The commits, without their files."""
        return await drive_async(_undo.backups(self._host, workspace, path, session))

    async def inspect_backup(self, id: str, *, skip: int = 0) -> records.BackupCommit:
        """A commit with one page of its files. An execution's has the id of its result."""
        return await drive_async(_undo.inspect_backup(self._host, id, skip))

    async def restore_backup(
        self, id: str, paths: Sequence[Word] | None = None, *, on_progress: OnProgress | None = None
    ) -> records.BackupRestore:
        """Returns even if some files could not be restored, so look at `failures`."""
        return await drive_async(_undo.restore_backup(self._host, id, paths, on_progress))


class Subscription(_handles.SubscriptionHandle):
    """Events in the order that they came. Leaving an `async with` block closes it."""

    async def get(self, timeout: float | None = None) -> Event | None:
        """The next one, or None once it is closed. After `timeout` it raises TimeoutError."""
        return await drive_async(self._state.take(timeout))

    async def __aiter__(self) -> AsyncIterator[Event]:
        while event := await self.get():
            yield event

    async def __aenter__(self) -> Subscription:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


class _Audit(_handles.Scope):
    """What has run, and what is running."""

    async def query_audit(
        self, *, after: int = 0, limit: int | None = None, **filter: Unpack[AuditFilter]
    ) -> records.AuditPage:
        """One page, oldest first. While it has `more`, ask again with its `next` as `after`."""
        return await drive_async(_audit.Pages(self._host, filter, after, limit).take())

    async def audit_records(
        self, *, after: int = 0, limit: int | None = None, **filter: Unpack[AuditFilter]
    ) -> AsyncIterator[records.AuditRecord]:
        """Every match. It holds one page, of up to `limit`, at a time."""
        pages = _audit.Pages(self._host, filter, after, limit)
        while pages.has_more:
            for record in (await drive_async(pages.take())).records:
                yield record

    async def verify_audit(self, head: str | None = None) -> records.AuditVerdict:
        """Returns even if the log is damaged, so look at `intact`. `head` is an earlier one's."""
        return await drive_async(_audit.verify(self._host, head))

    async def monitor(self) -> records.Monitor:
        """Every sandbox of the server, with its usage."""
        return await drive_async(_audit.monitor(self._host))

    async def subscribe(self, **options: Unpack[SubscribeOptions]) -> Subscription:
        """Returns once it is in force. A client has one at a time."""
        return Subscription(
            self._host, await drive_async(_subscription.subscribe(self._host, options))
        )


class _Data(_handles.Scope):
    """The host's own values, which outlast the server."""

    async def put_data(self, space: str, key: str, value: bytes) -> None:
        """Returns when it is on the disk."""
        await drive_async(_data.put(self._host, space, key, value))

    async def get_data(self, space: str, key: str) -> bytes | None:
        return await drive_async(_data.get(self._host, space, key))

    async def remove_data(self, space: str, key: str) -> bool:
        """Whether it was there."""
        return await drive_async(_data.remove(self._host, space, key))

    async def list_data(self, space: str, *, after: str = "") -> records.DataKeys:
        """One page of keys, in order. While it has `more`, ask again with the last as `after`."""
        return await drive_async(_data.listed(self._host, space, after))

    async def clear_data(self, space: str) -> records.DataKeys:
        """Empties a space, and says what it held."""
        return await drive_async(_data.clear(self._host, space))


class _Vault(_handles.Scope):
    """Give a `passphrase`, a `key` of 32 bytes, or `key_file=True`."""

    async def unlock_vault(self, **key: Unpack[VaultKey]) -> None:
        """Opens it for all of the server's clients, until it is locked."""
        await drive_async(_secrets.give_key(self._host, "unlock_vault", key))

    async def lock_vault(self) -> None:
        await drive_async(_secrets.lock(self._host))

    async def set_vault_key(self, **key: Unpack[VaultKey]) -> None:
        """Encrypts it, which must be open, under another key."""
        await drive_async(_secrets.give_key(self._host, "set_vault_key", key))


class _Detector(_handles.Scope):
    """The server's detection of secrets. A finding has a place and a kind, and never a value."""

    async def detection(self) -> records.Detection:
        """The rules, and whether brokered reads are scanned in every sandbox."""
        return await drive_async(_secrets.detection(self._host))

    async def change_detection(self, **change: Unpack[DetectionChange]) -> records.Detection:
        """Takes full effect or none."""
        return await drive_async(_secrets.change_detection(self._host, change))

    async def scan_text(self, text: str | bytes) -> records.SecretScan:
        """It must fit in a frame."""
        return await drive_async(_secrets.scan_text(self._host, text))

    async def scan_file(self, path: Word) -> records.SecretScan:
        """A regular file on the server's machine. The path is absolute."""
        return await drive_async(_secrets.scan_file(self._host, path))


class Client(_Place, _Ruled, _Store, _Audit, _Data, _Secrets, _Vault, _Detector):
    """A connection to a server, which is made by `async with` or on first use.

    It starts `executable` (by default the installed corral), or runs `command`, which must lead to
    `corral serve --stdio`, or connects to `socket`.
    """

    def __init__(self, **options: Unpack[ClientOptions]) -> None:
        self._host = Host(options, is_async=True)

    async def open_session(self, **options: Unpack[SessionOptions]) -> Session:
        """Returns when the sandbox is built and checked."""
        return Session(self._host, await drive_async(self._host.open_session(options)))

    async def attach_session(self, id: str) -> Session:
        """Finds a detached session, or one of this client's own."""
        return Session(self._host, await drive_async(self._host.attach_session(id)))

    async def terminals(self) -> tuple[records.TerminalInfo, ...]:
        """This client's terminals, and the shared ones of others."""
        return await drive_async(_terminal.listed(self._host))

    async def attach_terminal(self, id: str) -> Terminal:
        """Finds a shared terminal, or one of this client's own."""
        return Terminal(self._host, await drive_async(_terminal.attach(self._host, id)))

    async def info(self) -> records.Welcome:
        """The server's version, capabilities, quotas and identity."""
        return await drive_async(self._host.info())

    async def probe(self, *, refresh: bool = False) -> records.Probe:
        """What `corral doctor` says. The server keeps an answer for five minutes."""
        return await drive_async(self._host.probe(refresh))

    async def status(self) -> records.Status:
        return await drive_async(self._host.status())

    async def decide(
        self, op: FileOp, path: Word, *, policy: PolicySource | None = None
    ) -> records.Decision:
        """What a sandbox with that policy would say. Nothing is done, asked or recorded."""
        return await drive_async(_files.decide(self._host, None, op, path, policy))

    async def decide_network(
        self,
        host: str,
        port: int = 0,
        *,
        policy: PolicySource | None = None,
        **query: Unpack[NetworkQuery],
    ) -> records.Decision:
        """The same for a name or an address. No name is looked up."""
        return await drive_async(_network.decide(self._host, None, host, port, query, policy))

    async def decide_command(
        self,
        command: str | Sequence[Word],
        *,
        policy: PolicySource | None = None,
        unconfined: bool = False,
    ) -> records.Decision:
        """The same for a list of words, or for a string as `sh -c` would read it."""
        return await drive_async(
            _files.decide_command(self._host, None, command, unconfined, policy)
        )

    async def set_strict_network(self, strict: bool) -> None:
        """While it is set, every sandbox denies the hosts that no rule names, and never asks."""
        await drive_async(_network.set_strict(self._host, strict))

    async def threats(self, *names: str) -> records.Threats:
        """The size of the server's threat list, and the part of each name that is on it."""
        return await drive_async(_network.threats(self._host, names))

    async def load_threats(self, *paths: Word) -> records.Threats:
        """Replaces that list with files on the server's machine. The paths are absolute."""
        return await drive_async(_network.load_threats(self._host, paths))

    async def load_threat_text(self, text: str | bytes) -> records.Threats:
        """Replaces it with the text of such a file, which is sent in pieces."""
        return await drive_async(_network.load_threat_text(self._host, text))

    async def clear_threats(self) -> records.Threats:
        return await drive_async(_network.clear_threats(self._host))

    async def shutdown(self) -> None:
        """Stops the server, with every sandbox of every client, and closes this one."""
        await drive_async(self._host.shutdown())

    async def close(self) -> None:
        """Ends all that this client started, apart from detached sessions."""
        await drive_async(self._host.close())

    async def __aenter__(self) -> Client:
        await drive_async(self._host.open())
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


@overload
async def run(
    args: Args, *, text: Literal[False] = ..., **options: Unpack[RunOptions]
) -> CompletedProcess[bytes]: ...


@overload
async def run(
    args: Args,
    *,
    text: Literal[True],
    encoding: str | None = ...,
    errors: str | None = ...,
    **options: Unpack[RunOptions],
) -> CompletedProcess[str]: ...


@overload
async def run(
    args: Args,
    *,
    text: bool | None = ...,
    encoding: str | None = ...,
    errors: str | None = ...,
    **options: Unpack[RunOptions],
) -> CompletedProcess[Any]: ...


async def run(args: Args, **options: Any) -> CompletedProcess[Any]:
    """Runs a command in a sandbox, as subprocess.run does. For many commands, keep a Client."""
    return await drive_async(_run.run_once(args, options, is_async=True))
