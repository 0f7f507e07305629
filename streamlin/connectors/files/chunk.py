"""What every reader yields."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from streamlin.connectors.files.rows import Records
from streamlin.events.batch import Batch, Rejection
from streamlin.events.decode.decoder import Decoder


@dataclass(frozen=True)
class Chunk:
    """Records that follow one another in a file."""

    records: Records
    places: np.ndarray
    """The line, row or item at which each record starts."""
    bad: list[Rejection] = field(default_factory=list)
    """The input among them that gave no record, each with its place as its position."""

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: slice) -> "Chunk":
        """Some records, with the bad input before each. The last also takes what follows it."""
        start, stop, _ = rows.indices(len(self))
        low = self.places[start - 1] if start else -1
        high = self.places[stop - 1] if stop < len(self) else np.inf
        bad = [rejection for rejection in self.bad if low < rejection.position <= high]
        return Chunk(self.records[start:stop], self.places[start:stop], bad)

    @property
    def end(self) -> int:
        """The last place, or 0."""
        return max([int(self.places.max(initial=0)), *(bad.position for bad in self.bad)])

    def after(self, place: int) -> "Chunk":
        start = int(np.searchsorted(self.places, place, "right"))
        bad = [rejection for rejection in self.bad if rejection.position > place]
        return Chunk(self.records[start:], self.places[start:], bad)

    def shifted(self, offset: int) -> "Chunk":
        bad = [rejection._replace(position=rejection.position + offset) for rejection in self.bad]
        return Chunk(self.records, self.places + offset, bad)

    def decode(self, decoder: Decoder) -> Batch:
        """The events, with their places as positions."""
        records = self.records
        batch = decoder.records(records) if isinstance(records, list) else decoder.table(records)
        rejected = [r._replace(position=int(self.places[r.position])) for r in batch.rejections]
        positions = self.places[batch.positions]
        return replace(batch, positions=positions, rejections=sorted(rejected + self.bad))


def numbered(blocks: Iterable[Records]) -> Iterator[Chunk]:
    """Chunks whose places count the records from 1."""
    count = 0
    for records in blocks:
        yield Chunk(records, np.arange(count + 1, count + 1 + len(records)))
        count += len(records)
