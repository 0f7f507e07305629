"""Decoded events together with where in Kafka each came from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamlin.connectors.kafka.records import PartitionId
from streamlin.events.batch import Batch

WHOLE_RECORD = -1

Original = tuple[bytes | None, bytes | None]
"""A record's key and value."""


@dataclass
class Origins:
    """Each array has an item for each position of a batch's input."""

    sources: list[PartitionId]
    indices: np.ndarray
    """Into `sources`."""
    offsets: np.ndarray
    rows: np.ndarray
    """The row in an Arrow record, or WHOLE_RECORD."""
    epochs: np.ndarray
    """The record's leader epoch, or UNKNOWN_EPOCH."""

    def __getitem__(self, which: slice | np.ndarray) -> "Origins":
        columns = self.indices, self.offsets, self.rows, self.epochs
        return Origins(self.sources, *(column[which] for column in columns))

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def input_names(self) -> list[str]:
        return [source.topic for source in self.sources]

    def input_indices(self, positions: np.ndarray) -> np.ndarray:
        return self.indices[positions]

    def place(self, position: int) -> str:
        source, row = self.sources[self.indices[position]], self.rows[position]
        place = f"{source.place} offset {self.offsets[position]}"
        return place if row == WHOLE_RECORD else f"{place} row {row}"


@dataclass
class KafkaBatch:
    """Some records of one event each, or some rows of Arrow records."""

    batch: Batch
    origins: Origins
    original: Callable[[int], Original | None]
    """The dead letter for a position; None if a packer has sent it already."""
    is_arrow: bool = False
    is_packed: bool = False
    keys: np.ndarray | None = None
    """By position, if predictions are to keep their records' keys."""
    headers: np.ndarray | None = None
    """By position."""

    @property
    def table_rows(self) -> int:
        """The most rows of one Arrow record, as far as this part shows. 0 for other records."""
        is_table = self.is_arrow and not self.is_packed
        return int(self.origins.rows.max(initial=0)) + 1 if is_table else 0
