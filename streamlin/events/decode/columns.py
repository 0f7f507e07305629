"""Arrow columns to cells."""

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlin.events.batch import INSIDE_X, Cells
from streamlin.events.limits import MAX_FIELDS
from streamlin.events.values import EXACT_INTEGERS
from streamlin.native.arrow import (
    blank_nulls,
    is_valid,
    join_text,
    single_array,
    text_of,
    values_of,
)
from streamlin.native.compile import kernel
from streamlin.native.text import append_text

FLOAT, STRING = pa.float64(), pa.string()
RESERVED_PREFIX = "streamlin."
"""Columns with this prefix describe a row's origin, and are never features."""
GAP = 16
"""Items between columns. Columns a power of two apart would evict each other from the cache."""

Leaf: TypeAlias = np.ndarray | pa.StringArray
"""A column of numbers, where NaN is absent, or of text."""


class NotColumnar(Exception):
    """The table holds values that differ in shape from row to row, or that only Python reads."""


def table_cells(table: pa.Table, label: str) -> Cells:
    columns = [
        leaf
        for name, column in zip(table.column_names, table.columns, strict=True)
        for leaf in _leaves(name, single_array(column), label, top=True)
    ]
    rows, width = table.num_rows, len(columns)
    is_text = np.array([isinstance(column, pa.Array) for _, column in columns], bool)
    strings = [column for _, column in columns if isinstance(column, pa.Array)]
    gap = pa.nulls(GAP, STRING)
    offsets, text = text_of(pa.concat_arrays([gap, *(part for c in strings for part in (c, gap))]))
    numbers = np.empty((width - len(strings), rows + GAP))
    for index, column in enumerate(c for _, c in columns if isinstance(c, np.ndarray)):
        numbers[index, :rows] = column
    cells = Cells.empty(rows, rows * width, len(text), 0, 0)
    name_offsets, name_text = join_text([name for name, _ in columns])
    cells = cells._replace(name_offsets=name_offsets, name_text=name_text)
    _transpose(is_text, numbers, offsets, text, cells)
    return cells


def _leaves(
    name: str, column: pa.Array, label: str, top: bool = False
) -> Iterator[tuple[str, Leaf]]:
    kind = column.type
    prefix = chr(INSIDE_X) if top and name in ("x", "X") else name + "."
    if isinstance(kind, pa.DictionaryType):
        yield from _leaves(name, column.dictionary_decode(), label, top)
    elif not kind.num_fields:
        yield name, _scalars(column)
    elif isinstance(kind, pa.StructType):
        for field, child in zip(kind, column.flatten(), strict=True):
            yield from _leaves(prefix + field.name, child, label)
    elif name.lower() == label.lower():
        raise NotColumnar
    else:
        yield from ((f"{prefix}{index}", items) for index, items in enumerate(_vectors(column).T))


def _vectors(column: pa.Array) -> np.ndarray:
    """A column of number lists that all have one length, as a matrix."""
    kind = column.type
    if not isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        raise NotColumnar
    lengths = pc.unique(pc.list_value_length(column)).to_pylist()
    if len(lengths) != 1 or not 0 < (lengths[0] or 0) <= MAX_FIELDS or kind.value_type.num_fields:
        raise NotColumnar
    if isinstance(items := _scalars(column.flatten()), pa.Array):
        raise NotColumnar
    return items.reshape(len(column), -1)


def _scalars(column: pa.Array) -> Leaf:
    kind = column.type
    if kind == FLOAT:
        return values_of(column, np.float64, math.nan)
    try:
        if pa.types.is_integer(kind) and kind.bit_width == 64:
            integers = values_of(column, np.int64)
            lowest = -EXACT_INTEGERS if pa.types.is_signed_integer(kind) else 0
            if integers.min(initial=0) < lowest or integers.max(initial=0) > EXACT_INTEGERS:
                return column.cast(STRING)
            return np.where(is_valid(column), integers, math.nan) if column.null_count else integers
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
            return _scalars(column.cast(FLOAT))
        if pa.types.is_duration(kind):
            return _scalars(column.view(pa.int64()))
        column = column if kind == STRING else column.cast(STRING)
    except pa.ArrowException:
        raise NotColumnar from None
    return _long_decimals(blank_nulls(column))


def _long_decimals(column: pa.StringArray) -> Leaf:
    """Arrow reads floats written at full precision several times faster than `number_of`."""
    first = column[0].as_py() if len(column) else None
    if first and 15 < len(first) < 26 and "." in first[:8] and first[-3:].isdigit():
        try:
            numbers = _scalars(column.cast(FLOAT))
        except pa.ArrowInvalid:
            return column
        if (
            not (np.abs(numbers) >= EXACT_INTEGERS).any()
            and np.isnan(numbers).sum() == column.null_count
        ):
            return numbers
    return column


@kernel
def _transpose(
    is_text: np.ndarray, numbers: np.ndarray, offsets: np.ndarray, text: np.ndarray, cells: Cells
) -> None:
    """Interleave the number columns and the text columns, which lie one after another."""
    rows, cell, end, one = len(cells.starts) - 1, np.uint64(0), 0, np.uint64(1)
    for row in range(rows):
        number_column, item = np.uint64(0), np.uint64(GAP + row)
        for field in range(len(is_text)):
            cells.fields[cell] = field
            if is_text[field]:
                cells.numbers[cell] = math.nan
                end = append_text(text, offsets[item], offsets[item + one], cells.text, end)
                item += np.uint64(rows + GAP)
            else:
                cells.numbers[cell] = numbers[number_column, row]
                number_column += one
            cell += one
            cells.offsets[cell] = end
        cells.starts[row + 1] = cell
