"""The requests about the vault, the secrets of a session, and detection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypedDict

from . import _options, records
from ._decode import decode
from ._host import Host
from ._options import Word
from ._policy_json import RuleSource, read_fields
from ._schema import ChangeDetection, Message
from ._secret_value import SecretValue, read_bytes, read_secret, read_secrets
from ._session import Session
from ._steps import Steps


class VaultKey(TypedDict, total=False):
    passphrase: str | bytes
    key: bytes
    key_file: bool


class DetectionChange(TypedDict, total=False):
    """Its parts take effect in this order. `remove` takes kinds."""

    replace: bool
    reset: bool
    remove: Sequence[str]
    update: Sequence[RuleSource]
    add: Sequence[RuleSource]
    enabled: bool


def _call(host: Host, session: Session | None, kind: str, **fields: Any) -> Steps[Message]:
    connection = session.connection if session else (yield from host.connect())
    request: dict[str, Any] = {kind: {**fields, **(session.scope() if session else {})}}
    return (yield from connection.call(**request))


def add(host: Host, session: Session | None, secret: SecretValue) -> Steps[records.Secret]:
    reply = yield from _call(host, session, "put_secret", secret=read_secrets([secret])[0])
    return decode(records.Secret, reply.secrets.secrets[0])


def update(
    host: Host,
    session: Session | None,
    name: str,
    value: str | bytes | None,
    hosts: Sequence[str] | None,
    ask: bool | None,
) -> Steps[records.Secret]:
    # On the wire the two go together, and new hosts alone would stop the questions.
    if ask is (False if hosts is None else None):
        for old in (yield from listed(host, session)).secrets:
            if old.name == name:
                hosts, ask = (old.hosts, ask) if hosts is None else (hosts, old.ask)
    secret = read_secret(name, value, hosts, ask or False)
    reply = yield from _call(host, session, "put_secret", secret=secret, update=True)
    return decode(records.Secret, reply.secrets.secrets[0])


def remove(host: Host, session: Session | None, name: str) -> Steps[None]:
    yield from _call(host, session, "remove_secret", name=_options.text(name, "the name"))


def listed(host: Host, session: Session | None) -> Steps[records.SecretList]:
    return decode(records.SecretList, (yield from _call(host, session, "list_secrets")).secrets)


def give_key(host: Host, kind: str, given: VaultKey) -> Steps[None]:
    _options.check_names(given, VaultKey)
    if len(given) != 1 or given.get("key_file", True) is not True:
        raise TypeError("give one of passphrase, key and key_file=True")
    key = {}
    if "passphrase" in given:
        key["passphrase"] = read_bytes(given["passphrase"], "the passphrase")
    if "key" in given:
        key["key"] = read_bytes(given["key"], "the key")
    yield from _call(host, None, kind, key=key)


def lock(host: Host) -> Steps[None]:
    yield from _call(host, None, "unlock_vault")


def answers(session: Session) -> Steps[tuple[records.SecretAnswer, ...]]:
    reply = yield from session.connection.call(list_secret_answers=session.scope())
    return decode(records.SecretAnswers, reply.secret_answers).answers


def clear_answers(
    session: Session, paths: Sequence[Word] | None
) -> Steps[tuple[records.SecretAnswer, ...]]:
    if isinstance(paths, (str, bytes)):
        raise TypeError("paths must be a list")
    # On the wire, none means all.
    if paths is not None and not paths:
        return ()
    request = dict(session.scope(), paths=[_options.path(path) for path in paths or ()])
    reply = yield from session.connection.call(clear_secret_answers=request)
    return decode(records.SecretAnswers, reply.secret_answers).answers


def detection(host: Host) -> Steps[records.Detection]:
    return decode(records.Detection, (yield from _call(host, None, "get_detection")).detection)


def change_detection(host: Host, options: DetectionChange) -> Steps[records.Detection]:
    _options.check_names(options, DetectionChange)
    change = read_fields(ChangeDetection(), options)
    reply = yield from (yield from host.connect()).call(change_detection=change)
    return decode(records.Detection, reply.detection)


def scan_text(host: Host, text: str | bytes) -> Steps[records.SecretScan]:
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else bytes(memoryview(text))
    reply = yield from _call(host, None, "scan_for_secrets", text=data)
    return decode(records.SecretScan, reply.secret_scan)


def scan_file(host: Host, path: Word) -> Steps[records.SecretScan]:
    # It would be taken for empty text, in which nothing is found.
    if not _options.path(path):
        raise ValueError("the path is empty")
    reply = yield from _call(host, None, "scan_for_secrets", path=_options.path(path))
    return decode(records.SecretScan, reply.secret_scan)
