"""Every Arrow type as one of a few, with the value that the same data has in JSON.

The plain types are bool, integers, float32, float64, string, dictionary<int32, string>, and
structs, lists and fixed-size lists of those. Maps and unions stay, with plain types inside.
"""

import uuid
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from streamlin.events.batch import BadRecord
from streamlin.native.arrow import number_array, strings_of, values_of

Convert = Callable[[Any], pa.Array]
Plan = TypeVar("Plan")

STRING = pa.string()
CATEGORY = pa.dictionary(pa.int32(), STRING)
DECIMAL_DIGITS = 76
TEXT = (STRING, pa.large_string(), pa.string_view())
BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
LISTS = (pa.ListType, pa.LargeListType, pa.ListViewType, pa.LargeListViewType)
END = 2**31 - 1
SCHEMAS_KEPT = 16
SPELLS_A_NUMBER = r"^\s*[-+]?\d*\.?\d+\.?([eE][-+]?\d+)?\s*$"


def per_schema(make: Callable[[pa.Schema], Plan]) -> Callable[[pa.Schema], Plan]:
    """Like `lru_cache`, which would hash the schema: that is Python work for each column."""
    recent: deque[tuple[pa.Schema, Plan]] = deque(maxlen=SCHEMAS_KEPT)

    def cached(schema: pa.Schema) -> Plan:
        # A copy, since another thread may add to it.
        for known, plan in recent.copy():
            if known.equals(schema):
                return plan
        plan = make(schema)
        recent.appendleft((schema, plan))
        return plan

    return cached


def plain_table(table: pa.Table) -> pa.Table:
    """The table has a row at least. Raises BadRecord if a value cannot be read."""
    if not (conversions := _conversions(table.schema)):
        return table
    names, columns = table.column_names, table.columns
    for index, convert in conversions:
        try:
            columns[index] = pa.chunked_array([convert(c) for c in columns[index].chunks if len(c)])
        except pa.ArrowException as error:
            raise BadRecord("invalid_arrow", f"{names[index]} cannot be read: {error}") from None
    return pa.Table.from_arrays(columns, names)


@per_schema
def _conversions(schema: pa.Schema) -> list[tuple[int, Convert]]:
    return [(at, convert) for at, kind in enumerate(schema.types) if (convert := _converter(kind))]


@per_schema
def is_columnar(schema: pa.Schema) -> bool:
    """For a plain table: whether it is free of what only Python objects can spell."""
    return all(map(_is_columnar, schema.types))


def _is_columnar(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.MapType | pa.UnionType) or types.is_interval(kind):
        return False
    return all(_is_columnar(kind.field(index).type) for index in range(kind.num_fields))


def _converter(kind: pa.DataType) -> Convert | None:
    """None for a type that is plain already."""
    if isinstance(kind, pa.UuidType):
        return lambda array: each(array.storage, lambda value: str(uuid.UUID(bytes=value)))
    if isinstance(kind, pa.BaseExtensionType):
        storage = _converter(kind.storage_type) or _unchanged
        return lambda array: storage(array.storage)
    if isinstance(kind, pa.DictionaryType):
        return None if kind == CATEGORY else _dictionary_converter(kind.value_type)
    if isinstance(kind, pa.RunEndEncodedType):
        values = _converter(kind.value_type) or _unchanged
        return lambda array: values(array.values).take(number_array(run_indices(array)))
    if not kind.num_fields:
        return _scalar_converter(kind)
    fields = [kind.key_field, kind.item_field] if isinstance(kind, pa.MapType) else _fields(kind)
    children = [_converter(field.type) for field in fields]
    return within(children) if any(children) or isinstance(kind, LISTS[1:]) else None


def _fields(kind: pa.DataType) -> list[pa.Field]:
    return [kind.field(index) for index in range(kind.num_fields)]


def _scalar_converter(kind: pa.DataType) -> Convert | None:
    if types.is_null(kind) or types.is_struct(kind):
        return lambda array: pa.nulls(len(array), pa.float64())
    if types.is_float16(kind):
        return lambda array: array.cast(pa.float32())
    if types.is_duration(kind):
        return lambda array: array.view(pa.int64())
    if types.is_decimal(kind):
        if abs(kind.scale) > DECIMAL_DIGITS:
            raise BadRecord("invalid_arrow", f"no decimal has a scale of {kind.scale:,}")
        # Only by way of text is the nearest float found. Whole numbers may be ids, and stay text.
        target = pa.float64() if kind.scale else STRING
        return lambda array: array.cast(STRING).cast(target)
    if types.is_time(kind):
        return _time_text
    if types.is_timestamp(kind) and kind.tz == "UTC":
        return _utc_text
    if kind in BINARY or types.is_fixed_size_binary(kind):
        return _binary_text
    if kind in TEXT[1:] or types.is_date(kind) or types.is_timestamp(kind):
        return lambda array: array.cast(STRING)
    return None


def _time_text(array: pa.Array) -> pa.Array:
    """As Python spells a time, whatever the column's unit."""
    text = array.cast(pa.time64("us"), safe=False).cast(STRING)
    return pc.replace_substring(text, ".000000", "")


def _utc_text(array: pa.Array) -> pa.Array:
    """Arrow writes a time many times faster if it has no zone."""
    text = array.view(pa.timestamp(array.type.unit)).cast(STRING)
    return pc.binary_replace_slice(text, END, END, "Z")


def _binary_text(array: pa.Array) -> pa.Array:
    try:
        return array.cast(STRING)
    except pa.ArrowInvalid:
        return each(array, lambda value: value.decode(errors="backslashreplace"))


def _dictionary_converter(value_type: pa.DataType) -> Convert:
    plain = _converter(value_type) or _unchanged

    def convert(array: pa.DictionaryArray) -> pa.Array:
        if (values := plain(array.dictionary)).type != STRING:
            return values.take(array.indices)
        return pa.DictionaryArray.from_arrays(array.indices.cast(pa.int32()), values, safe=False)

    return convert


def _unchanged(array: pa.Array) -> pa.Array:
    return array


def is_number(kind: pa.DataType) -> bool:
    return types.is_integer(kind) or types.is_floating(kind)


def has_numbers(categories: pa.ChunkedArray) -> bool:
    """Whether a column that is declared as categories has any that would be read as a number."""
    values = (getattr(chunk, "dictionary", chunk) for chunk in categories.chunks)
    texts = (own.cast(STRING) for own in values if own.type in TEXT or is_number(own.type))
    return any(pc.match_substring_regex(own, SPELLS_A_NUMBER).true_count for own in texts)


def each(array: pa.Array, spell: Callable[[Any], str]) -> pa.StringArray:
    """For what Arrow cannot convert by itself."""
    return strings_of("" if value is None else spell(value) for value in array.to_pylist())


def run_indices(array: pa.RunEndEncodedArray) -> np.ndarray:
    """For each row, the run that it lies in."""
    ends = values_of(array.run_ends.cast(pa.int64()), np.int64)
    return np.searchsorted(ends, np.arange(len(array)) + array.offset, "right")


def within(converters: Sequence[Convert | None]) -> Convert:
    """Converts the children of a struct or union, a list's items, or a map's keys and values."""

    def inside(children: Sequence[pa.Array]) -> list[pa.Array]:
        return [(own or _unchanged)(c) for own, c in zip(converters, children, strict=True)]

    def convert(array: Any) -> pa.Array:
        kind, mask = array.type, array.is_null() if array.null_count else None
        if isinstance(kind, pa.StructType):
            return pa.StructArray.from_arrays(inside(array.flatten()), kind.names, mask=mask)
        if isinstance(kind, pa.UnionType):
            return _union(array, inside)
        if isinstance(kind, pa.FixedSizeListType) and (size := kind.list_size):
            [items] = inside([array.values.slice(array.offset * size, len(array) * size)])
            return pa.FixedSizeListArray.from_arrays(items, size, mask=mask)
        if isinstance(kind, pa.MapType):
            array = pa.ListArray.from_buffers(
                pa.list_(kind.field(0)),
                len(array),
                array.buffers()[:2],
                offset=array.offset,
                children=[array.values],
            )
        lengths = values_of(pc.list_value_length(array).cast(pa.int32()), np.int32)
        offsets = number_array(np.append(0, np.cumsum(lengths)).astype(np.int32))
        if isinstance(kind, pa.MapType):
            return pa.MapArray.from_arrays(offsets, *inside(array.flatten().flatten()), mask=mask)
        return pa.ListArray.from_arrays(offsets, *inside([array.flatten()]), mask=mask)

    return convert


def _union(array: pa.UnionArray, inside: Callable[[list[pa.Array]], list[pa.Array]]) -> pa.Array:
    array = pa.concat_arrays([array])  # Without an offset, its children line up with its buffers.
    kind = array.type
    children = inside([array.field(index) for index in range(kind.num_fields)])
    fields = [field.with_type(child.type) for field, child in zip(kind, children, strict=True)]
    buffers = array.buffers()[: kind.num_buffers]
    kind = pa.union(fields, kind.mode, kind.type_codes)
    return pa.Array.from_buffers(kind, len(array), buffers, children=children)
