"""Puts any number of records in random order, in bounded memory.

Each record draws a key, and they are sorted by it: in memory if they fit, or else after they have
been dealt to temporary files by the key's leading bits. So the order depends only on the seed and
the number of records, whatever their format.
"""

import contextlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from streamlin.connectors.files.chunk import Chunk
from streamlin.connectors.files.rows import json_records
from streamlin.connectors.files.streams import BLOCK_BYTES
from streamlin.native.arrow import number_array, values_of

MEMORY_BYTES = 32 << 20
PILE_BITS = 6
SCHEMA = pa.schema({"key": pa.uint64(), "position": pa.int64(), "record": pa.binary()})


def shuffled(chunks: Iterable[Chunk], random: np.random.Generator) -> Iterator[Chunk]:
    """Bad input comes first, as it is found."""
    with contextlib.ExitStack() as stack:
        sorter = _Sorter(stack, 64)
        for chunk in chunks:
            records = json_records(chunk.records)
            offsets = np.cumsum([0, *map(len, records)], dtype=np.int32)
            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(records))]
            columns = [
                number_array(random.bit_generator.random_raw(len(chunk))),
                number_array(chunk.positions),
                pa.Array.from_buffers(pa.binary(), len(chunk), buffers),
            ]
            sorter.add(pa.record_batch(columns, SCHEMA))
            yield Chunk([], chunk.positions[:0], chunk.bad)
        for batch in sorter.sorted():
            yield Chunk(batch["record"].to_pylist(), values_of(batch["position"], np.int64))


class _Sorter:
    """Sorts records whose keys differ only in their last `bits` bits."""

    def __init__(self, stack: contextlib.ExitStack, bits: int) -> None:
        self._stack, self._shift = stack, bits - PILE_BITS
        self._held: list[pa.RecordBatch] = []
        self._held_bytes = 0
        self._piles: list[tuple[pa.NativeFile, pa.ipc.RecordBatchStreamWriter]] = []

    def add(self, batch: pa.RecordBatch) -> None:
        self._held.append(batch)
        self._held_bytes += batch.nbytes
        if self._held_bytes > MEMORY_BYTES and self._shift >= 0:
            self._deal()

    def sorted(self) -> Iterator[pa.RecordBatch]:
        if not self._piles:
            size, batch = self._held_bytes, self._take_sorted()
            step = max(1, len(batch) * BLOCK_BYTES // max(size, 1))
            yield from (batch.slice(start, step) for start in range(0, len(batch), step))
            return
        self._deal()
        for file, writer in self._piles:
            writer.close()
            file.seek(0)
            sorter = _Sorter(self._stack, self._shift)
            for batch in pa.ipc.open_stream(file):
                sorter.add(batch)
            file.close()
            yield from sorter.sorted()

    def _take_sorted(self) -> pa.RecordBatch:
        empty = pa.record_batch([pa.nulls(0, field.type) for field in SCHEMA], SCHEMA)
        batch = pa.concat_batches([empty, *self._held])
        self._held, self._held_bytes = [], 0
        return batch.take(number_array(np.argsort(values_of(batch["key"], np.uint64))))

    def _deal(self) -> None:
        while len(self._piles) < 1 << PILE_BITS:
            file = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self._piles.append((file, pa.ipc.new_stream(file, SCHEMA)))
        batch = self._take_sorted()
        piles = (values_of(batch["key"], np.uint64) >> np.uint64(self._shift)) % len(self._piles)
        bounds = itertools.pairwise(np.searchsorted(piles, np.arange(len(self._piles) + 1)))
        for (_, writer), (start, stop) in zip(self._piles, bounds, strict=True):
            writer.write_batch(batch.slice(start, stop - start))
