"""The protocol's message classes, built from the descriptors that ship with the package.

They live in a pool of their own, so a host may also load its own build of Corral's schema.
"""

from __future__ import annotations

import base64
import functools
import re
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from ._descriptors import FILE_DESCRIPTOR_SET

# The classes are made at run time, so a type checker cannot know their fields.
Message = Any


def _load(*names: str) -> list[Any]:
    # These modules differ between releases of protobuf, and so do their stubs.
    pools: Any = descriptor_pool
    factory: Any = message_factory

    pool = pools.DescriptorPool()
    schema = descriptor_pb2.FileDescriptorSet.FromString(base64.b64decode(FILE_DESCRIPTOR_SET))
    for file in schema.file:
        pool.AddSerializedFile(file.SerializeToString())
    make = getattr(factory, "GetMessageClass", None) or factory.MessageFactory(pool).GetPrototype
    return [make(pool.FindMessageTypeByName(f"corral.{name}")) for name in names]


Request, Reply, Policy, ChangeRules, ChangeDetection, Coverage, QueryAudit = _load(
    "Request", "Reply", "Policy", "ChangeRules", "ChangeDetection", "Coverage", "QueryAudit"
)


def is_repeated(field: Any) -> bool:
    if hasattr(field, "is_repeated"):
        return bool(field.is_repeated)
    return bool(field.label == field.LABEL_REPEATED)


@functools.cache
def words(enum: Any) -> dict[int, str]:
    """An enum's values as JSON spells them: "allow" for ACTION_ALLOW. Zero has no word."""
    prefix = re.sub(r"(?<!^)(?=[A-Z])", "_", enum.name) + "_"
    return {
        value.number: value.name[len(prefix) :].lower() for value in enum.values if value.number
    }


def is_text(value: str) -> bool:
    """Whether a string field can carry it. Python spells bytes that are not UTF-8 as surrogates."""
    return not re.search("[\0\ud800-\udfff]", value)
