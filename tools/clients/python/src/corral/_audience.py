"""The host's handlers for questions, decisions and progress. None runs in the link's thread.

The blocking face gives them threads of their own, and the asyncio face runs them on its loop.
"""

from __future__ import annotations

import collections
import functools
import inspect
import threading
import traceback
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Callable, Union, get_args

from . import records
from ._decode import decode
from ._record import plain_fields
from ._schema import Message
from ._steps import Bell

if TYPE_CHECKING:
    import asyncio

_BACKLOG_MAX = 10_000


@dataclass(frozen=True)
class Question(records.Question):
    """A call that is held until the handler returns "once", "session" or "no".

    One that has `secret_kinds` can also be answered with "stand_ins".
    """

    # Empty for a command that has a sandbox to itself.
    session: str
    # Set once an answer is of no use: the time ran out, or the caller or the server has gone.
    withdrawn: threading.Event = field(default_factory=threading.Event, compare=False, repr=False)

    def to_json(self) -> dict[str, Any]:
        return plain_fields(dict(vars(self), withdrawn=None))


OnQuestion = Callable[[Question], Union[records.Consent, Awaitable[records.Consent]]]
OnDecision = Callable[[records.Decided], object]
OnProgress = Callable[[records.Progress], object]


def _start(loop: asyncio.AbstractEventLoop | None, work: Callable[[], object]) -> bool:
    """False if the loop has been closed, or no more threads can be had."""
    try:
        if loop:
            loop.call_soon_threadsafe(work)
        else:
            threading.Thread(target=work, name="corral-handler", daemon=True).start()
    except RuntimeError:
        return False
    return True


def _consent(question: Question, answer: Any) -> str:
    # The server would refuse it, and leave the call held.
    if answer == "stand_ins" and not question.secret_kinds:
        raise ValueError('"stand_ins" answers only a question that has secret_kinds')
    if answer not in get_args(records.Consent):
        raise ValueError(f'on_question must return "once", "session" or "no", not {answer!r}')
    return str(answer)


def _decided(handler: OnDecision, event: Message, skipped: int) -> None:
    handler(replace(decode(records.Decided, event), skipped=skipped))


class Asking:
    """One open question. Whatever goes wrong with its handler, the answer is no."""

    def __init__(self, event: Message, answer: Callable[[str], None]) -> None:
        asked = decode(records.Question, event.question)
        self._question = Question(**vars(asked), session=event.scope.session)
        self._answer = answer
        self._loop: asyncio.AbstractEventLoop | None = None
        self._task: asyncio.Task[None] | None = None

    def put_to(self, audience: Audience | None) -> None:
        if not audience or not audience.on_question:
            self._answer("no")
            return
        self._handler, self._loop = audience.on_question, audience.loop
        if not _start(self._loop, self._begin_task if self._loop else self._ask):
            self._answer("no")

    def _ask(self) -> None:
        consent = "no"
        try:
            consent = _consent(self._question, self._handler(self._question))
        except Exception:
            traceback.print_exc()
        finally:
            self._answer(consent)

    def _begin_task(self) -> None:
        assert self._loop
        self._task = self._loop.create_task(self._ask_async())
        # For a task that is cancelled, even before it began. Only the first answer counts.
        self._task.add_done_callback(lambda _: self._answer("no"))

    async def _ask_async(self) -> None:
        try:
            answer = self._handler(self._question)
            word = await answer if inspect.isawaitable(answer) else answer
            self._answer(_consent(self._question, word))
        except Exception:
            traceback.print_exc()

    def withdraw(self) -> None:
        self._question.withdrawn.set()
        if self._loop:
            _start(self._loop, lambda: self._task and self._task.cancel())


class Audience:
    """The handlers of a session, a command or a request. A session shares in decisions."""

    def __init__(
        self,
        options: Mapping[str, Any],
        fallback: OnQuestion | None,
        loop: asyncio.AbstractEventLoop | None,
        session: Audience | None,
    ) -> None:
        self.on_question: OnQuestion | None = options.get("on_question") or fallback
        self.loop = loop
        self.bell = Bell()
        self._on_decision: OnDecision | None = options.get("on_decision")
        self._on_progress: OnProgress | None = options.get("on_progress")
        self._session = session
        self._lock = threading.Lock()
        self._backlog: collections.deque[Callable[[], object]] = collections.deque()
        self._skipped = 0
        self.is_telling = False

        if inspect.iscoroutinefunction(self.on_question) and not loop:
            raise TypeError("on_question can be a coroutine function only in corral.aio")
        for name in ("on_decision", "on_progress"):
            if inspect.iscoroutinefunction(options.get(name)):
                raise TypeError(f"{name} cannot be a coroutine function")

    @property
    def watches(self) -> bool:
        return bool(self._on_decision or (self._session and self._session.watches))

    def tell(self, event: Message) -> None:
        if self._session:
            self._session.tell(event)
        if not self._on_decision:
            return
        with self._lock:
            self._skipped += event.skipped
            if len(self._backlog) == _BACKLOG_MAX:
                self._skipped += 1
                return
            self._queue(functools.partial(_decided, self._on_decision, event, self._skipped))
            self._skipped = 0

    def report(self, event: Message) -> None:
        """A handler that is behind loses nothing by missing one, since the next says more."""
        with self._lock:
            if self._on_progress and not self._backlog:
                self._queue(functools.partial(self._on_progress, decode(records.Progress, event)))

    def _queue(self, telling: Callable[[], object]) -> None:
        self._backlog.append(telling)
        self.is_telling = self.is_telling or _start(self.loop, self._drain)

    def _drain(self) -> None:
        while True:
            with self._lock:
                if not self._backlog:
                    self.is_telling = False
                    break
                telling = self._backlog.popleft()
            try:
                telling()
            except Exception:
                traceback.print_exc()
            # A flood of decisions must leave the loop time for its other work.
            if self.loop and _start(self.loop, self._drain):
                return
        self.bell.ring()
