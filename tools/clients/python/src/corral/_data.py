"""The requests about host data. The server judges the names and the sizes."""

from __future__ import annotations

from . import _options, records
from ._decode import decode
from ._host import Host
from ._schema import Message
from ._steps import Steps


def _call(host: Host, name: str, space: str, **fields: object) -> Steps[Message]:
    request: dict[str, object] = {"space": _options.text(space, "the space"), **fields}
    return (yield from (yield from host.connect()).call(**{name: request}))


def put(host: Host, space: str, key: str, value: bytes) -> Steps[None]:
    # None would be stored as no bytes, and a number as that many zeros.
    data = bytes(memoryview(value))
    yield from _call(host, "put_data", space, key=_options.text(key, "the key"), value=data)


def get(host: Host, space: str, key: str) -> Steps[bytes | None]:
    reply = yield from _call(host, "get_data", space, key=_options.text(key, "the key"))
    return bytes(reply.datum.value) if reply.datum.found else None


def remove(host: Host, space: str, key: str) -> Steps[bool]:
    reply = yield from _call(host, "remove_data", space, key=_options.text(key, "the key"))
    return bool(reply.datum.found)


def listed(host: Host, space: str, after: str) -> Steps[records.DataKeys]:
    reply = yield from _call(host, "list_data", space, after=_options.text(after, "after"))
    return decode(records.DataKeys, reply.data_keys)


def clear(host: Host, space: str) -> Steps[records.DataKeys]:
    return decode(records.DataKeys, (yield from _call(host, "clear_data", space)).data_keys)
