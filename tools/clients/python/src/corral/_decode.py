"""Message to record. A newer server's unknown fields are ignored, as the protocol asks."""

from __future__ import annotations

from typing import Any, TypeVar

from . import records
from ._record import Record, plain_fields
from ._schema import Message, is_repeated, words

R = TypeVar("R", bound=Record)


def decode(kind: type[R], message: Message) -> R:
    return kind(**_fields(message))


def _fields(message: Message) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if is_repeated(field):
            fields[field.name] = tuple(_value(field, item) for item in value)
        elif (field.message_type or field.containing_oneof) and not message.HasField(field.name):
            fields[field.name] = None
        else:
            fields[field.name] = _value(field, value)
    return fields


def _value(field: Any, value: Any) -> object:
    if field.enum_type is not None:
        return words(field.enum_type).get(value, f"unknown_{value}") if value else None
    if field.message_type is None:
        return value
    # A policy has no record class: it stays a dict, so that it can be given back as one.
    kind = getattr(records, field.message_type.name, None)
    return decode(kind, value) if kind else plain_fields(_fields(value))
