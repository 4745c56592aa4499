"""A connection's one subscription, and the events that the host has yet to take.

The link never stops reading, so a host that falls behind loses the oldest events. The next one that
it takes says how many.
"""

from __future__ import annotations

import collections
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from . import _options, records
from ._audit import AuditFilter, read_query
from ._connection import Call, Connection
from ._decode import decode
from ._errors import BusyError, from_record
from ._host import Host
from ._record import Record
from ._schema import Message
from ._steps import Bell, Steps

_QUEUED_BYTES_MAX = 4 << 20


class SubscribeOptions(TypedDict, total=False):
    audit: bool | AuditFilter
    events: bool
    monitor_interval: float | None


@dataclass(frozen=True)
class Event(Record):
    """One of the last three is set."""

    # How many just before it were dropped, because the host was behind.
    skipped: int
    record: records.AuditRecord | None = None
    observed: records.Observed | None = None
    monitor: records.Monitor | None = None


def _event(reply: Message, skipped: int) -> Event:
    if reply.HasField("audited"):
        return Event(skipped, record=decode(records.AuditRecord, reply.audited.record))
    if reply.HasField("monitor"):
        return Event(skipped, monitor=decode(records.Monitor, reply.monitor))
    return Event(skipped, observed=decode(records.Observed, reply.observed))


def _request(options: SubscribeOptions) -> dict[str, Any]:
    _options.check_names(options, SubscribeOptions)
    audit = options.get("audit", False)
    interval_ms = _options.milliseconds(options.get("monitor_interval"))
    request = {
        "audit": isinstance(audit, Mapping) or audit,
        "filter": read_query(audit).filter if isinstance(audit, Mapping) else None,
        "events": options.get("events", False),
        "monitor_interval_ms": min(interval_ms, _options.COUNT_MAX),
    }
    if not (request["audit"] or request["events"] or interval_ms):
        raise ValueError("give at least one of audit, events and monitor_interval")
    return request


class Subscription:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._call = Call()
        self._bell = Bell()
        self._queue: collections.deque[tuple[Message, int]] = collections.deque()
        self._queued_bytes = self._skipped = 0
        self._is_closed = False

    def open(self, request: dict[str, Any]) -> Steps[None]:
        connection = self._connection
        with connection.link.lock:
            if connection.subscription:
                remedy = "close it first, or use another client"
                raise BusyError("busy", "this client has a subscription", remedy)
            connection.subscription = self
        try:
            yield from connection.answer(connection.post(self._call, subscribe=request))
        except BaseException:
            self.close()
            raise

    def add(self, reply: Message, size: int) -> None:
        """Under the lock. What comes before our answer was meant for an earlier subscription."""
        if self._call.reply is None:
            return
        while self._queue and self._queued_bytes + size > _QUEUED_BYTES_MAX:
            self._pop()
            self._skipped += 1
        self._queue.append((reply, size))
        self._queued_bytes += size
        self.wake()

    def wake(self) -> None:
        self._bell.ring()

    def _pop(self) -> Message:
        reply, size = self._queue.popleft()
        self._queued_bytes -= size
        self._skipped += reply.observed.skipped
        return reply

    def take(self, timeout: float | None) -> Steps[Event | None]:
        connection = self._connection
        while True:
            yield from connection.wait(self._bell, lambda: self._queue or self._is_closed, timeout)
            with connection.link.lock:
                if self._queue:
                    reply = self._pop()
                    skipped, self._skipped = self._skipped, 0
                    break
                if self._is_closed:
                    return None
        if reply.audited.HasField("error"):
            self.close()
            raise from_record(decode(records.Error, reply.audited.error))
        return _event(reply, skipped)

    def close(self) -> None:
        with self._connection.link.lock:
            if not self._is_closed:
                self._is_closed = True
                self._connection.subscription = None
                self._connection.post(Call(), subscribe={})
        self.wake()


def subscribe(host: Host, options: SubscribeOptions) -> Steps[Subscription]:
    request = _request(options)
    subscription = Subscription((yield from host.connect()))
    yield from subscription.open(request)
    return subscription
