"""Schemas that live in a registry, and how a record names one.

A record starts with a zero byte and the schema's 32-bit id, or with a one and its 16-byte GUID.
Protobuf then names a message in that schema. All of this may stand in a header instead.
"""

import importlib.util
import uuid
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from streamlin.decode.slices import BYTES_PER_VALUE
from streamlin.errors import UserError
from streamlin.events.batch import BadRecord
from streamlin.events.limits import MAX_DEPTH

SchemaId = int | uuid.UUID
Events: TypeAlias = pa.Table | list[bytes]
"""As a table, or as one JSON text each."""

ID_BYTES = {0: 4, 1: 16}
"""By the first byte."""
VALUE_HEADER, KEY_HEADER = "__value_schema_id", "__key_schema_id"
EXTRA = ("fastavro", "pyruhvro", "ptars", "grpc_tools")


class RegisteredSchema(NamedTuple):
    kind: str
    """AVRO, PROTOBUF or JSON."""
    text: str
    references: tuple[tuple[str, str], ...] = ()
    """The name and text of each schema that it needs, after those that this one needs in turn."""
    source: str = ""
    """For Protobuf whose `text` is a compiled file: the schema as the registry prints it."""


class RegistryDown(UserError):
    """The registry may yet answer."""


class Codec(NamedTuple):
    """How to read some records."""

    read: Callable[[Iterable[bytes]], Events]
    """It may raise anything at all for a bad record."""
    fault: str
    """The reason under which that is rejected."""
    size: float = 0
    size_per_byte: float = 1 / BYTES_PER_VALUE

    def sizes(self, lengths: np.ndarray) -> np.ndarray:
        """The most that records of these lengths can unfold to."""
        return self.size + lengths * self.size_per_byte


def unusable(detail: str) -> BadRecord:
    return BadRecord("schema_registry", detail)


def require_extra(wanted: str) -> None:
    if not all(map(importlib.util.find_spec, EXTRA)):
        raise UserError(
            f"{wanted} needs the package extra: "
            "run pip install '.[registry]' in a checkout of streamlin"
        )


def framed(values: np.ndarray, headers: np.ndarray, name: str) -> np.ndarray:
    """The values, each after the header of that name if it has one."""
    if not any(headers):
        return values
    values = values.copy()
    for row, own in enumerate(headers):
        if own and values[row] is not None and (prefix := dict(own).get(name)):
            values[row] = prefix + values[row]
    return values


def schema_id(value: bytes) -> tuple[SchemaId, int]:
    """The schema that a record names, and where that name ends."""
    end = 1 + ID_BYTES[value[0]]
    if len(value) < end:
        raise unusable("the record ends inside its schema's id")
    if value[0]:
        return uuid.UUID(bytes=value[1:end]), end
    if (number := int.from_bytes(value[1:end], signed=True)) < 0:
        raise unusable(f"no schema has the id {number}")
    return number, end


def message_indexes(value: bytes, at: int) -> tuple[tuple[int, ...], int]:
    """The way to a Protobuf message through those that it is nested in, and where that ends."""
    count, at = _index(value, at)
    if count > MAX_DEPTH:
        raise BadRecord("invalid_protobuf", "the record names no message of its schema")
    indexes = []
    for _ in range(count):
        index, at = _index(value, at)
        indexes.append(index)
    return (*indexes,) or (0,), at


def _index(value: bytes, at: int) -> tuple[int, int]:
    """A zigzag varint that is not negative."""
    number = 0
    for step, byte in enumerate(value[at : at + 5]):
        number |= (byte & 0x7F) << 7 * step
        if byte < 0x80 and not number & 1:
            return number >> 1, at + step + 1
    raise BadRecord("invalid_protobuf", "the record names no message of its schema")
