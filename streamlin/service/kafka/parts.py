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

    def __getitem__(self, which: slice | np.ndarray) -> "Origins":
        return Origins(self.sources, self.indices[which], self.offsets[which], self.rows[which])

    def __len__(self) -> int:
        return len(self.offsets)

    def place(self, position: int) -> str:
        source, row = self.sources[self.indices[position]], self.rows[position]
        place = f"{source.place} offset {self.offsets[position]}"
        return place if row == WHOLE_RECORD else f"{place} row {row}"


@dataclass
class Part:
    """A run of JSON records, or one Arrow record."""

    batch: Batch
    origins: Origins
    original: Callable[[int], Original | None]
    """The dead letter for a position; None if a packer has sent it already."""
    is_arrow: bool = False
    is_packed: bool = False
