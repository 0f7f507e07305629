"""Opens Arrow records, and groups small ones: each batch costs as much as thousands of rows."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamlin.connectors.kafka.records import RecordColumns
from streamlin.decode.arrow_stream import read_stream
from streamlin.decode.codecs import guarded
from streamlin.decode.slices import BYTES_PER_VALUE, SLICE_SIZE
from streamlin.events.batch import BadRecord
from streamlin.service.kafka import packing


class ArrowRows(NamedTuple):
    """The rows of one Arrow record, or of several in turn."""

    records: RecordColumns
    table: pa.Table
    sizes: np.ndarray
    fault: BadRecord | None = None
    """Why a record gives no rows."""
    counts: tuple[int, ...] = ()
    """The rows of each record."""
    joining_size: float = math.inf
    """The size that it would add to a slice, if it were joined to others."""

    @classmethod
    def of(cls, record: RecordColumns) -> "ArrowRows":
        try:
            return guarded(lambda: cls._opened(record), "invalid_arrow")
        except BadRecord as error:
            return cls(record, pa.table({}), np.empty(0), error)

    @classmethod
    def _opened(cls, record: RecordColumns) -> "ArrowRows":
        table, sizes = read_stream(record.values[0])
        # Packed records are never joined: each is checked for repeats of the one before.
        if not len(sizes) or packing.is_packed(table):
            return cls(record, table, sizes, None, (len(sizes),))
        # A dictionary may hold far more than the rows use.
        joining_size = max(sizes.sum(), table.get_total_buffer_size() / BYTES_PER_VALUE)
        return cls(record, table, sizes, None, (len(sizes),), joining_size)

    @classmethod
    def joined(cls, group: list["ArrowRows"]) -> "ArrowRows":
        records, tables, sizes, *_ = zip(*group, strict=True)
        table, counts = pa.concat_tables(tables).combine_chunks(), tuple(map(len, sizes))
        return cls(RecordColumns.joined(records), table, np.concatenate(sizes), None, counts)

    def locate(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """For each of some rows: the index of its record, and its number in that."""
        starts = np.cumsum([0, *self.counts])
        owners = np.arange(len(self.counts)).repeat(np.diff(starts.clip(rows.start, rows.stop)))
        return owners, (np.arange(rows.start, rows.stop) - starts[owners]).astype(np.int32)


def grouped(
    records: Iterable[RecordColumns], most_rows: Callable[[], int]
) -> Iterator[list[ArrowRows]]:
    """Neighbours with one schema that fit in one slice."""
    group: list[ArrowRows] = []
    rows, joining_size = 0, 0.0
    for one in map(ArrowRows.of, records):
        rows, joining_size = rows + len(one.sizes), joining_size + one.joining_size
        is_full = rows > most_rows() or joining_size > SLICE_SIZE
        if group and (is_full or group[0].table.schema != one.table.schema):
            yield group
            group, rows, joining_size = [], len(one.sizes), one.joining_size
        group.append(one)
        if one.joining_size > SLICE_SIZE:
            yield group
            group, rows, joining_size = [], 0, 0.0
    yield group
