"""The parts of the public objects that never wait, and so are the same in both faces."""

from __future__ import annotations

from . import _execution, _session, _subscription, _terminal, _undo, records
from ._decode import decode
from ._files import Sandbox
from ._host import Host


class Scope:
    """Whose rules are meant: a sandbox's, or with none the server's."""

    _host: Host
    _sandbox: Sandbox | None = None


class Place(Scope):
    """Where commands run: a session, or a client, which gives each a sandbox of its own."""

    _session: _session.Session | None = None


class SessionHandle(Place):
    def __init__(self, host: Host, session: _session.Session) -> None:
        self._host = host
        self._sandbox = self._session = self._state = session

    @property
    def id(self) -> str:
        return self._state.info.id

    @property
    def info(self) -> records.SessionInfo:
        """As it was when the session was opened or attached."""
        return self._state.info


class TransactionHandle:
    def __init__(self, transaction: _undo.Transaction) -> None:
        self._state = transaction

    @property
    def id(self) -> str:
        return self._state.info.id

    @property
    def info(self) -> records.Transaction:
        """As it was after the latest call on this object."""
        return self._state.info


class TerminalHandle:
    def __init__(self, host: Host, terminal: _terminal.Terminal) -> None:
        self._host = host  # A client that nothing refers to hangs up.
        self._state = terminal

    @property
    def id(self) -> str:
        return self._state.id


class SubscriptionHandle:
    def __init__(self, host: Host, subscription: _subscription.Subscription) -> None:
        self._host = host  # A client that nothing refers to hangs up.
        self._state = subscription

    def close(self) -> None:
        """Nothing more arrives. What has come already can still be taken."""
        self._state.close()


class ExecutionHandle(Scope):
    def __init__(self, host: Host, execution: _execution.Execution) -> None:
        self._host = host  # A client that nothing refers to hangs up.
        self._sandbox = self._state = execution

    @property
    def id(self) -> str:
        """The id that the result will have."""
        return str(self._state.prepared.id)

    @property
    def policy_digest(self) -> str:
        return str(self._state.prepared.policy_digest)

    @property
    def evidence(self) -> records.Evidence:
        """What was seen in the built sandbox, before the target ran."""
        return decode(records.Evidence, self._state.prepared.evidence)

    @property
    def was_ready(self) -> bool:
        """Whether the policy's keep_ready had built the sandbox ahead."""
        return bool(self._state.prepared.was_ready)

    @property
    def started(self) -> bool:
        """Whether the target's own code has begun to run."""
        return self._state.has_started

    @property
    def result(self) -> records.Result | None:
        """None until it has finished."""
        return self._state.result
