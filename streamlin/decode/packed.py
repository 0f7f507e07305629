"""Any batch as an Arrow table with a list of cells for each event, and back."""

import functools
import math

import msgspec
import numpy as np
import pyarrow as pa

from streamlin.events.batch import BadRecord, Batch
from streamlin.events.cells import Block, Cells
from streamlin.native.arrow import (
    blank_nulls,
    number_array,
    single_array,
    strings_of,
    text_of,
    values_of,
)

CELL = pa.struct(
    {"name": pa.dictionary(pa.int32(), pa.string()), "number": pa.float64(), "text": pa.string()}
)
CELLS, BLOCK = "streamlin.cells", "streamlin.block"
NAMES = b"names"
"""In the metadata of the BLOCK's field: the names of its columns, as JSON."""
SCHEMA = pa.schema(
    {
        CELLS: pa.list_(CELL),
        "streamlin.id": pa.string(),
        "streamlin.label": pa.string(),
        "streamlin.weight": pa.float64(),
        "streamlin.time": pa.float64(),
    }
)


def pack(batch: Batch) -> pa.Table:
    """The table holds only the names and values that the batch's events use."""
    cells, block = batch.cells, batch.block
    used, names = cells.used_fields(), cells.marked_names()
    fields = (np.cumsum(used, dtype=np.int32) - 1)[cells.fields[cells.items]]
    used_names = strings_of(names[field] or " " for field in np.flatnonzero(used))
    children = [
        pa.DictionaryArray.from_arrays(number_array(fields), used_names, safe=False),
        number_array(cells.numbers[cells.items]),
        cells.strings().take(number_array(cells.items)),
    ]
    lists = pa.ListArray.from_arrays(
        number_array(cells.starts.astype(np.int32)),
        pa.StructArray.from_arrays(children, fields=CELL),
    )
    numbers = [number_array(batch.weights), number_array(batch.times)]
    table = pa.Table.from_arrays([lists, batch.ids, batch.labels, *numbers], schema=SCHEMA)
    if not block.names:
        return table
    rows = pa.FixedSizeListArray.from_arrays(number_array(block.values.ravel()), len(block.names))
    metadata = {NAMES: msgspec.json.encode(block.names)}
    return table.append_column(pa.field(BLOCK, rows.type, metadata=metadata), rows)


def unpack(table: pa.Table) -> Batch:
    for field in SCHEMA:
        index = table.schema.get_field_index(field.name)
        if index < 0 or table.schema.types[index] != field.type:
            raise BadRecord("invalid_arrow", f"a packed record needs {field.name}: {field.type}")
    lists, ids, labels, weights, times = (single_array(table[name]) for name in SCHEMA.names)
    names, numbers, text = lists.flatten().flatten()
    if lists.null_count or names.null_count:
        raise BadRecord("invalid_arrow", f"{CELLS} holds a null")
    starts = values_of(lists.offsets, np.int32).astype(np.int64)
    cells = Cells(
        starts - starts[0],
        np.arange(len(names), dtype=np.int32),
        values_of(names.indices, np.int32).copy(),
        values_of(numbers, np.float64, math.nan).copy(),
        *_own_text(text),
        *_own_text(names.dictionary),
    )
    weights, times = (values_of(array, np.float64, math.nan).copy() for array in (weights, times))
    rows = np.arange(len(ids))
    return Batch(cells, _block(table), blank_nulls(ids), labels, weights, times, rows, [])


def _own_text(strings: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    offsets, text = text_of(blank_nulls(strings))
    return offsets - offsets[0], text[offsets[0] : offsets[-1]].copy()


def _block(table: pa.Table) -> Block:
    if (index := table.schema.get_field_index(BLOCK)) < 0:
        return Block.none(table.num_rows)
    names = _block_names((table.schema.field(index).metadata or {}).get(NAMES, b""))
    rows = single_array(table.column(index))
    if not names or rows.null_count or rows.type != pa.list_(pa.float64(), len(names)):
        raise BadRecord("invalid_arrow", f"{BLOCK} does not hold a number for each of its names")
    return Block(names, values_of(rows.flatten(), np.float64, math.nan).reshape(len(rows), -1))


@functools.lru_cache(16)
def _block_names(metadata: bytes) -> tuple[str, ...]:
    try:
        return msgspec.json.decode(metadata, type=tuple[str, ...])
    except ValueError:
        return ()
