"""Finds out whether a partition still holds the records that were read from it.

After an unclean election, the new leader drops the records that it never got, and gives their
offsets to new ones. Those are known by their epoch, which is later than any that was read.
"""

from dataclasses import dataclass

from streamlin.connectors.kafka.client import (
    END,
    START,
    UNKNOWN_EPOCH,
    Fetched,
    Offsets,
    Position,
    Positions,
)
from streamlin.connectors.kafka.cluster import Cluster
from streamlin.connectors.kafka.peek import peeking

STRIDE_GROWTH = 16


@dataclass
class _Search:
    """Finds the first record of a later epoch: backwards in growing strides, then by halves."""

    read: Position
    low: int
    high: int
    stride: int = 1
    cut: int | None = None

    @property
    def guess(self) -> int:
        return max(self.high - self.stride, (self.low + self.high) // 2)

    def narrow(self, found: Fetched | None) -> None:
        if found is None or found.offsets[0] >= self.read.offset:
            self.high = self.guess
        elif found.epoch > self.read.epoch:
            self.high, self.cut = self.guess, int(found.offsets[0])
        else:
            self.low = int(found.offsets[0]) + 1
        self.stride *= STRIDE_GROWTH


def truncations(cluster: Cluster, read: Positions) -> Offsets:
    """For each partition that has lost records before the position: the first offset lost."""
    ends = cluster.offsets(read, END)
    found = {p: ends[p].offset for p, position in read.items() if ends[p].offset < position.offset}
    suspects = [p for p in read if read[p].epoch not in (UNKNOWN_EPOCH, ends[p].epoch)]
    if not suspects:
        return found
    searches = {
        p: _Search(read[p], start.offset, min(read[p].offset, ends[p].offset))
        for p, start in cluster.offsets(suspects, START).items()
    }
    with peeking(cluster, ends) as peek:
        while guesses := {p: s.guess for p, s in searches.items() if s.low < s.high}:
            records = peek(guesses)
            for partition in guesses:
                searches[partition].narrow(records.get(partition))
    return found | {p: search.cut for p, search in searches.items() if search.cut is not None}
