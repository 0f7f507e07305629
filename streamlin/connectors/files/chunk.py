"""What every reader yields."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from streamlin.connectors.files.rows import Records, json_records
from streamlin.decode.decoder import Decoder, placed
from streamlin.errors import UserError
from streamlin.events.batch import Batch, Rejection

Tail = Literal["line", "record"]


@dataclass(frozen=True)
class Chunk:
    """Records that follow one another in a file."""

    records: Records
    positions: np.ndarray
    """The line, row or item at which each record starts."""
    bad: list[Rejection] = field(default_factory=list)
    """The input among them that gave no record."""
    tail: Tail | None = None
    """Set on the end of a file that may still be being written: "line" if it lacks a line break,
    and "record" if it lacks a closing quote mark."""

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice) -> "Chunk":
        """Some records, with the bad input before each. The last also takes what follows it."""
        start, stop, _ = rows.indices(len(self))
        if (start, stop) == (0, len(self)):
            return self
        low = self.positions[start - 1] if start else -1
        high = self.positions[stop - 1] if stop < len(self) else np.inf
        return self._between(low, high, slice(start, stop))

    def _between(self, low: float, high: float, rows: slice) -> "Chunk":
        bad = [rejection for rejection in self.bad if low < rejection.position <= high]
        return Chunk(self.records[rows], self.positions[rows], bad, self.tail)

    @property
    def end(self) -> int:
        """The last position, or 0."""
        return max([int(self.positions.max(initial=0)), *(bad.position for bad in self.bad)])

    @property
    def last_line_start(self) -> int:
        """Where the last record starts or, if bad input follows it, where that does."""
        last = int(self.positions.max(initial=0))
        return min((bad.position for bad in self.bad if bad.position > last), default=last)

    def parts(self) -> Iterator["Chunk"]:
        """One for each of the table's own Arrow chunks, which then need not be copied together."""
        columns = [] if isinstance(self.records, list) else self.records.select([0]).columns
        sizes = [len(part) for column in columns for part in column.chunks]
        bounds = sorted({0, *itertools.accumulate(sizes), len(self)})
        yield from [self[start:stop] for start, stop in itertools.pairwise(bounds)] or [self]

    def split(self, position: int) -> tuple["Chunk", "Chunk"]:
        """All up to a position, and all after it."""
        row = int(np.searchsorted(self.positions, position, "right"))
        before = self._between(-1, position, slice(row))
        return before, self._between(position, np.inf, slice(row, None))

    def shifted(self, offset: int) -> "Chunk":
        bad = [rejection._replace(position=rejection.position + offset) for rejection in self.bad]
        return Chunk(self.records, self.positions + offset, bad, self.tail)

    def quote(self, position: int) -> bytes | None:
        """The record at a position as JSON, if there is one."""
        for row in np.flatnonzero(self.positions == position).tolist():
            with contextlib.suppress(UserError):
                return json_records(self.records[row : row + 1])[0]
        return None

    def decode(self, decoder: Decoder) -> Batch:
        batch = placed(decoder.events(self.records), self.positions)
        return replace(batch, rejections=sorted(batch.rejections + self.bad))


def numbered(blocks: Iterable[Records]) -> Iterator[Chunk]:
    """Chunks whose positions count the records from 1."""
    count = 0
    for records in blocks:
        yield Chunk(records, np.arange(count + 1, count + 1 + len(records)))
        count += len(records)


def with_tail(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Give the last record a chunk of its own, with the bad input after it."""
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
