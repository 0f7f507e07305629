"""Arrays, sparse matrices, data frames and lists of events as batches."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from streamlin.decode.arrow_types import has_numbers
from streamlin.decode.columns import numbered_names
from streamlin.decode.decoder import Decoder
from streamlin.errors import UserError
from streamlin.events.batch import Batch
from streamlin.events.cells import Block, Cells
from streamlin.events.values import EXACT_INTEGERS
from streamlin.native.arrow import number_array, strings_of, text_of, values_of
from streamlin.settings.events import EventOptions

VALUES_AT_ONCE, ROWS_AT_ONCE, MATRIX_ROWS_AT_ONCE = 1 << 20, 1 << 13, 1 << 16
DECODER = Decoder(EventOptions())


@dataclass(frozen=True)
class Table:
    """Rows whose fields are all features."""

    rows: Any
    """A matrix of numbers, an Arrow array of structs, or a list of events."""
    names: tuple[str, ...] = ()
    """Of the columns of a matrix or an Arrow array."""
    sparse: Any = None
    """More columns, as a CSR matrix."""
    sparse_names: pa.StringArray | None = None
    """None if they go by their numbers."""
    coded: tuple[str, ...] = ()
    """The categorical columns whose categories could pass for numbers."""

    @classmethod
    def of(cls, given: Any, names: Sequence[str] | None = None) -> "Table":
        """`names` replace those that the columns have."""
        if len(shape := getattr(given, "shape", (0, 0))) != 2:
            raise UserError(f"X needs a row for each event, but its shape is {shape}")
        if isinstance(given, Mapping | str):
            raise UserError(f"X needs a row for each event, but is one {type(given).__name__}")
        if hasattr(given, "tocsr"):
            if not (matrix := given.tocsr()).has_canonical_format:
                (matrix := matrix.copy()).sum_duplicates()
            sparse_names = None if names is None else strings_of(names)
            return cls(np.empty((matrix.shape[0], 0)), (), matrix, sparse_names)
        if hasattr(given, "iloc"):
            return _of_pandas(given, tuple(map(str, given.columns) if names is None else names))
        if hasattr(given, "__arrow_c_stream__"):
            table = pa.table(given)
            return _of_arrow(table if names is None else table.rename_columns(list(names)))
        if not isinstance(given, np.ndarray):
            return cls(list(given))
        if given.dtype.kind in "biuf":
            matrix = np.ma.filled(given.astype(float), np.nan) if hasattr(given, "mask") else given
            return cls(matrix, tuple(names or numbered_names("", given.shape[1])))
        rows = given.tolist()
        return cls(rows if names is None else [dict(zip(names, row, strict=True)) for row in rows])

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_matrix(self) -> bool:
        return isinstance(self.rows, np.ndarray) and self.sparse is None

    @property
    def is_sparse_matrix(self) -> bool:
        return self.sparse is not None and self.sparse_names is None

    def take(self, indices: np.ndarray) -> "Table":
        if isinstance(self.rows, list):
            rows = [self.rows[index] for index in indices.tolist()]
        else:
            is_matrix = isinstance(self.rows, np.ndarray)
            rows = self.rows[indices] if is_matrix else self.rows.take(number_array(indices))
        return replace(
            self, rows=rows, sparse=None if self.sparse is None else self.sparse[indices]
        )

    def parts(self, rows: range) -> list[slice]:
        """The places of the rows to read at a time."""
        in_sparse = 0 if self.sparse is None else self.sparse.nnz // (len(self) + 1)
        most = MATRIX_ROWS_AT_ONCE if self.is_matrix else ROWS_AT_ONCE
        step = min(VALUES_AT_ONCE // (len(self.names) + in_sparse + 1) + 1, most)
        return [slice(start, min(start + step, rows.stop)) for start in rows[::step]]

    def batch(self, place: slice, timed: tuple[str, Decoder] | None = None) -> Batch:
        """`timed` is a field that holds the rows' times, and a decoder that knows it."""
        rows = self.rows[place]
        batch = _timed_batch(rows, self.names, *timed) if timed else _batch(rows, self.names)
        if self.sparse is not None:
            batch.cells = batch.cells.beside(self._sparse_cells(place))
        return batch

    def _sparse_cells(self, place: slice) -> Cells:
        starts = self.sparse.indptr[place.start : place.stop + 1]
        own = slice(starts[0], starts[-1])
        encoded = number_array(self.sparse.indices[own]).dictionary_encode()
        fields, used = values_of(encoded.indices, np.int32), encoded.dictionary
        names = (
            used.cast(pa.string()) if self.sparse_names is None else self.sparse_names.take(used)
        )
        offsets, text = text_of(names)
        cells = Cells.of_numbers(starts - starts[0], fields, self.sparse.data[own], ())
        return cells._replace(name_offsets=offsets.copy(), name_text=text[: offsets[-1]].copy())


def _batch(rows: Any, names: tuple[str, ...]) -> Batch:
    if isinstance(rows, list):
        return DECODER.objects([{"x": row} for row in rows])
    if isinstance(rows, pa.ChunkedArray):
        return DECODER.table(pa.Table.from_arrays([rows], ["x"]))
    return replace(_empty_batch(len(rows)), block=Block(names, np.asarray(rows, np.float64)))


def _timed_batch(rows: Any, names: tuple[str, ...], time: str, decoder: Decoder) -> Batch:
    """A role never lies inside `x`, so the time moves out of it."""
    if isinstance(rows, list):
        events = [{"x": dict(row) if isinstance(row, Mapping) else {}} for row in rows]
        if not all(time in event["x"] for event in events):
            raise UserError(f"time: each event must be a dict with the field {time!r}")
        return decoder.objects([event | {time: event["x"].pop(time)} for event in events])
    if time not in names:
        raise UserError(f"time: X has no column {time!r}")
    is_arrow = isinstance(rows, pa.ChunkedArray)
    table = pa.Table.from_struct_array(rows) if is_arrow else pa.table([*rows.T], names)
    others = table.drop_columns(time).to_struct_array()
    return decoder.table(pa.table([others, table[time]], ["x", time]))


@functools.lru_cache(4)
def _empty_batch(count: int) -> Batch:
    cells, block = Cells.of_block(Block.none(count)), Block.none(count)
    no_text, no_numbers = pa.nulls(count, pa.string()), np.full(count, np.nan)
    return Batch(cells, block, no_text, no_text, no_numbers, no_numbers, np.arange(count), [])


def _of_arrow(table: pa.Table) -> Table:
    if not table.num_columns:
        return Table(np.empty((table.num_rows, 0)))
    declared = (at for at, kind in enumerate(table.schema.types) if pa.types.is_dictionary(kind))
    coded = (table.column_names[at] for at in declared if has_numbers(table[at]))
    return Table(table.to_struct_array(), tuple(table.column_names), coded=tuple(coded))


def _of_pandas(frame: Any, names: tuple[str, ...]) -> Table:
    kinds = frame.dtypes.tolist()
    if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in set(kinds)):
        # Arrow takes far longer over each column, but keeps every digit of a long id.
        matrix, whole = frame.to_numpy(np.float64), [kind.kind in "iu" for kind in kinds]
        if np.abs(matrix[:, np.flatnonzero(whole)]).max(initial=0) < EXACT_INTEGERS:
            return Table(matrix, names)
    is_sparse, every_name = np.array(list(map(_leaves_out_zeros, kinds))), np.array(names, object)
    columns = [column.array for _, column in frame.items()]
    if is_sparse.any():
        return replace(
            _of_pandas(frame.loc[:, ~is_sparse], tuple(every_name[~is_sparse])),
            sparse=_sparse_matrix(list(itertools.compress(columns, is_sparse))),
            sparse_names=strings_of(every_name[is_sparse]),
        )
    columns = [own.to_dense() if hasattr(own, "to_dense") else own for own in columns]
    try:
        return _of_arrow(pa.table([pa.array(own, from_pandas=True) for own in columns], names))
    except (pa.ArrowException, OverflowError):  # A column mixes types.
        rows = frame.astype(object).where(frame.notna(), None).to_numpy()
        coded = tuple(every_name[[kind == "category" for kind in kinds]])
        return replace(Table.of(rows, names), coded=coded)


def _leaves_out_zeros(kind: Any) -> bool:
    """Whether a pandas column is sparse as a matrix is: numbers, without the zeros or the gaps."""
    if not hasattr(kind, "fill_value") or kind.kind not in "biuf":
        return False
    return str(kind.fill_value) in ("0", "0.0", "False", "nan", "<NA>")


def _sparse_matrix(columns: list[Any]) -> Any:
    """pandas' own conversion refuses the columns that leave out gaps."""
    from scipy import sparse

    rows = [column.sp_index.indices for column in columns]
    values = np.concatenate([column.sp_values for column in columns], dtype=np.float64)
    parts = values, np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return sparse.csc_array(parts, (len(columns[0]), len(columns))).tocsr()
