"""The blocking face. aio.py mirrors it, and neither holds any logic of its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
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
from ._steps import drive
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
        """The rules and their revision. A client's are the server's, added to every policy."""
        return drive(_files.rules(self._host, self._sandbox))

    def change_rules(self, **change: Unpack[RuleChange]) -> records.Rules:
        """Takes full effect or none, and returns when the flows that it denies are closed."""
        return drive(_files.change_rules(self._host, self._sandbox, change))


class _Sandbox(_Ruled):
    _sandbox: _files.Sandbox

    def decide(self, op: FileOp, path: Word) -> records.Decision:
        """What the rules say. Nothing is done, asked or recorded."""
        return drive(_files.decide(self._host, self._sandbox, op, path))

    def decide_network(
        self, host: str, port: int = 0, **query: Unpack[NetworkQuery]
    ) -> records.Decision:
        """The same for a name or an address. No name is looked up."""
        return drive(_network.decide(self._host, self._sandbox, host, port, query))

    def decide_command(self, command: str | Sequence[Word]) -> records.Decision:
        """The same for a list of words, or for a string as `sh -c` would read it."""
        return drive(_files.decide_command(self._host, self._sandbox, command))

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

    def back_up(self, path: Word) -> records.BackupCommit:
        """Saves a file, or a folder with all that is in it, in the host's open commit."""
        return drive(_undo.back_up(self._sandbox, path))

    def commit_backups(self, label: str = "") -> records.BackupCommit | None:
        """Closes the host's open commit. None if nothing was saved."""
        return drive(_undo.commit_backups(self._sandbox, label))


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


class Terminal(_handles.TerminalHandle):
    """A terminal that the host drives. Leaving a `with` block ends it."""

    def send(self, *input: Keystroke) -> records.Sent:
        """Text, bytes, Key and Paste. All of it is sent, in order, or none."""
        return drive(self._state.send(input))

    def type(self, text: str | bytes) -> records.Sent:
        return drive(self._state.send([text]))

    def paste(self, text: str) -> records.Sent:
        """Between paste brackets, if the target has asked for them."""
        return drive(self._state.send([Paste(text)]))

    def keys(self, *names: str) -> records.Sent:
        """Such as "Enter", "Up", "F5", "C-c" and "M-x"."""
        return drive(self._state.send([Key(name) for name in names]))

    def capture(self, **options: Unpack[CaptureOptions]) -> records.Screen:
        """The last screen stays readable after the target has ended, until end()."""
        return drive(self._state.capture(options))

    def resize(self, rows: int, columns: int) -> records.Screen:
        return drive(self._state.resize(rows, columns))

    def wait(self, **options: Unpack[WaitOptions]) -> records.Screen:
        """Returns also when the time runs out or the target ends first, so look at `wait_end`."""
        return drive(self._state.wait(options))

    def expect(self, **options: Unpack[WaitOptions]) -> records.Screen:
        """As wait(), but raises ExpectError unless what it waited for came."""
        return drive(self._state.expect(options))

    def end(self, grace: float | None = None) -> records.Result:
        """Hangs up, kills what is left after `grace` seconds, and frees the id."""
        return drive(self._state.end(grace))

    def __enter__(self: _Terminal) -> _Terminal:
        return self

    def __exit__(self, kind: object, cause: BaseException | None, traceback: object) -> None:
        drive(self._state.leave(cause))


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

    def start_terminal(self, args: Args, **options: Unpack[TerminalOptions]) -> OwnTerminal:
        """Returns once the target runs on a terminal."""
        launch = _terminal.launch(self._host, self._session, args, options, commit=True)
        return OwnTerminal(self._host, drive(launch))

    def prepare_terminal(
        self, args: Args, **options: Unpack[PrepareTerminalOptions]
    ) -> OwnTerminal:
        """Returns while the target is held. Commit it through its `execution`."""
        launch = _terminal.launch(self._host, self._session, args, options, commit=False)
        return OwnTerminal(self._host, drive(launch))


class _Secrets(_handles.Place):
    """A client's are those of the vault. A session's need "secrets" in `live` to be changed."""

    def add_secret(
        self, name: str, value: str | bytes, hosts: Sequence[str], *, ask: bool = False
    ) -> records.Secret:
        """A stored one counts for the sandboxes that are launched from then on."""
        return drive(_secrets.add(self._host, self._session, SecretValue(name, value, hosts, ask)))

    def update_secret(
        self,
        name: str,
        value: str | bytes | None = None,
        hosts: Sequence[str] | None = None,
        *,
        ask: bool | None = None,
    ) -> records.Secret:
        """What is left out stays as it is."""
        return drive(_secrets.update(self._host, self._session, name, value, hosts, ask))

    def remove_secret(self, name: str) -> None:
        drive(_secrets.remove(self._host, self._session, name))

    def secrets(self) -> records.SecretList:
        """Their names and hosts. No value ever comes back."""
        return drive(_secrets.listed(self._host, self._session))


class Session(_handles.SessionHandle, _Place, _Sandbox, _Secrets):
    """A sandbox that lasts across commands. Leaving a `with` block closes it."""

    def secret_answers(self) -> tuple[records.SecretAnswer, ...]:
        """What it remembers about reading files that hold secrets."""
        return drive(_secrets.answers(self._state))

    def clear_secret_answers(
        self, paths: Sequence[Word] | None = None
    ) -> tuple[records.SecretAnswer, ...]:
        """Forgets those about the paths, or all of them, and returns what it forgot."""
        return drive(_secrets.clear_answers(self._state, paths))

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


class Transaction(_handles.TransactionHandle):
    """Leaving a `with` block accepts an open one, or after an exception rolls it back."""

    def accept(self, *, force: bool = False, discard: bool = False) -> records.Transaction:
        """Keeps the changes."""
        return drive(self._state.step("accept_transaction", force=force, discard=discard))

    def rollback(self, *, force: bool = False, discard: bool = False) -> records.Transaction:
        """Puts the workspace back as it was at the beginning."""
        return drive(self._state.step("rollback_transaction", force=force, discard=discard))

    def restore(self, *, force: bool = False) -> records.Transaction:
        """The same for a finished one. Later edits raise ConflictError, unless it is forced."""
        return drive(self._state.step("restore_transaction", force=force))

    def undo_restore(self, *, force: bool = False) -> records.Transaction:
        """Brings back what the latest rollback or restore replaced."""
        return drive(self._state.step("undo_restore", force=force))

    def inspect(self) -> records.Transaction:
        """As it is now, with its executions."""
        return drive(self._state.step("inspect_transaction"))

    def diff(self, *, patch: bool = False, redact: bool = False, skip: int = 0) -> records.Diff:
        """One page of its changes. `omitted` counts those that come after."""
        state = self._state
        return drive(_undo.diff(state.host, self.id, patch, redact, skip, state.on_progress))

    def diff_pages(self, *, patch: bool = False, redact: bool = False) -> Iterator[records.Diff]:
        """Every page of its changes."""
        return _pages(
            _undo.Pages(self._state.host, self.id, patch, redact, self._state.on_progress)
        )

    def __enter__(self) -> Transaction:
        return self

    def __exit__(self, kind: object, cause: BaseException | None, traceback: object) -> None:
        drive(self._state.leave(cause))


def _pages(pages: _undo.Pages) -> Iterator[records.Diff]:
    while pages.has_more:
        yield drive(pages.take())


class _Store(_handles.Scope):
    """What the server has stored. Without a workspace, a listing or a sweep covers them all."""

    def begin_transaction(
        self, workspace: Word | None = None, **options: Unpack[BeginOptions]
    ) -> Transaction:
        """Checkpoints a workspace, which is by default the current directory."""
        return Transaction(drive(_undo.begin(self._host, workspace, options)))

    def attach_transaction(self, id: str, *, on_progress: OnProgress | None = None) -> Transaction:
        """Finds a transaction, open or finished, whoever began it."""
        return Transaction(drive(_undo.attach(self._host, id, on_progress)))

    def transactions(self, workspace: Word | None = None) -> records.TransactionList:
        return drive(_undo.transactions(self._host, workspace))

    def executions(self, workspace: Word | None = None) -> tuple[records.ExecutionRecord, ...]:
        """Those in the change journal."""
        return drive(_undo.executions(self._host, workspace))

    def diff(
        self,
        id: str,
        *,
        patch: bool = False,
        redact: bool = False,
        skip: int = 0,
        on_progress: OnProgress | None = None,
    ) -> records.Diff:
        """One page of the changes of a transaction, or of an execution in the journal."""
        return drive(_undo.diff(self._host, id, patch, redact, skip, on_progress))

    def diff_pages(
        self,
        id: str,
        *,
        patch: bool = False,
        redact: bool = False,
        on_progress: OnProgress | None = None,
    ) -> Iterator[records.Diff]:
        return _pages(_undo.Pages(self._host, id, patch, redact, on_progress))

    def recover(
        self, workspace: Word | None = None, *, on_progress: OnProgress | None = None
    ) -> tuple[records.Recovered, ...]:
        """Finishes interrupted steps, and rolls back the transactions whose owners have died."""
        return drive(_undo.recover(self._host, workspace, on_progress))

    def prune(
        self, workspace: Word | None = None, **options: Unpack[PruneOptions]
    ) -> records.Pruned:
        """With no option it drops only what is over the store's own limits."""
        return drive(_undo.prune(self._host, workspace, options))

    def backups(
        self, workspace: Word | None = None, *, path: Word | None = None, session: str | None = None
    ) -> records.BackupList:
        """The commits, without their files."""
        return drive(_undo.backups(self._host, workspace, path, session))

    def inspect_backup(self, id: str, *, skip: int = 0) -> records.BackupCommit:
        """A commit with one page of its files. An execution's has the id of its result."""
        return drive(_undo.inspect_backup(self._host, id, skip))

    def restore_backup(
        self, id: str, paths: Sequence[Word] | None = None, *, on_progress: OnProgress | None = None
    ) -> records.BackupRestore:
        """Returns even if some files could not be restored, so look at `failures`."""
        return drive(_undo.restore_backup(self._host, id, paths, on_progress))


class Subscription(_handles.SubscriptionHandle):
    """Events in the order that they came. Leaving a `with` block closes it."""

    def get(self, timeout: float | None = None) -> Event | None:
        """The next one, or None once it is closed. After `timeout` it raises TimeoutError."""
        return drive(self._state.take(timeout))

    def __iter__(self) -> Iterator[Event]:
        while event := self.get():
            yield event

    def __enter__(self) -> Subscription:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Audit(_handles.Scope):
    """What has run, and what is running."""

    def query_audit(
        self, *, after: int = 0, limit: int | None = None, **filter: Unpack[AuditFilter]
    ) -> records.AuditPage:
        """One page, oldest first. While it has `more`, ask again with its `next` as `after`."""
        return drive(_audit.Pages(self._host, filter, after, limit).take())

    def audit_records(
        self, *, after: int = 0, limit: int | None = None, **filter: Unpack[AuditFilter]
    ) -> Iterator[records.AuditRecord]:
        """Every match. It holds one page, of up to `limit`, at a time."""
        pages = _audit.Pages(self._host, filter, after, limit)
        while pages.has_more:
            yield from drive(pages.take()).records

    def verify_audit(self, head: str | None = None) -> records.AuditVerdict:
        """Returns even if the log is damaged, so look at `intact`. `head` is an earlier one's."""
        return drive(_audit.verify(self._host, head))

    def monitor(self) -> records.Monitor:
        """Every sandbox of the server, with its usage."""
        return drive(_audit.monitor(self._host))

    def subscribe(self, **options: Unpack[SubscribeOptions]) -> Subscription:
        """Returns once it is in force. A client has one at a time."""
        return Subscription(self._host, drive(_subscription.subscribe(self._host, options)))


class _Data(_handles.Scope):
    """The host's own values, which outlast the server."""

    def put_data(self, space: str, key: str, value: bytes) -> None:
        """Returns when it is on the disk."""
        drive(_data.put(self._host, space, key, value))

    def get_data(self, space: str, key: str) -> bytes | None:
        return drive(_data.get(self._host, space, key))

    def remove_data(self, space: str, key: str) -> bool:
        """Whether it was there."""
        return drive(_data.remove(self._host, space, key))

    def list_data(self, space: str, *, after: str = "") -> records.DataKeys:
        """One page of keys, in order. While it has `more`, ask again with the last as `after`."""
        return drive(_data.listed(self._host, space, after))

    def clear_data(self, space: str) -> records.DataKeys:
        """Empties a space, and says what it held."""
        return drive(_data.clear(self._host, space))


class _Vault(_handles.Scope):
    """Give a `passphrase`, a `key` of 32 bytes, or `key_file=True`."""

    def unlock_vault(self, **key: Unpack[VaultKey]) -> None:
        """Opens it for all of the server's clients, until it is locked."""
        drive(_secrets.give_key(self._host, "unlock_vault", key))

    def lock_vault(self) -> None:
        drive(_secrets.lock(self._host))

    def set_vault_key(self, **key: Unpack[VaultKey]) -> None:
        """Encrypts it, which must be open, under another key."""
        drive(_secrets.give_key(self._host, "set_vault_key", key))


class _Detector(_handles.Scope):
    """The server's detection of secrets. A finding has a place and a kind, and never a value."""

    def detection(self) -> records.Detection:
        """The rules, and whether brokered reads are scanned in every sandbox."""
        return drive(_secrets.detection(self._host))

    def change_detection(self, **change: Unpack[DetectionChange]) -> records.Detection:
        """Takes full effect or none."""
        return drive(_secrets.change_detection(self._host, change))

    def scan_text(self, text: str | bytes) -> records.SecretScan:
        """It must fit in a frame."""
        return drive(_secrets.scan_text(self._host, text))

    def scan_file(self, path: Word) -> records.SecretScan:
        """A regular file on the server's machine. The path is absolute."""
        return drive(_secrets.scan_file(self._host, path))


class Client(_Place, _Ruled, _Store, _Audit, _Data, _Secrets, _Vault, _Detector):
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

    def terminals(self) -> tuple[records.TerminalInfo, ...]:
        """This client's terminals, and the shared ones of others."""
        return drive(_terminal.listed(self._host))

    def attach_terminal(self, id: str) -> Terminal:
        """Finds a shared terminal, or one of this client's own."""
        return Terminal(self._host, drive(_terminal.attach(self._host, id)))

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

    def decide_network(
        self,
        host: str,
        port: int = 0,
        *,
        policy: PolicySource | None = None,
        **query: Unpack[NetworkQuery],
    ) -> records.Decision:
        """The same for a name or an address. No name is looked up."""
        return drive(_network.decide(self._host, None, host, port, query, policy))

    def decide_command(
        self,
        command: str | Sequence[Word],
        *,
        policy: PolicySource | None = None,
        unconfined: bool = False,
    ) -> records.Decision:
        """The same for a list of words, or for a string as `sh -c` would read it."""
        return drive(_files.decide_command(self._host, None, command, unconfined, policy))

    def set_strict_network(self, strict: bool) -> None:
        """While it is set, every sandbox denies the hosts that no rule names, and never asks."""
        drive(_network.set_strict(self._host, strict))

    def threats(self, *names: str) -> records.Threats:
        """The size of the server's threat list, and the part of each name that is on it."""
        return drive(_network.threats(self._host, names))

    def load_threats(self, *paths: Word) -> records.Threats:
        """Replaces that list with files on the server's machine. The paths are absolute."""
        return drive(_network.load_threats(self._host, paths))

    def load_threat_text(self, text: str | bytes) -> records.Threats:
        """Replaces it with the text of such a file, which is sent in pieces."""
        return drive(_network.load_threat_text(self._host, text))

    def clear_threats(self) -> records.Threats:
        return drive(_network.clear_threats(self._host))

    def shutdown(self) -> None:
        """Stops the server, with every sandbox of every client, and closes this one."""
        drive(self._host.shutdown())

    def close(self) -> None:
        """Ends all that this client started, apart from detached sessions."""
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
