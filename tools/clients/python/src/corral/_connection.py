"""One conversation with a server: the handshake, ids, and which reply or event goes where."""

from __future__ import annotations

import copy
import functools
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Callable, Protocol

from . import records
from ._audience import Asking, Audience
from ._decode import decode
from ._errors import ConflictError, CorralError, WaitTimeout, from_record, lost
from ._link import Link
from ._schema import Message, Reply, Request
from ._steps import Bell, Steps, until
from ._transport import Transport

if TYPE_CHECKING:
    from ._execution import Execution
    from ._subscription import Subscription

PROTOCOL_VERSION = 1


class Listener(Protocol):
    """An execution or a session. It hears its events in the link's thread, under the lock."""

    bell: Bell
    audience: Audience

    def on_event(self, name: str, event: Message) -> None: ...


class Call:
    """A request, and its reply once there is one."""

    def __init__(self, bell: Bell | None = None) -> None:
        self.id = 0
        self.bell = bell or Bell()
        self.reply: Message = None
        # For what must happen before the next event is heard, or though nobody waits any more.
        self.on_reply: Callable[[Message], None] | None = None
        self.audience: Audience | None = None


def error_in(reply: Message) -> CorralError | None:
    if not reply.HasField("error"):
        return None
    refusal = decode(records.Result, reply.refusal) if reply.HasField("refusal") else None
    error = from_record(decode(records.Error, reply.error), refusal)
    if isinstance(error, ConflictError) and reply.HasField("conflicts"):
        error.conflicts = decode(records.Diff, reply.conflicts)
    return error


class Connection:
    def __init__(self, transport: Transport, wishes: Mapping[str, Any]) -> None:
        self.is_local = transport.is_local
        self.owns_server = transport.process is not None
        # Executions by the id of their Prepare, and sessions by theirs.
        self.listeners: dict[int | str, Listener] = {}
        # Those that it has started, until they are ended. They outlast their executions.
        self.terminals: dict[str, Execution] = {}
        # The server keeps one unfinished threat list for a connection.
        self.sending_threats = threading.Lock()
        self.subscription: Subscription | None = None
        self._calls: dict[int, Call] = {}
        self._questions: dict[int, Asking] = {}
        self._last_id = 0
        self._hello = Call()

        self.link = Link(transport, self._on_frame, self._on_end)
        # Behind a command, the process at the server's socket is not this one.
        hello = {"version": PROTOCOL_VERSION, "end_with_process": self.is_local, **wishes}
        self.post(self._hello, hello={**hello, "watch_progress": True, "terminals": True})
        self.link.start()

    @property
    def welcome(self) -> Message:
        return self._hello.reply.welcome

    def greet(self, timeout: float | None) -> Steps[None]:
        try:
            yield from self.answer(self._hello, timeout)
        except WaitTimeout:
            remedy = "check that the other side is `corral serve`, or raise connect_timeout"
            self.link.hang_up(lost(f"the server did not answer in {timeout} s", remedy))
        self.check()

    def check(self) -> None:
        if self.link.failure:
            raise copy.copy(self.link.failure)  # Each thread needs a traceback of its own.

    def post(
        self, call: Call, fds: Sequence[int] = (), listener: Listener | None = None, **body: Any
    ) -> Call:
        """Sends a request without waiting."""
        request = Request(**body)
        with self.link.lock:
            while not call.id or call.id in self._calls or call.id in self.listeners:
                call.id = self._last_id = self._last_id % 0xFFFFFFFF + 1
            request.id = call.id
            self.link.send(request.SerializeToString(), fds)
            self._calls[call.id] = call
            if listener:
                self.listeners[call.id] = listener
        return call

    def tell(self, **body: Any) -> None:
        """Sends a request that has no reply."""
        self.link.send(Request(**body).SerializeToString())

    def wait(
        self, bell: Bell, is_over: Callable[[], object], timeout: float | None = None
    ) -> Steps[None]:
        if not (yield from until(bell, lambda: is_over() or self.link.failure, timeout)):
            raise WaitTimeout("timeout", f"still waiting after {timeout} s", "wait again")
        if not is_over():
            self.check()

    def answer(self, call: Call, timeout: float | None = None) -> Steps[Message]:
        yield from self.wait(call.bell, lambda: call.reply is not None, timeout)
        error = error_in(call.reply)
        if error:
            raise error
        return call.reply

    def call(self, **body: Any) -> Steps[Message]:
        return self.make(Call(), None, **body)

    def make(
        self, call: Call, undo: Callable[[Message], None] | None, **body: Any
    ) -> Steps[Message]:
        """If the wait is interrupted, `undo` gets any reply that crossed with the Cancel."""
        try:
            return (yield from self.answer(self.post(call, **body)))
        except BaseException:
            with self.link.lock:
                call.on_reply, call.audience = undo, None
                if call.id and call.reply is None:
                    self.post(Call(), cancel={"request": call.id})
                elif call.id and undo:
                    undo(call.reply)
            raise

    def _on_frame(self, body: bytes) -> None:
        reply = Reply.FromString(body)
        name = reply.WhichOneof("body")
        with self.link.lock:
            if reply.id:
                self._on_reply(reply)
            elif name == "error":
                # It is about a request that could not be told, which would then wait for ever.
                self.link.hang_up(lost(reply.error.message, reply.error.remedy))
            elif name in ("asked", "withdrawn", "decided"):
                self._on_broker_event(name, getattr(reply, name))
            elif name == "progress":
                request = reply.progress.request
                owner = self.listeners.get(request) or self._calls.get(request)
                if owner and owner.audience:
                    owner.audience.report(reply.progress)
            elif name in ("audited", "observed", "monitor"):
                if self.subscription:
                    self.subscription.add(reply, len(body))
            elif name == "terminal_closed":
                self.terminals.pop(reply.terminal_closed.terminal, None)
            elif name:
                event = getattr(reply, name)
                subject = getattr(event, "execution", 0) or getattr(event, "session", "")
                listener = self.listeners.get(subject)
                if listener:
                    listener.on_event(name, event)
                    listener.bell.ring()

    def _on_broker_event(self, name: str, event: Message) -> None:
        if name == "withdrawn":
            if event.question in self._questions:
                self._questions.pop(event.question).withdraw()
            return
        listener = self.listeners.get(event.scope.execution or event.scope.session)
        if name == "asked":
            asking = Asking(event, functools.partial(self._consent, event.question.id))
            self._questions[event.question.id] = asking
            asking.put_to(listener.audience if listener else None)
        elif listener:
            listener.audience.tell(event)

    def _consent(self, question: int, consent: str) -> None:
        """If it crosses with a Withdrawn the server refuses it, which is of no consequence."""
        answer = {"question": question, "consent": f"CONSENT_{consent.upper()}"}
        with self.link.lock:
            if self._questions.pop(question, None):
                self.post(Call(), answer=answer)

    def _on_reply(self, reply: Message) -> None:
        call = self._calls.pop(reply.id, None)
        if call:
            if call.on_reply:
                call.on_reply(reply)
            call.reply = reply
            call.bell.ring()

    def _on_end(self) -> None:
        with self.link.lock:
            while self._questions:
                self._questions.popitem()[1].withdraw()
            for call in self._calls.values():
                call.bell.ring()
            for listener in self.listeners.values():
                listener.bell.ring()
            if self.subscription:
                self.subscription.wake()
