"""Interleaves partitions by timestamp, so that a backlog is read in the order in which it arose.

Otherwise one partition could race hours ahead, and events would expire before their labels came.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from streamlin.connectors.kafka.records import NO_RECORDS, RecordColumns


@dataclass
class Lane:
    """One partition on its way from the client to the service."""

    source: int
    position: int
    """The offset after all that has been polled."""
    end: int
    """The partition's end when the brokers were last asked."""
    goal: int | None = None
    """Records from this offset on are not wanted."""
    waiting: RecordColumns = field(default_factory=lambda: NO_RECORDS)
    is_paused: bool = False
    moved_at: float = field(default_factory=time.monotonic)

    def add(self, records: RecordColumns) -> None:
        self.reach(int(records.offsets[-1]) + 1)
        if self.is_done:
            records = records[: np.searchsorted(records.offsets, self.position)]
        self.waiting = RecordColumns.joined([self.waiting, records])

    def reach(self, position: int) -> None:
        position = position if self.goal is None else min(position, self.goal)
        if position > self.position:
            self.position, self.moved_at = position, time.monotonic()

    @property
    def is_done(self) -> bool:
        return self.goal is not None and self.position >= self.goal

    @property
    def is_behind(self) -> bool:
        """Whether the brokers are known to hold more."""
        return self.position < self.end and not self.is_done


def release(lanes: Collection[Lane]) -> RecordColumns:
    """Take every waiting record that no unread one can precede, oldest first.

    A partition that is not behind holds up nothing, so a live stream is never delayed.
    """
    if any(lane.is_behind and not lane.waiting for lane in lanes):
        return NO_RECORDS
    filled = [lane for lane in lanes if lane.waiting]
    # Timestamps may step back within a partition. Its order still has to hold.
    times = [np.maximum.accumulate(lane.waiting.timestamps_ms) for lane in filled]
    known = [t[-1] for t, lane in zip(times, filled, strict=True) if lane.is_behind]
    pieces = []
    for index, lane in enumerate(filled):
        if known:
            times[index] = times[index][: np.searchsorted(times[index], min(known), "right")]
        count = len(times[index])
        pieces.append(lane.waiting[:count])
        lane.waiting = lane.waiting[count:] if count < len(lane.waiting) else NO_RECORDS
    records = RecordColumns.joined(pieces)
    return records[np.argsort(np.concatenate(times), kind="stable")] if filled[1:] else records
