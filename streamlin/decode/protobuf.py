"""Protobuf messages as events.

ptars decodes a whole batch to columns. A message that has none, or holds a type whose meaning
ptars does not know, is read by Google's library, a record at a time. Either way a field that is
not set is missing, except in proto3, where a plain field that holds its default is never sent.
"""

import datetime
import decimal
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import pyarrow as pa
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from ptars import HandlerPool, PtarsConfig

from streamlin.decode.proto_files import compiled, message_at
from streamlin.decode.registered import Codec, Events, RegisteredSchema
from streamlin.decode.slices import BYTES_PER_VALUE
from streamlin.events.limits import MAX_DEPTH, MAX_FIELDS

SHALLOW_BYTES = 16 << 10
"""ptars recurses into unknown groups without limit. A record this short cannot fill its stack."""
WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")

_encode = msgspec.json.Encoder(decimal_format="number").encode


def _decimal(message: Any) -> decimal.Decimal:
    return decimal.Decimal(f"{int.from_bytes(message.value, signed=True)}e{-message.scale}")


KNOWN_TO_PTARS: dict[str, Callable[[Any], Any]] = {
    "google.protobuf.Timestamp": lambda own: own.ToJsonString(),
    **{f"google.protobuf.{kind}Value": lambda own: _scalar(own.value) for kind in WRAPPED},
}
MEANINGS = KNOWN_TO_PTARS | {
    "google.protobuf.Duration": lambda own: own.seconds + own.nanos / 1e9,
    "google.protobuf.Struct": json_format.MessageToDict,
    "google.protobuf.ListValue": json_format.MessageToDict,
    "google.protobuf.Value": json_format.MessageToDict,
    "google.type.Date": lambda own: f"{own.year:04}-{own.month:02}-{own.day:02}",
    "google.type.TimeOfDay": lambda own: datetime.time(
        own.hours % 24, own.minutes, min(own.seconds, 59), own.nanos // 1000
    ),
    "google.type.Decimal": lambda own: own.value,
    "confluent.type.Decimal": _decimal,
}
"""Messages that stand for one value."""


def protobuf_codec(schema: RegisteredSchema, indexes: tuple[int, ...]) -> Codec:
    message, (_, declared) = message_at(schema, indexes), compiled(schema)
    parse, walk = message_factory.GetMessageClass(message).FromString, _Walk()
    size = walk.size(message)
    walk.has_columns &= all(own.syntax != "editions" for own in declared.values())
    if walk.has_columns and size <= MAX_FIELDS and message.full_name not in MEANINGS:
        config = PtarsConfig(enum_repr="string", timestamp_unit="us")
        handler = HandlerPool([message.file], config).get_for_message(message)
        read = functools.partial(_by_column, handler, parse)
    else:
        read = functools.partial(_by_record, parse)
    return Codec(read, "invalid_protobuf", min(size, MAX_FIELDS), walk.size_per_byte)


def _by_column(handler: Any, parse: Callable[[bytes], Any], payloads: Iterable[bytes]) -> Events:
    payloads = list(payloads)
    if max(map(len, payloads)) > SHALLOW_BYTES:
        for payload in payloads:
            if len(payload) > SHALLOW_BYTES:
                parse(payload)
    return pa.Table.from_batches([handler.list_to_record_batch(payloads)])


def _by_record(parse: Callable[[bytes], Any], payloads: Iterable[bytes]) -> Events:
    return [_encode(_object(parse(payload))) for payload in payloads]


def _object(message: Any) -> Any:
    if meaning := MEANINGS.get(message.DESCRIPTOR.full_name):
        return meaning(message)
    event: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            inner = field.message_type.fields_by_name["value"]
            event[field.name] = {str(key): _value(inner, value[key]) for key in value}
        elif field.is_repeated:
            event[field.name] = [_value(field, item) for item in value]
        else:
            is_set = not field.has_presence or message.HasField(field.name)
            event[field.name] = _value(field, value) if is_set else None
    return event


def _value(field: FieldDescriptor, value: Any) -> Any:
    if field.message_type:
        return _object(value)
    if field.enum_type and (member := field.enum_type.values_by_number.get(value)):
        return member.name
    return _scalar(value)


def _scalar(value: Any) -> Any:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


class _Walk:
    """Goes through all that a message can hold."""

    def __init__(self) -> None:
        self.has_columns, self.size_per_byte = True, 1 / BYTES_PER_VALUE
        self._sizes: dict[str, float] = {}

    def size(self, message: Descriptor, depth: int = 0) -> float:
        """The values that it takes in a table, beside the items of its repeated fields."""
        if (name := message.full_name) in MEANINGS:
            self.has_columns &= name in KNOWN_TO_PTARS
            return 1
        if name not in self._sizes:
            self._sizes[name] = math.nan
            self._sizes[name] = 1 + sum(self._field_size(own, depth) for own in message.fields)
            self.has_columns &= bool(message.fields) and depth < MAX_DEPTH
        elif math.isnan(self._sizes[name]):  # It holds itself.
            self.has_columns = False
            self.size_per_byte = max(self.size_per_byte, len(message.fields) / 2)
            return 1
        return self._sizes[name]

    def _field_size(self, field: FieldDescriptor, depth: int) -> float:
        self.has_columns &= field.type != field.TYPE_GROUP
        size, least_bytes = 1.0, 1
        if field.message_type:
            size, least_bytes = self.size(field.message_type, depth + 1), 2
        elif field.enum_type:
            size += max(map(len, field.enum_type.values_by_name)) // BYTES_PER_VALUE
        if not field.is_repeated:
            return size
        self.size_per_byte = max(self.size_per_byte, size / least_bytes)
        return 1
