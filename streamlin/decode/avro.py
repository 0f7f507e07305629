"""Avro records as events.

pyruhvro decodes a whole batch to columns, but knows neither bytes nor most logical types. So it is
given only the types that are on the wire, and the columns get their meaning afterwards. The few
schemas that have no such columns are read by fastavro, a record at a time.
"""

import contextlib
import functools
import io
import json
import math
import uuid
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import fastavro
import msgspec
import numpy as np
import pyarrow as pa
import pyruhvro

from streamlin.decode.arrow_types import Convert, each, plain_table, within
from streamlin.decode.registered import Codec, Events, RegisteredSchema, unusable
from streamlin.decode.slices import BYTES_PER_VALUE
from streamlin.events.limits import MAX_FIELDS
from streamlin.native.arrow import number_array, values_of

LEAST_BYTES = {"null": 0, "float": 4, "double": 8}
UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
ARROW_TYPES: dict[tuple[str, str | None], pa.DataType] = {
    ("bytes", None): pa.binary(),
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    **{("long", f"timestamp-{name}"): pa.timestamp(u, "UTC") for name, u in UNITS.items()},
    **{("long", f"local-timestamp-{name}"): pa.timestamp(u) for name, u in UNITS.items()},
}
END, END_BYTES = 0x5EA1ED, b"\xda\x87\xf5\x05"
"""A number that is read after each event. Only an event that takes all of its bytes leaves it."""
MISMATCH = "its length does not match its schema"
OURS = "streamlin"
"""The logical type under which fastavro hands a value to `_logical_value`."""

_encode = msgspec.json.Encoder(enc_hook=str).encode


def avro_codec(schema: RegisteredSchema, is_array: bool = False) -> Codec:
    """With `is_array`, each payload holds an Avro array of events."""
    named: dict[str, Any] = {}
    for _, text in schema.references:
        fastavro.parse_schema(_loaded(text), named)
    event = _loaded(schema.text)
    event = {"type": "array", "items": event} if is_array else event
    fields = [{"name": "event", "type": event}, {"name": "end", "type": "long"}]
    whole = {"type": "record", "name": "streamlin_envelope", "fields": fields}
    parsed = fastavro.parse_schema(whole, named)
    walk = _Walk(named)
    node = walk.node(parsed)
    read: Callable[[Iterable[bytes]], Events] = functools.partial(_by_record, parsed, is_array)
    if walk.has_columns and node.size <= MAX_FIELDS and _is_understood(json.dumps(node.wire)):
        read = functools.partial(_by_column, json.dumps(node.wire), node.convert, is_array)
    return Codec(read, "invalid_avro", node.size, walk.size_per_byte)


def _loaded(text: str) -> Any:
    """A record holds every field, so defaults play no part. Registries allow invalid ones."""

    def adjusted(schema: dict[str, Any]) -> dict[str, Any]:
        schema.pop("default", None)
        if "logicalType" in schema:  # fastavro's own rules would differ from those of a column.
            schema[OURS], schema["logicalType"] = schema["logicalType"], OURS
        return schema

    return json.loads(text, object_hook=adjusted)


def _is_understood(wire: str) -> bool:
    try:
        pyruhvro.avro_to_arrow_schema(wire)
    except (ValueError, pa.ArrowException):
        return False
    return True


def _by_column(
    wire: str, convert: Convert | None, is_array: bool, payloads: Iterable[bytes]
) -> Events:
    whole = pyruhvro.deserialize_array(
        [own + END_BYTES for own in payloads], wire
    ).to_struct_array()
    if (values_of(whole.field(1), np.int64) != END).any():
        raise ValueError(MISMATCH)
    events = (convert(whole) if convert else whole).field(0)
    events = events.flatten() if is_array else events
    events.validate(full=True)  # pyruhvro does not check that a string is UTF-8.
    if pa.types.is_struct(events.type) and not events.null_count:
        return pa.Table.from_struct_array(events)
    column = plain_table(pa.table([events], ["event"])).column(0)
    return list(map(_encode, column.to_pylist(maps_as_pydicts="lossy")))


def _by_record(schema: Any, is_array: bool, payloads: Iterable[bytes]) -> Events:
    read: Any = fastavro.schemaless_reader
    wholes = [read(io.BytesIO(own + END_BYTES), schema) for own in payloads]
    if any(whole["end"] != END for whole in wholes):
        raise ValueError(MISMATCH)
    events = [whole["event"] for whole in wholes]
    events = [event for array in events for event in array] if is_array else events
    return [_encode(_with_text(event)) for event in events]


def _with_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_text, value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


class _Node(NamedTuple):
    """A type in a schema."""

    wire: Any
    """The same without logical types, and with strings for bytes."""
    convert: Convert | None = None
    """From a column of the wire's type to one of its own."""
    size: float = 1
    """The values that it takes in a table, beside the items of its arrays and maps."""
    least_bytes: int = 1


class _Walk:
    """Goes through a schema that fastavro has parsed, in which every name is a full one."""

    def __init__(self, named: dict[str, Any]) -> None:
        self.has_columns, self.size_per_byte = True, 1 / BYTES_PER_VALUE
        self._named = named
        self._met: dict[str, _Node | None] = {}

    def node(self, schema: Any) -> _Node:
        if isinstance(schema, list):
            return self._union(list(map(self.node, schema)))
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        kind = schema["type"]
        if kind in ("record", "error", "enum"):
            return self._once(schema)
        if kind in ("array", "map"):
            return self._container(kind, schema)
        if kind == "fixed":
            self.has_columns = False
            return _Node(None, least_bytes=schema["size"])
        wire = "string" if kind == "bytes" else kind
        return _Node(wire, _converter(schema), least_bytes=LEAST_BYTES.get(kind, 1))

    def _once(self, schema: dict[str, Any]) -> _Node:
        """A named type is spelled out the first time, and then only named."""
        if (name := schema["name"]) in self._met:
            self.has_columns &= self._met[name] is not None  # Otherwise it holds itself.
            return (self._met[name] or _Node(None))._replace(wire=self._wire_name(name))
        self._met[name] = None
        wire = {"type": schema["type"], "name": self._wire_name(name)}
        if schema["type"] == "enum":
            size = 1 + max(map(len, schema["symbols"]), default=0) // BYTES_PER_VALUE
            node = _Node(wire | {"symbols": schema["symbols"]}, size=size)
        else:
            nodes = {field["name"]: self.node(field["type"]) for field in schema["fields"]}
            self.has_columns &= bool(nodes) and all(own.wire != "null" for own in nodes.values())
            node = _Node(
                wire | {"fields": [{"name": key, "type": own.wire} for key, own in nodes.items()]},
                _within([own.convert for own in nodes.values()]),
                1 + sum(own.size for own in nodes.values()),
                sum(own.least_bytes for own in nodes.values()),
            )
        self._met[name] = node
        return node

    def _wire_name(self, name: str) -> str:
        """Without a namespace, so that it means the same wherever it stands."""
        return f"type{list(self._met).index(name)}"

    def _container(self, kind: str, schema: dict[str, Any]) -> _Node:
        key, is_map = "items" if kind == "array" else "values", kind == "map"
        item = self.node(schema[key])
        if not (least_bytes := item.least_bytes + is_map):
            raise unusable("an array's items take no bytes, so it could have any number of them")
        self.size_per_byte = max(self.size_per_byte, (item.size + is_map) / least_bytes)
        converters = [None, item.convert] if is_map else [item.convert]
        return _Node({"type": kind, key: item.wire}, _within(converters))

    def _union(self, nodes: list[_Node]) -> _Node:
        wire, convert = [node.wire for node in nodes], _within([node.convert for node in nodes])
        if len(nodes) == 2 and "null" in wire:  # This is a column with nulls, not a union.
            convert = nodes[0].convert or nodes[1].convert
        return _Node(wire, convert, sum(node.size for node in nodes if node.wire != "null"))


def _within(converters: list[Convert | None]) -> Convert | None:
    return within(converters) if any(converters) else None


def _converter(schema: dict[str, Any]) -> Convert | None:
    kind, logical = schema["type"], str(schema.get(OURS))
    if _is_decimal(schema):
        target = pa.float64() if logical == "decimal" and schema.get("scale") else pa.string()
        spell = functools.partial(_decimal_text, schema)
        return lambda array: each(array.view(pa.binary()), spell).cast(target)
    target = ARROW_TYPES.get((kind, logical), ARROW_TYPES.get((kind, None)))
    return None if target is None else lambda array: array.view(target)


def _logical_value(value: Any, schema: Any, _: Any) -> Any:
    """What `_converter` makes of a column, for one value."""
    kind, logical = schema["type"], str(schema.get(OURS))
    if _is_decimal(schema):
        return _decimal_text(schema, value)
    if (kind, logical, schema.get("size")) == ("fixed", "uuid", 16):
        return uuid.UUID(bytes=value)
    if (target := ARROW_TYPES.get((kind, logical))) is None:
        return value
    with contextlib.suppress(KeyError, OverflowError, ValueError):  # Arrow is slower, and goes on.
        return fastavro.read.LOGICAL_READERS[f"{kind}-{logical}"](value, schema, None)
    column = number_array(np.array([value], f"i{target.byte_width}")).view(target)
    column.validate(full=True)
    return plain_table(pa.table([column], ["value"]))[0][0].as_py()


for _kind in ("int", "long", "bytes", "fixed"):
    fastavro.read.LOGICAL_READERS[f"{_kind}-{OURS}"] = _logical_value


def _is_decimal(schema: dict[str, Any]) -> bool:
    """Avro's specification says to ignore a logical type that is not valid."""
    kind, precision, scale = schema["type"], schema.get("precision"), schema.get("scale", 0)
    if schema.get(OURS) != "decimal" or not type(precision) is type(scale) is int:
        return (kind, schema.get(OURS)) == ("bytes", "big-decimal")
    most = (8 * schema["size"] - 1) * math.log10(2) if kind == "fixed" else math.inf
    return kind in ("bytes", "fixed") and scale >= 0 and max(scale, 1) <= precision <= most


def _decimal_text(schema: dict[str, Any], data: bytes) -> str:
    """Whole numbers may be ids, and keep every digit."""
    scale = schema.get("scale", 0)
    if schema[OURS] == "big-decimal":  # Its bytes hold the digits and the scale, again as Avro.
        read: Any = functools.partial(fastavro.schemaless_reader, io.BytesIO(data))
        data, scale = read("bytes"), read("int")
    digits = int.from_bytes(data, signed=True)
    return repr(float(f"{digits}e{-scale}")) if scale else str(digits)
