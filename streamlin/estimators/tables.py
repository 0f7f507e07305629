"""Arrays, sparse matrices and data frames as examples."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamlin.errors import UserError
from streamlin.events.batch import Batch, Cells
from streamlin.events.decode.decoder import Decoder
from streamlin.events.examples import Examples
from streamlin.features.basis import LARGEST_INPUT, Inputs
from streamlin.features.encoder import INPUT_ROWS, Encoder
from streamlin.native.arrow import join_text
from streamlin.settings.events import EventOptions

VALUES_AT_ONCE = 1 << 16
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


def inputs_of(
    encoder: Encoder, rows: Any, labels: np.ndarray, weights: np.ndarray
) -> Iterator[tuple[Examples, Inputs]]:
    """The rows as the models' inputs, a part at a time."""
    is_matrix = isinstance(rows, np.ndarray)
    step = min(VALUES_AT_ONCE // (rows.shape[1] + 1) + 1, INPUT_ROWS) if is_matrix else INPUT_ROWS
    pattern = None
    for start in range(0, len(labels), step):
        part = slice(start, start + step)
        own_weights = weights[part].copy()
        if is_matrix and pattern is None and labels[start] >= 0:
            pattern = _Pattern.of(encoder, rows[start : start + 1], step)
        if pattern and _is_tame(matrix := np.ascontiguousarray(rows[part], np.float64)):
            yield from pattern.inputs(matrix, labels[part], own_weights)
        else:
            source = encoder.tokenise(_cells(rows[part], start))
            if len(overcrossed := encoder.overcrossed(source)):
                raise UserError(f"row {start + overcrossed[0]} has too many features to multiply")
            examples = encoder.examples(source, labels[part], own_weights, labels[part] >= 0)
            yield from encoder.inputs(examples, step)


def _is_tame(matrix: np.ndarray) -> bool:
    """Whether nothing is missing or needs clipping. One pass; BLAS would start threads for it."""
    return bool(np.einsum("ij,ij", matrix, matrix) <= LARGEST_INPUT**2)


class _Pattern:
    """The rows of a matrix with no gaps all have the same entries, which one row can show."""

    def __init__(self, encoder: Encoder, order: np.ndarray, entries: np.ndarray, rows: int) -> None:
        self._encoder, self._order = encoder, order
        self._starts, self._entries = np.arange(rows + 1) * len(order), np.tile(entries, rows)
        slots = encoder.layout.first_number + entries[np.argsort(order)]
        self._slots = np.tile(slots.astype(np.uint32), rows)

    @classmethod
    def of(cls, encoder: Encoder, row: np.ndarray, rows: int) -> "_Pattern | None":
        source = encoder.tokenise(_cells(row, 0))
        _, fields, tokens = source
        is_plain = not len(encoder.rules.keys) and not len(encoder.overcrossed(source))
        if not is_plain or not 0 < tokens.starts[1] == row.size:
            return None
        examples = encoder.examples(source, np.zeros(1, np.int32), np.ones(1), np.ones(1, bool))
        return cls(encoder, fields.order.astype(np.intp), examples.entries, rows)

    def inputs(
        self, matrix: np.ndarray, labels: np.ndarray, weights: np.ndarray
    ) -> Iterator[tuple[Examples, Inputs]]:
        starts = self._starts[: len(labels) + 1]
        if self._encoder.changes_numbers or not matrix.flags.writeable:
            values = matrix.take(self._order, axis=1).ravel()
            examples = Examples(starts, self._entries, values, labels, weights)
            yield from self._encoder.inputs(examples, len(labels))
        else:
            examples = Examples(starts, self._entries, matrix.ravel(), labels, weights)
            yield examples, Inputs(starts, starts[1:], self._slots, examples.values)


def _cells(rows: Any, first_row: int) -> Cells:
    if isinstance(rows, list):
        return _accepted(DECODER.objects([{"x": row} for row in rows]), first_row)
    if isinstance(rows, pa.ChunkedArray):
        return _accepted(DECODER.table(pa.Table.from_arrays([rows], ["x"])), first_row)
    if isinstance(rows, np.ndarray):
        columns, starts = np.arange(rows.shape[1]), np.arange(len(rows) + 1) * rows.shape[1]
        fields, numbers = np.tile(columns, len(rows)), rows.ravel()
    else:
        columns, fields = np.unique(rows.indices, return_inverse=True)
        starts, numbers = rows.indptr, rows.data
    return Cells(
        starts.astype(np.int64),
        fields.astype(np.int32),
        numbers.astype(np.float64),
        np.zeros(len(fields) + 1, np.int32),
        np.empty(0, np.uint8),
        *join_text(list(map(str, columns.tolist()))),
    )


def _accepted(batch: Batch, first_row: int) -> Cells:
    for position, _, detail in batch.rejections:
        raise UserError(f"row {first_row + position}: {detail}")
    return batch.cells
