"""Kafka records as columns, so that they are merged and cut with no Python work for each."""

from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamlin.connectors.kafka.client import UNKNOWN_TOPIC_ID, Fetched, Partition


class PartitionId(NamedTuple):
    """A partition for all time: a topic that is recreated under its old name has a new id."""

    topic: str
    partition: int
    topic_id: str

    @property
    def place(self) -> Partition:
        return Partition(self.topic, self.partition)

    def key_in(self, table: MutableMapping["PartitionId", Any]) -> "PartitionId":
        """The key that this partition has in `table`, given that an unknown id matches any.

        An entry that was made before the topic had an id is given it now.
        """
        if self in table:
            return self
        if self.topic_id == UNKNOWN_TOPIC_ID:
            return next((key for key in reversed(list(table)) if key.place == self.place), self)
        if (unnamed := self._replace(topic_id=UNKNOWN_TOPIC_ID)) in table:
            table[self] = table.pop(unnamed)
        return self


@dataclass(slots=True)
class RecordColumns:
    """Every array has an item for each record."""

    sources: np.ndarray
    """Indices into the reader's list of sources."""
    epochs: np.ndarray
    offsets: np.ndarray
    timestamps_ms: np.ndarray
    sizes: np.ndarray
    """Of the values, in bytes."""
    values: np.ndarray
    keys: np.ndarray
    headers: np.ndarray
    """Like the keys, all None unless the subscription asks for them."""

    @classmethod
    def of(cls, fetched: Fetched, source: int) -> "RecordColumns":
        count, values = len(fetched.offsets), fetched.values.tolist()
        try:
            sizes = np.fromiter(map(len, values), np.int64, count)
        except TypeError:  # A tombstone has no value.
            sizes = np.fromiter((len(value or b"") for value in values), np.int64, count)
        nothing = np.empty(count, object)
        return cls(
            np.full(count, source, np.int32),
            np.full(count, fetched.epoch, np.int32),
            fetched.offsets,
            fetched.timestamps_ms,
            sizes,
            fetched.values,
            nothing if fetched.keys is None else fetched.keys,
            nothing if fetched.headers is None else fetched.headers,
        )

    @classmethod
    def joined(cls, pieces: Sequence["RecordColumns"]) -> "RecordColumns":
        pieces = [piece for piece in pieces if len(piece)] or [NO_RECORDS]
        if len(pieces) == 1:
            return pieces[0]
        return cls(*map(np.concatenate, zip(*(p._columns() for p in pieces), strict=True)))

    def _columns(self) -> list[np.ndarray]:
        return [getattr(self, name) for name in self.__dataclass_fields__]

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, which: slice | np.ndarray) -> "RecordColumns":
        return RecordColumns(*(column[which] for column in self._columns()))


def last_of_each(indices: np.ndarray) -> dict[int, int]:
    """Where each of the indices occurs last."""
    ends = np.flatnonzero(np.diff(indices, append=-1))
    last = np.full(indices.max(initial=0) + 1, -1)
    np.maximum.at(last, indices[ends], ends)
    return {index: at for index, at in enumerate(last.tolist()) if at >= 0}


NO_RECORDS = RecordColumns.of(
    Fetched(Partition("", 0), 0, np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, object)),
    source=0,
)
