"""The requests about the network, apart from those for its rules, which _files.py makes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict

from . import _files, _options, records
from ._decode import decode
from ._errors import BusyError
from ._host import Host
from ._options import Word
from ._policy_json import PolicySource
from ._steps import Steps
from .policy import NetworkOp


class NetworkQuery(TypedDict, total=False):
    """With a method or a path, it is about an HTTP request."""

    op: NetworkOp
    method: str
    path: str


def decide(
    host: Host,
    sandbox: _files.Sandbox | None,
    name: str,
    port: int,
    options: NetworkQuery,
    source: PolicySource | None = None,
) -> Steps[records.Decision]:
    _options.check_names(options, NetworkQuery)
    query = {
        "op": f"NETWORK_OP_{options.get('op', 'connect').upper()}",
        "host": _options.text(name, "the host"),
        "port": _options.count(port, "port"),
        "method": _options.text(options.get("method", ""), "the method"),
        "path": _options.path(options.get("path", "")),
    }
    return _files.judge(host, sandbox, source, network=query)


def set_strict(host: Host, strict: bool) -> Steps[None]:
    # None would be sent as false, and lift the restriction.
    if not isinstance(strict, bool):
        raise TypeError("strict must be True or False")
    yield from (yield from host.connect()).call(set_strict_network={"strict": strict})


def _about_threats(host: Host, **body: object) -> Steps[records.Threats]:
    reply = yield from (yield from host.connect()).call(**body)
    return decode(records.Threats, reply.threats)


def threats(host: Host, names: Sequence[str]) -> Steps[records.Threats]:
    return _about_threats(host, get_threats={"names": [_options.text(n, "a name") for n in names]})


def clear_threats(host: Host) -> Steps[records.Threats]:
    return _about_threats(host, clear_threats={})


def load_threats(host: Host, paths: Sequence[Word]) -> Steps[records.Threats]:
    return _about_threats(host, load_threats={"paths": [_options.path(path) for path in paths]})


def load_threat_text(host: Host, text: str | bytes) -> Steps[records.Threats]:
    data = text.encode() if isinstance(text, str) else text
    connection = yield from host.connect()
    size = connection.welcome.quotas.frame_bytes // 2

    if not connection.sending_threats.acquire(blocking=False):
        raise BusyError("busy", "this client is sending another threat list", "wait for that one")
    try:
        for offset in range(0, len(data) or 1, size):
            end = offset + size
            piece = {"text": data[offset:end], "offset": offset, "more": end < len(data)}
            reply = yield from connection.call(load_threats=piece)
    finally:
        connection.sending_threats.release()
    return decode(records.Threats, reply.threats)
