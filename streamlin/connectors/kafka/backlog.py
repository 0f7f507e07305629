"""Records that have been polled, and wait for older ones in other partitions."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np

from streamlin.connectors import merge
from streamlin.connectors.kafka.client import Position
from streamlin.connectors.kafka.records import NO_RECORDS, RecordColumns
from streamlin.events.clock import LOOKAHEAD_ROWS

RECORD_BYTES = 100
"""About what a waiting record takes beside its value."""
BACKFILL_MS = 5000
"""A record whose timestamp is this long after its own time was not sent as it happened."""
SAMPLE_RECORDS, SAMPLE_EVERY = 8, 10_000

TimesOf = Callable[[RecordColumns], np.ndarray]
"""For records of one partition: the times that they state, in milliseconds, or NaN."""


@dataclass
class PartitionQueue:
    """One partition on its way from the client to the service."""

    source: int
    polled: Position
    """After all that has been polled."""
    end: int
    """The partition's end when the brokers were last asked."""
    checked_epoch: int
    """The leaders up to this epoch are known to hold all that has been polled."""
    goal: int | None = None
    """Records from this offset on are not wanted."""
    waiting: RecordColumns = field(default_factory=lambda: NO_RECORDS)
    waiting_bytes: int = 0
    is_paused: bool = False
    moved_at: float = field(default_factory=time.monotonic)
    stated_ms: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The own times of the first waiting records, as far as they have been asked for."""
    next_sample: int = 0
    was_backfilled: bool = False

    def add(self, records: RecordColumns) -> None:
        self.reach(int(records.offsets[-1]) + 1)
        if self.is_done:
            records = records[: np.searchsorted(records.offsets, self.polled.offset)]
        if len(records):
            self.polled = self.polled._replace(epoch=int(records.epochs[-1]))
            self.waiting = RecordColumns.joined([self.waiting, records])
            self.waiting_bytes += bytes_of(records)

    def take(self, count: int) -> RecordColumns:
        self.stated_ms = self.stated_ms[count:]
        if count == len(self.waiting):
            taken, self.waiting, self.waiting_bytes = self.waiting, NO_RECORDS, 0
        else:
            taken, self.waiting = self.waiting[:count], self.waiting[count:]
            self.waiting_bytes -= bytes_of(taken)
        return taken

    def is_backfilled(self, times_of: TimesOf) -> bool:
        """Going by a sample, since reading every record's time means decoding it twice."""
        if self.waiting and self.polled.offset >= self.next_sample:
            sample = self.waiting[:: len(self.waiting) // SAMPLE_RECORDS + 1]
            self.was_backfilled = (sample.timestamps_ms - times_of(sample) > BACKFILL_MS).any()
            self.next_sample = self.polled.offset + SAMPLE_EVERY
        return self.was_backfilled

    def stated_times(self, times_of: TimesOf) -> np.ndarray:
        if new := self.waiting[len(self.stated_ms) :]:
            self.stated_ms = np.append(self.stated_ms, np.minimum(times_of(new), new.timestamps_ms))
        return self.stated_ms

    def reach(self, offset: int) -> None:
        offset = offset if self.goal is None else min(offset, self.goal)
        if offset > self.polled.offset:
            self.polled, self.moved_at = self.polled._replace(offset=offset), time.monotonic()

    @property
    def next_offset(self) -> int:
        """Of the first record that has not been taken."""
        return int(self.waiting.offsets[0]) if self.waiting else self.polled.offset

    @property
    def is_done(self) -> bool:
        return self.goal is not None and self.polled.offset >= self.goal

    @property
    def is_behind(self) -> bool:
        """Whether the brokers are known to hold more."""
        return self.polled.offset < self.end and not self.is_done


def bytes_of(records: RecordColumns) -> int:
    return int(records.sizes.sum()) + RECORD_BYTES * len(records)


def release(queues: Collection[PartitionQueue], times_of: TimesOf | None) -> RecordColumns:
    """Take every waiting record that no unread one can precede, oldest first.

    A partition that is not behind holds up nothing, so a live stream is never delayed.
    """
    active = [queue for queue in queues if queue.waiting or queue.is_behind]
    if len(active) <= 1:
        return RecordColumns.joined([queue.take(len(queue.waiting)) for queue in active])
    # A few large records can fill a queue, and then there is no looking further.
    full = [len(queue.waiting) // 2 for queue in active if queue.is_paused and queue.is_behind]
    times = [queue.waiting.timestamps_ms for queue in active]
    if times_of and any(queue.is_backfilled(times_of) for queue in queues):
        stated = [queue.stated_times(times_of) for queue in active]
        times = times if any(len(own) and np.isnan(own).all() for own in stated) else stated
    has_more = [queue.is_behind for queue in active]
    counts, order = merge.release(times, has_more, min([LOOKAHEAD_ROWS, *full]))
    pieces = [queue.take(count) for queue, count in zip(active, counts, strict=True) if count]
    records = RecordColumns.joined(pieces)
    return records[order] if pieces[1:] else records
