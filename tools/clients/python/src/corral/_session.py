"""One session, from OpenSession to SessionClosed."""

from __future__ import annotations

from typing import Any

from . import records
from ._audience import Audience
from ._connection import Call, Connection
from ._decode import decode
from ._errors import CorralError
from ._schema import Message
from ._steps import Bell, Steps


class Session:
    info: records.SessionInfo

    def __init__(self, connection: Connection, audience: Audience) -> None:
        self.connection = connection
        self.audience = audience
        self.bell = Bell()
        self._has_closed = False
        self._error: records.Error | None = None

    def open(self, request: dict[str, Any]) -> Steps[None]:
        def adopt(reply: Message) -> None:
            if reply.HasField("session"):
                self.info = decode(records.SessionInfo, reply.session)
                if not request["detached"]:
                    self.connection.listeners[self.info.id] = self

        def undo(reply: Message) -> None:
            if reply.HasField("session"):
                self.connection.post(Call(), close_session={"session": reply.session.id})

        call = Call()
        call.on_reply = adopt
        yield from self.connection.make(call, undo, open_session=request)

    def on_event(self, name: str, event: Message) -> None:
        if name == "session_closed":
            del self.connection.listeners[self.info.id]
            self._error = decode(records.Error, event.error) if event.HasField("error") else None
            self._has_closed = True

    def check_open(self) -> None:
        """Its id may have gone to a later session, with another policy."""
        if self._has_closed:
            why = f": {self._error.message}" if self._error else ""
            message = f'the session "{self.info.id}" has closed{why}'
            raise CorralError("not_found", message, "open a new session")

    def scope(self) -> dict[str, object]:
        self.check_open()
        return {"session": self.info.id}

    def close(self) -> Steps[None]:
        try:
            if not self._has_closed:
                yield from self.connection.call(close_session={"session": self.info.id})
        except CorralError as error:
            # A session of the connection's own ends with it. A detached one may not have.
            is_own = self.connection.listeners.get(self.info.id) is self
            if error.kind != "not_found" and not (error.kind == "connection" and is_own):
                raise
        self._has_closed = True

    def wait_closed(self, timeout: float | None) -> Steps[records.Error | None]:
        with self.connection.link.lock:
            if not self._has_closed and self.connection.listeners.get(self.info.id) is not self:
                message = "the end of a detached session is not announced"
                raise CorralError("usage", message, "look for it in status()")
        yield from self.connection.wait(self.bell, lambda: self._has_closed, timeout)
        return self._error
