"""Kafka records as columns, so that they are merged and cut with no Python work for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamlin.connectors.kafka.client import Fetched, Partition


class PartitionId(NamedTuple):
    """A partition for all time: a topic that is recreated under its old name has a new id."""

    topic: str
    partition: int
    topic_id: str

    @property
    def place(self) -> Partition:
        return Partition(self.topic, self.partition)


@dataclass(slots=True)
class RecordColumns:
    """Every array has an item for each record."""

    sources: np.ndarray
    """Indices into the reader's list of sources."""
    offsets: np.ndarray
    timestamps_ms: np.ndarray
    sizes: np.ndarray
    keys: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, fetched: Fetched, source: int) -> "RecordColumns":
        count = len(fetched.offsets)
        sized = [v or b"" for v in fetched.values] if not all(fetched.values) else fetched.values
        return cls(
            np.full(count, source, np.int32),
            np.fromiter(fetched.offsets, np.int64, count),
            np.fromiter(fetched.timestamps_ms, np.int64, count),
            np.fromiter(map(len, sized), np.int64, count),  # type: ignore[arg-type]
            np.fromiter(fetched.keys, object, count),
            np.fromiter(fetched.values, object, count),
        )

    @classmethod
    def joined(cls, pieces: Sequence["RecordColumns"]) -> "RecordColumns":
        pieces = [piece for piece in pieces if len(piece)] or [NO_RECORDS]
        if len(pieces) == 1:
            return pieces[0]
        return cls(*map(np.concatenate, zip(*(p._columns() for p in pieces), strict=True)))

    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.sources, self.offsets, self.timestamps_ms, self.sizes, self.keys, self.values

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, which: slice | np.ndarray) -> "RecordColumns":
        return RecordColumns(*(column[which] for column in self._columns()))

    def cut(self, most_records: int, most_bytes: int) -> Iterator["RecordColumns"]:
        """Consecutive pieces, each ended by the record that reaches a limit."""
        start = 0
        while start < len(self):
            sizes = np.cumsum(self.sizes[start : start + most_records])
            count = min(int(np.searchsorted(sizes, most_bytes)) + 1, len(sizes))
            yield self[start : start + count]
            start += count


NO_RECORDS = RecordColumns.of(Fetched(Partition("", 0), [], [], [], []), 0)
