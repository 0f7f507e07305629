"""Any batch as an Arrow table with a list of cells for each event, and back."""

import math

import numpy as np
import pyarrow as pa

from streamlin.events.batch import BadRecord, Batch, Cells
from streamlin.native.arrow import (
    blank_nulls,
    number_array,
    single_array,
    string_array,
    strings_of,
    text_of,
    values_of,
)

CELL = pa.struct(
    {"name": pa.dictionary(pa.int32(), pa.string()), "number": pa.float64(), "text": pa.string()}
)
CELLS = "streamlin.cells"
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
    cells = batch.cells.select(np.ones(len(batch), bool))
    names = strings_of([name or " " for name in cells.names()])
    children = [
        pa.DictionaryArray.from_arrays(number_array(cells.fields), names, safe=False),
        number_array(cells.numbers),
        string_array(cells.offsets, cells.text),
    ]
    lists = pa.ListArray.from_arrays(
        number_array(cells.starts.astype(np.int32)),
        pa.StructArray.from_arrays(children, fields=CELL),
    )
    numbers = [number_array(batch.weights), number_array(batch.times)]
    return pa.Table.from_arrays([lists, batch.ids, batch.labels, *numbers], schema=SCHEMA)


def unpack(table: pa.Table) -> Batch:
    for field in SCHEMA:
        index = table.schema.get_field_index(field.name)
        if index < 0 or table.schema.types[index] != field.type:
            raise BadRecord("invalid_arrow", f"a packed record needs {field.name}: {field.type}")
    lists, ids, labels, weights, times = (single_array(table[name]) for name in SCHEMA.names)
    if lists.null_count:
        raise BadRecord("invalid_arrow", f"{CELLS} holds a null")
    names, numbers, text = lists.flatten().flatten()
    starts = values_of(lists.offsets, np.int32).astype(np.int64)
    cells = Cells(
        starts - starts[0],
        values_of(names.indices, np.int32, -1).copy(),
        values_of(numbers, np.float64, math.nan).copy(),
        *(array.copy() for array in text_of(blank_nulls(text))),
        *(array.copy() for array in text_of(blank_nulls(names.dictionary))),
    )
    weights, times = (values_of(array, np.float64, math.nan).copy() for array in (weights, times))
    return Batch(cells, blank_nulls(ids), labels, weights, times, np.arange(len(ids)), [])
