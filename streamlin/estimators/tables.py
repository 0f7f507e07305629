"""Arrays, sparse matrices and data frames as batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamlin.errors import UserError
from streamlin.events.batch import Batch
from streamlin.events.cells import Block, Cells
from streamlin.events.decode.columns import numbered_names
from streamlin.events.decode.decoder import Decoder
from streamlin.features.encoder import INPUT_ROWS
from streamlin.settings.events import EventOptions

VALUES_AT_ONCE = 1 << 18
DECODER = Decoder(EventOptions())


def as_rows(table: Any) -> Any:
    """A float matrix, a CSR matrix, an Arrow struct array or a list of events."""
    if hasattr(table, "tocsr"):
        table = table.tocsr(copy=True)
        table.sum_duplicates()
        return table
    if type(table).__module__.startswith("pandas"):
        try:
            table = pa.Table.from_pandas(table.rename(columns=str), preserve_index=False)
        except (pa.ArrowException, OverflowError):  # A column mixes types.
            return table.astype(object).where(table.notna(), None).to_dict("records")
    if hasattr(table, "__arrow_c_stream__"):
        return pa.table(table).to_struct_array()
    if not isinstance(table, np.ndarray):
        return list(table)
    if table.ndim != 2:
        raise UserError(f"X needs a row for each event, but its shape is {table.shape}")
    return table if table.dtype.kind in "biuf" else table.tolist()


def count_rows(rows: Any) -> int:
    return rows.shape[0] if hasattr(rows, "shape") else len(rows)


def batches_of(rows: Any) -> Iterator[Batch]:
    """The rows a part at a time. All their fields are features."""
    step = VALUES_AT_ONCE // (rows.shape[1] + 1) + 1 if isinstance(rows, np.ndarray) else INPUT_ROWS
    for start in range(0, count_rows(rows), step):
        yield _batch(rows[start : start + step]).shifted(start)


def _batch(rows: Any) -> Batch:
    if isinstance(rows, list):
        return DECODER.objects([{"x": row} for row in rows])
    if isinstance(rows, pa.ChunkedArray):
        return DECODER.table(pa.Table.from_arrays([rows], ["x"]))
    count = rows.shape[0]
    if isinstance(rows, np.ndarray):
        cells = Cells.of_block(Block.none(count))
        block = Block(numbered_names("", rows.shape[1]), np.asarray(rows, np.float64))
    else:
        columns, fields = np.unique(rows.indices, return_inverse=True)
        cells = Cells.of_numbers(rows.indptr, fields, rows.data, list(map(str, columns.tolist())))
        block = Block.none(count)
    no_text, no_numbers = pa.nulls(count, pa.string()), np.full(count, np.nan)
    return Batch(cells, block, no_text, no_text, no_numbers, no_numbers, np.arange(count), [])
