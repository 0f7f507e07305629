"""Arrow columns to a block of numbers, and to cells."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamlin.decode.arrow_types import is_number, per_schema
from streamlin.events.cells import INSIDE_X, Block, Cells
from streamlin.events.limits import MAX_FIELDS, MEAN_NAME_BYTES
from streamlin.events.values import EXACT_INTEGERS
from streamlin.names import folded
from streamlin.native.arrow import blank_nulls, join_text, single_array, text_of, values_of

RESERVED_PREFIX = "streamlin."
"""Columns with this prefix describe a row's origin, and are never features."""
GAP = 16
"""Null values after each column. Columns a power of two apart would evict each other from the
cache, and a dictionary column needs a value for its nulls."""

TextColumns = Sequence[tuple[str, pa.Array]]
"""Named columns of strings, plain or with a dictionary."""


class NotColumnar(Exception):
    """The table holds values that differ in shape from row to row."""


class _TablePlan(NamedTuple):
    """Where a schema's values lie once its structs are flattened."""

    depth: int
    names: list[str]
    numbers: list[int]
    number_names: tuple[str, ...]
    long_integers: list[int]
    """Places among the `numbers`."""
    others: list[int]
    x: int
    """The struct named x among the table's own columns, or -1."""


def _leaves(fields: Sequence[pa.Field], prefix: str = "") -> Iterator[tuple[str, pa.DataType, int]]:
    for field in fields:
        name, kind = prefix + field.name, field.type
        if pa.types.is_struct(kind):
            for leaf_name, leaf_kind, depth in _leaves(list(kind), _prefix(name)):
                yield leaf_name, leaf_kind, depth + 1
        else:
            yield name, kind, 0


def _prefix(name: str) -> str:
    return chr(INSIDE_X) if name in ("x", "X") else name + "."


@per_schema
def _plan(schema: pa.Schema) -> _TablePlan:
    leaves = list(_leaves(list(schema)))
    names, kinds = [name for name, _, _ in leaves], [kind for _, kind, _ in leaves]
    numbers = [index for index, kind in enumerate(kinds) if is_number(kind)]
    x = (i for i, f in enumerate(schema) if f.name in ("x", "X") and pa.types.is_struct(f.type))
    return _TablePlan(
        depth=max((depth for _, _, depth in leaves), default=0),
        names=names,
        numbers=numbers,
        number_names=tuple(names[index] for index in numbers),
        long_integers=[
            place for place, i in enumerate(numbers) if kinds[i] in (pa.int64(), pa.uint64())
        ],
        others=[index for index, kind in enumerate(kinds) if not is_number(kind)],
        x=next(x, -1),
    )


def has_null_x(table: pa.Table) -> bool:
    """In a row where `x` is null, the fields beside it are features."""
    x = _plan(table.schema).x
    return x >= 0 and table.column(x).null_count > 0


def table_columns(table: pa.Table, label: str) -> tuple[Block, TextColumns]:
    """The table has plain types only. Its numbers cost no Python work for each column."""
    plan, rows = _plan(table.schema), table.num_rows
    for _ in range(plan.depth):
        table = table.flatten()
    blocks, texts = [], []
    if plan.numbers:
        block = Block(plan.number_names, _matrix(table.select(plan.numbers)))
        # As text, a long id keeps every digit.
        integers = block.columns(plan.long_integers).values
        sizes = np.fmax(np.fmax.reduce(integers, axis=0), -np.fmin.reduce(integers, axis=0))
        if long := np.compress(sizes >= EXACT_INTEGERS, plan.long_integers).tolist():
            for index in (plan.numbers[place] for place in long):
                texts.append((plan.names[index], single_array(table.column(index)).cast("string")))
            block = block.columns(sorted({*range(len(plan.numbers))} - {*long}))
        blocks.append(block)
    for index in plan.others:
        name, column = plan.names[index], single_array(table.column(index))
        if column.type == pa.bool_():
            blocks.append(Block((name,), _floats(column)[:, None]))
        elif column.type == pa.string() or isinstance(column, pa.DictionaryArray):
            texts.append((name, column))
        elif name[:1] != chr(INSIDE_X) and folded(name) == folded(label):
            raise NotColumnar
        else:
            blocks.append(_vectors(name, column))
    if len(blocks) < 2:
        return blocks[0] if blocks else Block.none(rows), texts
    names = tuple(name for block in blocks for name in block.names)
    return Block(names, np.concatenate([block.values.T for block in blocks]).T), texts


def _matrix(table: pa.Table) -> np.ndarray:
    batches = table.to_batches()
    (whole,) = batches if len(batches) == 1 else table.combine_chunks().to_batches()
    return np.asarray(whole.to_tensor(null_to_nan=True, row_major=False), np.float64)


def _floats(column: pa.Array) -> np.ndarray:
    """Raises if an integer is too long for a float."""
    return values_of(column.cast(pa.float64()), np.float64, math.nan)


def _vectors(name: str, column: pa.Array) -> Block:
    """A column of number lists that all have one length."""
    lengths, item = column.value_lengths().unique().to_pylist(), column.type.value_type
    is_regular = len(lengths) == 1 and 0 < (lengths[0] or 0) <= MAX_FIELDS
    if not is_regular or not pa.types.is_primitive(item) or len(name) > MEAN_NAME_BYTES // 4:
        raise NotColumnar
    values = _floats(column.flatten()).reshape(len(column), -1)
    return Block(numbered_names(_prefix(name), lengths[0]), values)


@functools.lru_cache(16)
def numbered_names(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{index}" for index in range(count))


def column_cells(texts: TextColumns, numbers: Block) -> Cells:
    """The values lie column after column, and those of a dictionary only once."""
    rows, width = len(numbers.values), len(texts) + len(numbers.names)
    strings, sizes, gap = [pa.nulls(0, pa.string())], [], pa.nulls(GAP, pa.string())
    indices = {}
    for place, (_, column) in enumerate(texts):
        if isinstance(column, pa.DictionaryArray) and len(column.dictionary) > rows:
            column = column.dictionary_decode()
        if isinstance(column, pa.DictionaryArray):
            indices[place] = values_of(column.indices, np.int32, len(column.dictionary))
            column = column.dictionary
        strings += [blank_nulls(column), gap]
        sizes.append(len(column) + GAP)
    sizes += [rows] * len(numbers.names)
    firsts = np.cumsum([0, *sizes], dtype=np.int32)
    items = np.arange(rows, dtype=np.int32)[:, None] + firsts[:-1]
    for place, own in indices.items():
        np.add(own, firsts[place], out=items[:, place])
    text_offsets, _ = text_of(joined := pa.concat_arrays(strings))
    # Kernels want writable arrays. This buffer is a new one, and needs no second copy.
    text = np.frombuffer(joined.buffers()[2] or bytearray(), np.uint8)
    first_number = firsts[len(texts)]
    values, offsets = np.empty(firsts[-1]), np.empty(firsts[-1] + 1, np.int32)
    values[:first_number], values[first_number:] = math.nan, numbers.values.T.ravel()
    offsets[:first_number], offsets[first_number:] = text_offsets[:-1], text_offsets[-1]
    return Cells(
        np.arange(rows + 1) * width,
        items.ravel(),
        np.repeat(np.arange(width, dtype=np.int32), sizes),
        values,
        offsets,
        text[: offsets[-1]],
        *join_text([*(name for name, _ in texts), *numbers.names]),
    )
