"""What every reader yields."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from streamlin.connectors.files.rows import Records, json_records
from streamlin.decode.decoder import Decoder
from streamlin.errors import UserError
from streamlin.events.batch import Batch, Rejection

Tail = Literal["line", "record"]


@dataclass(frozen=True)
class Chunk:
    """Records that follow one another in a file."""

    records: Records
    places: np.ndarray
    """The line, row or item at which each record starts."""
    bad: list[Rejection] = field(default_factory=list)
    """The input among them that gave no record, each with its place as its position."""
    tail: Tail | None = None
    """Set at the end of a file that may be finished or half written: what has not been closed."""

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: slice) -> "Chunk":
        """Some records, with the bad input before each. The last also takes what follows it."""
        start, stop, _ = rows.indices(len(self))
        if (start, stop) == (0, len(self)):
            return self
        low = self.places[start - 1] if start else -1
        high = self.places[stop - 1] if stop < len(self) else np.inf
        bad = [rejection for rejection in self.bad if low < rejection.position <= high]
        return Chunk(self.records[start:stop], self.places[start:stop], bad, self.tail)

    @property
    def end(self) -> int:
        """The last place, or 0."""
        return max([int(self.places.max(initial=0)), *(bad.position for bad in self.bad)])

    @property
    def last_line_start(self) -> int:
        """Where the last record starts or, if bad input follows it, where that does."""
        last = int(self.places.max(initial=0))
        return min((bad.position for bad in self.bad if bad.position > last), default=last)

    def parts(self) -> Iterator["Chunk"]:
        """Cut where a table's columns are cut, so that nobody has to copy them together."""
        columns = [] if isinstance(self.records, list) else self.records.select([0]).columns
        sizes = [len(part) for column in columns for part in column.chunks]
        bounds = sorted({0, *itertools.accumulate(sizes), len(self)})
        yield from [self[start:stop] for start, stop in itertools.pairwise(bounds)] or [self]

    def until(self, place: int) -> "Chunk":
        stop = int(np.searchsorted(self.places, place, "right"))
        bad = [rejection for rejection in self.bad if rejection.position <= place]
        return Chunk(self.records[:stop], self.places[:stop], bad, self.tail)

    def after(self, place: int) -> "Chunk":
        start = int(np.searchsorted(self.places, place, "right"))
        bad = [rejection for rejection in self.bad if rejection.position > place]
        return Chunk(self.records[start:], self.places[start:], bad, self.tail)

    def shifted(self, offset: int) -> "Chunk":
        bad = [rejection._replace(position=rejection.position + offset) for rejection in self.bad]
        return Chunk(self.records, self.places + offset, bad, self.tail)

    def quote(self, place: int) -> bytes | None:
        """The record at a place as JSON, if there is one."""
        for row in np.flatnonzero(self.places == place).tolist():
            with contextlib.suppress(UserError):
                return json_records(self.records[row : row + 1])[0]
        return None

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


def with_tail(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Set the last record apart, with the bad input after it."""
    held = Chunk([], np.empty(0, np.int64))
    for chunk in chunks:
        if len(chunk):
            yield held
            held = chunk
        else:
            held = replace(held, bad=held.bad + chunk.bad, tail=held.tail or chunk.tail)
    if len(held) > 1:
        yield held[:-1]
    yield replace(held[-1:], tail=held.tail or "line")
