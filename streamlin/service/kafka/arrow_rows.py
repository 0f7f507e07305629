"""Opens Arrow records, and groups small ones: each batch costs as much as thousands of rows."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamlin.connectors.kafka.records import RecordColumns
from streamlin.events.batch import BadRecord
from streamlin.events.decode.arrow_stream import read_stream
from streamlin.events.decode.codecs import guarded
from streamlin.events.decode.slices import BYTES_PER_VALUE, SLICE_SIZE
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

    @classmethod
    def of(cls, record: RecordColumns) -> "ArrowRows":
        read = functools.partial(read_stream, record.values[0])
        try:
            table, sizes = guarded(read, "invalid_arrow")
        except BadRecord as error:
            return cls(record, pa.table({}), np.empty(0), error)
        return cls(record, table, sizes, None, (len(sizes),))

    @classmethod
    def joined(cls, group: list["ArrowRows"]) -> "ArrowRows":
        records, tables, sizes, _, _ = zip(*group, strict=True)
        table, counts = pa.concat_tables(tables).combine_chunks(), tuple(map(len, sizes))
        return cls(RecordColumns.joined(records), table, np.concatenate(sizes), None, counts)

    def places(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """For each of some rows: the index of its record, and its number in that."""
        starts = np.cumsum([0, *self.counts])
        owners = np.arange(len(self.counts)).repeat(np.diff(starts.clip(rows.start, rows.stop)))
        return owners, (np.arange(rows.start, rows.stop) - starts[owners]).astype(np.int32)


def grouped(records: Iterable[RecordColumns], most_rows: int) -> Iterator[list[ArrowRows]]:
    """Neighbours with one schema that fit in one slice."""
    group: list[ArrowRows] = []
    rows, size = 0, 0.0
    for one in map(ArrowRows.of, records):
        # A dictionary may hold far more than the rows use.
        own_size = max(one.sizes.sum(), one.table.get_total_buffer_size() / BYTES_PER_VALUE)
        rows, size = rows + len(one.sizes), size + own_size
        # A packer may repeat rows, which only the marks of its record before can show.
        is_alone = own_size > SLICE_SIZE or not len(one.sizes) or packing.is_packed(one.table)
        is_full = is_alone or rows > most_rows or size > SLICE_SIZE
        if group and (is_full or group[0].table.schema != one.table.schema):
            yield group
            group, rows, size = [], len(one.sizes), own_size
        group.append(one)
        if is_alone:
            yield group
            group, rows, size = [], 0, 0.0
    yield group
