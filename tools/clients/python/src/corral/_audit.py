"""The requests about the audit log and the monitor."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

from . import _options, records
from ._decode import decode
from ._host import Host
from ._policy_json import read_fields
from ._schema import Message, QueryAudit
from ._steps import Steps
from .policy import Action


class AuditFilter(TypedDict, total=False):
    """A record must match all that is set. Text that is empty, 0 and False are not set."""

    id: str
    session: str
    origin: str
    scope: str
    since_us: int
    until_us: int
    outcome: records.Outcome
    domain: str
    action: Action
    dangerous: bool
    kind: records.AuditKind


def read_query(filter: Mapping[str, Any], after: int = 0) -> Message:
    _options.check_names(filter, AuditFilter)
    return read_fields(QueryAudit(), {"filter": filter, "after": after})


class Pages:
    """One query, a reply at a time. A page can be empty and still have more after it."""

    def __init__(self, host: Host, filter: AuditFilter, after: int, limit: int | None) -> None:
        self._host = host
        self._query = read_query(filter, after)
        self._query.limit = _options.positive_count(limit, "limit")
        self.has_more = True

    def take(self) -> Steps[records.AuditPage]:
        reply = yield from (yield from self._host.connect()).call(query_audit=self._query)
        page = decode(records.AuditPage, reply.audit_page)
        self._query.after, self.has_more = page.next, page.more
        return page


def verify(host: Host, head: str | None) -> Steps[records.AuditVerdict]:
    request = {"head": _options.text(head or "", "the head")}
    reply = yield from (yield from host.connect()).call(verify_audit=request)
    return decode(records.AuditVerdict, reply.audit_verdict)


def monitor(host: Host) -> Steps[records.Monitor]:
    reply = yield from (yield from host.connect()).call(get_monitor={})
    return decode(records.Monitor, reply.monitor)
