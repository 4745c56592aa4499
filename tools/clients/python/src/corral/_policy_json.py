"""A policy in JSON form to a message, by the rules of a policy file.

protobuf's own JSON reader will not do: it spells enums differently, and lets null and numbers in
quotes through. Only the form is checked here. What a policy means is for the server to judge.
"""

from __future__ import annotations

import difflib
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, Union

from . import _schema
from ._errors import PolicyError

PolicySource = Union[Mapping[str, object], str, "os.PathLike[str]"]
RuleSource = Mapping[str, object]

_FILE_SIZE_MAX = 16 << 20


def read_policy(source: PolicySource) -> _schema.Message:
    policy = _schema.Policy()
    if not isinstance(source, (str, os.PathLike)):
        _fill(policy, source, "")
        return policy
    try:
        _fill(policy, _load(source), "")
    except PolicyError as error:
        raise _bad(os.fspath(source), error.message, error.remedy) from None
    return policy


def read_change(document: Mapping[str, object]) -> _schema.Message:
    change = _schema.ChangeRules()
    _fill(change, document, "")
    return change


def read_coverage(document: Mapping[str, object]) -> _schema.Message:
    coverage = _schema.Coverage()
    _fill(coverage, document, "coverage")
    return coverage


def read_fields(message: _schema.Message, document: Mapping[str, object]) -> _schema.Message:
    """For arguments that have the same form, but are no part of a policy."""
    try:
        _fill(message, document, "")
    except PolicyError as error:
        raise ValueError(str(error)) from None
    return message


def _bad(place: str, message: str, remedy: str) -> PolicyError:
    return PolicyError("policy", f"{place or 'top level'}: {message}", remedy)


def _load(path: str | os.PathLike[str]) -> object:
    # An OSError would be taken for the target's own FileNotFoundError.
    try:
        with open(path, "rb") as file:
            text = file.read(_FILE_SIZE_MAX + 1)
    except OSError as error:
        raise _bad("cannot read it", str(error.strerror), "give a dict, or a file's path") from None
    if len(text) > _FILE_SIZE_MAX:
        raise PolicyError("policy", "it is too large for a policy", "check the path")
    try:
        return json.loads(text, object_pairs_hook=_without_duplicates)
    except PolicyError:
        raise
    except (ValueError, RecursionError) as error:
        raise _bad("not JSON", str(error), "write strict JSON in UTF-8") from None


def _without_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found:
            raise PolicyError("policy", f'the key "{key}" comes twice', "give each key once")
        found[key] = value
    return found


def _mismatch(place: str, wanted: str, value: object) -> PolicyError:
    # Only the type, since the value may be a secret.
    found = "null" if value is None else type(value).__name__
    return _bad(place, f"expected {wanted}, but found {found}", f"write {wanted} here")


def _unknown(place: str, what: str, word: object, known: Iterable[str]) -> PolicyError:
    nearest = difflib.get_close_matches(str(word).lower(), list(known), n=1, cutoff=0)[0]
    return _bad(place, f'unknown {what} "{word}"', f'the nearest known {what} is "{nearest}"')


def _fill(message: _schema.Message, document: object, place: str) -> None:
    if not isinstance(document, Mapping):
        raise _mismatch(place, "an object", document)

    fields = {field.name: field for field in message.DESCRIPTOR.fields}
    message.SetInParent()
    for key, value in document.items():
        if key not in fields:
            raise _unknown(place, "key", key, fields)
        field, inner = fields[key], f"{place}.{key}" if place else key
        if _schema.is_repeated(field):
            _fill_list(getattr(message, key), field, value, inner)
        elif field.message_type is not None:
            _fill(getattr(message, key), value, inner)
        else:
            setattr(message, key, _scalar(field, value, inner))


def _fill_list(items: Any, field: Any, values: object, place: str) -> None:
    if not isinstance(values, (list, tuple)):
        raise _mismatch(place, "a list", values)
    for index, value in enumerate(values):
        if field.message_type is not None:
            _fill(items.add(), value, f"{place}[{index}]")
        else:
            items.append(_scalar(field, value, f"{place}[{index}]"))


def _scalar(field: Any, value: object, place: str) -> object:
    if field.type == field.TYPE_STRING:
        return _text(os.fspath(value) if isinstance(value, os.PathLike) else value, place)
    if field.type == field.TYPE_ENUM:
        numbers = {word: number for number, word in _schema.words(field.enum_type).items()}
        word = _text(value, place)
        if word not in numbers:
            raise _unknown(place, "value", word, numbers)
        return numbers[word]
    if field.type == field.TYPE_BOOL:
        if not isinstance(value, bool):
            raise _mismatch(place, "true or false", value)
        return value
    if field.type == field.TYPE_DOUBLE:
        if isinstance(value, bool) or not isinstance(value, (int, float)):
            raise _mismatch(place, "a number", value)
        if not 0 <= value < 2**63:
            raise _bad(place, f"{value} is out of range", "use a number above 0")
        return value

    if isinstance(value, bool) or not isinstance(value, int):
        raise _mismatch(place, "a whole number", value)
    most = 2 ** {field.TYPE_UINT64: 63, field.TYPE_UINT32: 32}.get(field.type, 31) - 1
    if not 0 <= value <= most:
        raise _bad(place, f"{value} is out of range", f"use a number from 0 to {most}")
    return value


def _text(value: object, place: str) -> str:
    if not isinstance(value, str):
        raise _mismatch(place, "text", value)
    if not _schema.is_text(value):
        raise _bad(place, "the text holds a NUL, or is not Unicode", "remove those characters")
    return value
