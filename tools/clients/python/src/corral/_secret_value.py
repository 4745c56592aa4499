"""A secret on its way to the server. No repr and no error quotes a value.

The server judges the values. What is refused here is something empty, to which the protocol gives a
meaning of its own: no change for a value or its hosts, and the key file for a passphrase.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ._schema import is_text


@dataclass(frozen=True)
class SecretValue:
    """The target gets a stand-in in the variable `name`, and only `hosts` get the value."""

    name: str
    value: str | bytes = field(repr=False)
    hosts: Sequence[str]
    ask: bool = False


def read_bytes(value: str | bytes, what: str) -> bytes:
    """A UnicodeEncodeError would hold the whole value."""
    if isinstance(value, str) and not is_text(value):
        raise ValueError(f"{what} holds a NUL, or is not Unicode")
    data = value.encode() if isinstance(value, str) else bytes(memoryview(value))
    if not data:
        raise ValueError(f"{what} is empty")
    return data


def read_secret(
    name: str, value: str | bytes | None, hosts: Sequence[str] | None, ask: bool
) -> dict[str, Any]:
    # One string would be taken for a host for each of its letters.
    if hosts is not None and (isinstance(hosts, (str, bytes)) or not hosts):
        raise ValueError("hosts must be a list that is not empty")
    if not all(isinstance(word, str) and is_text(word) for word in (name, *(hosts or ()))):
        raise ValueError("a secret's name and its hosts must be text")
    if not isinstance(ask, bool):
        raise TypeError("ask must be True or False")
    return {
        "secret": {"name": name, "hosts": hosts, "ask": ask},
        "value": None if value is None else read_bytes(value, "the value"),
    }


def read_secrets(secrets: Sequence[SecretValue]) -> list[dict[str, Any]]:
    given = list(secrets)
    if not all(isinstance(secret, SecretValue) for secret in given):
        raise TypeError("secrets must be a list of corral.SecretValue")
    return [read_secret(each.name, each.value, each.hosts, each.ask) for each in given]
