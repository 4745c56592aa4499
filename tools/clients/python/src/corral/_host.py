"""What a client is behind either face: a way to reach a server, and the requests to it."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Mapping
from typing import Any, cast

from . import _options, _transport, records
from ._audience import Audience
from ._connection import Call, Connection
from ._decode import decode
from ._errors import CorralError, lost
from ._execution import Execution
from ._link import fork_lock
from ._locate import find_corral, find_program
from ._options import (
    Args,
    ClientOptions,
    CommandOptions,
    LaunchOptions,
    PrepareOptions,
    SessionOptions,
)
from ._schema import Message
from ._secret_value import read_secrets
from ._session import Session
from ._steps import Steps, until

_CLOSE_SECONDS = 10


class Host:
    def __init__(self, options: ClientOptions, is_async: bool = False) -> None:
        _options.check_names(options, ClientOptions)
        if sum(options.get(way) is not None for way in ("executable", "command", "socket")) > 1:
            raise ValueError("give only one of executable, command and socket")
        command = options.get("command")
        if isinstance(command, str) or (command is not None and not command):
            raise ValueError("command must be a list of words")
        self._options = options
        self._wishes = {
            "require": options.get("require", ()),
            "max_terminals": _options.positive_count(options.get("max_terminals"), "max_terminals"),
        }
        self._is_async = is_async
        self._connection: Connection | None = None
        self._is_closed = False

    def _dial(self, workspace: str) -> _transport.Transport:
        path, command = self._options.get("socket"), self._options.get("command")
        if path is not None:
            return _transport.connect(os.fspath(path))
        if command is not None:
            program = find_program(os.fspath(command[0]), workspace)
            return _transport.start_command([program, *command[1:]])
        return _transport.start_server(find_corral(self._options.get("executable"), workspace))

    def connect(self, policy: Message = None) -> Steps[Connection]:
        """A forked child gets a connection of its own. One that was lost stays lost."""
        with fork_lock:
            if self._is_closed:
                raise lost("the client is closed")
            if not self._connection or self._connection.link.is_inherited:
                transport = self._dial(policy.workspace if policy else "")
                self._connection = made = Connection(transport, self._wishes)
                finalizer: Any = weakref.finalize(
                    self, made.link.hang_up, lost("the client is gone")
                )
                finalizer.atexit = False  # The host's own exit handlers may still want it.
            connection = self._connection
        yield from connection.greet(self._options.get("connect_timeout", 60))
        return connection

    def open(self) -> Steps[None]:
        """Connects, and leaves nothing behind if that fails."""
        try:
            yield from self.connect()
        except BaseException:
            self._is_closed = True
            if self._connection:
                self._connection.link.hang_up(lost("the client could not connect"))
            raise

    def close(self) -> Steps[None]:
        with fork_lock:
            self._is_closed = True
        connection = self._connection
        if not connection:
            return
        try:
            if not connection.owns_server:
                yield from self._end_work(connection)
        finally:
            connection.link.hang_up(lost("the client is closed"))
        # A server that is ours exits once its last sandbox is gone.
        link = connection.link
        yield from until(link.bell, lambda: link.is_gone)

    def _end_work(self, connection: Connection) -> Steps[None]:
        """A shared server would end it all on a hang-up too, but would not say when it had."""
        with connection.link.lock:
            work = connection.listeners.copy()
        for key in work:
            if isinstance(key, str):
                connection.post(Call(), close_session={"session": key})
            else:
                connection.post(Call(), abort={"execution": key})
        with contextlib.suppress(CorralError):
            for key, listener in work.items():
                yield from connection.wait(
                    listener.bell,
                    lambda: key not in connection.listeners,  # noqa: B023
                    _CLOSE_SECONDS,
                )

    def shutdown(self) -> Steps[None]:
        yield from (yield from self.connect()).call(shutdown={})
        yield from self.close()

    def info(self) -> Steps[records.Welcome]:
        return decode(records.Welcome, (yield from self.connect()).welcome)

    def probe(self, refresh: bool) -> Steps[records.Probe]:
        reply = yield from (yield from self.connect()).call(get_probe={"refresh": refresh})
        return decode(records.Probe, reply.probe)

    def status(self) -> Steps[records.Status]:
        reply = yield from (yield from self.connect()).call(get_status={})
        return decode(records.Status, reply.status)

    def audience(self, options: Mapping[str, Any], session: Session | None = None) -> Audience:
        loop = None
        if self._is_async:
            import asyncio  # It is slow to import, and a blocking host has no use for it.

            loop = asyncio.get_running_loop()
        if session:
            return Audience(options, session.audience.on_question, loop, session.audience)
        return Audience(options, self._options.get("on_question"), loop, None)

    def open_session(self, options: SessionOptions) -> Steps[Session]:
        _options.check_names(options, SessionOptions)
        policy = _options.policy(options.get("policy"))
        secrets = read_secrets(options.get("secrets", ()))
        audience = self.audience(options)
        session = Session((yield from self.connect(policy)), audience)
        yield from session.open(
            {
                "policy": policy,
                "context": _options.context(policy) if session.connection.is_local else None,
                "idle_timeout_ms": _options.milliseconds(options.get("idle_timeout")),
                "detached": options.get("detached", False),
                "id": options.get("id"),
                "secrets": secrets,
                "watch_decisions": audience.watches,
            }
        )
        return session

    def attach_session(self, id: str) -> Steps[Session]:
        connection = yield from self.connect()
        own = connection.listeners.get(id)
        if isinstance(own, Session):
            return own
        for info in (yield from self.status()).sessions:
            if info.id == id:
                session = Session(connection, self.audience({}))
                session.info = info
                return session
        raise CorralError("not_found", f'there is no session "{id}"', "open a new one")

    def launch(
        self, session: Session | None, args: Args, options: CommandOptions, commit: bool
    ) -> Steps[Execution]:
        _options.check_names(options, CommandOptions if commit else PrepareOptions)
        streams = _options.descriptors(options)
        connection, audience, prepare = yield from self.order(session, args, options, commit)
        execution = Execution(connection, streams, audience)
        yield from execution.launch(prepare)
        return execution

    def order(
        self, session: Session | None, args: Args, options: LaunchOptions, commit: bool
    ) -> Steps[tuple[Connection, Audience, dict[str, Any]]]:
        """Where to send a Prepare, who hears its events, and all of it but the routes."""
        policy = _options.policy(options.get("policy"))
        audience = self.audience(options, session)
        prepare = {
            "policy": policy,
            "command": {**_options.command(args, options), "watch_decisions": audience.watches},
            "read_only": options.get("read_only", False),
            "secrets": read_secrets(options.get("secrets", ())),
            "commit": commit,
            "gate_timeout_ms": _options.milliseconds(
                cast(PrepareOptions, options).get("gate_timeout")
            ),
        }

        if session:
            session.check_open()
            prepare["session"] = session.info.id
        connection = session.connection if session else (yield from self.connect(policy))
        if connection.is_local and session:
            prepare["context"] = {"cwd": _options.current_directory(required=False)}
        elif connection.is_local:
            prepare["context"] = _options.context(policy)
        return connection, audience, prepare
