"""What every record can do."""

from __future__ import annotations

from typing import Any


class Record:
    def to_json(self) -> dict[str, Any]:
        """The record as the command line prints it, ready for json.dump()."""
        fields = vars(self)
        # An empty list would say that nothing changed, when nobody looked.
        if "attribution" in fields and not fields["attribution"]:
            fields = dict(fields, changes=None)
        return plain_fields(fields)


def plain_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _plain(value)
        for name, value in fields.items()
        if not isinstance(value, bytes) and value not in (None, "")
    }


def _plain(value: object) -> object:
    if isinstance(value, Record):
        return value.to_json()
    if isinstance(value, dict):
        return plain_fields(value)
    if isinstance(value, (tuple, list)):
        return [_plain(item) for item in value]
    return value
