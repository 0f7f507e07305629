"""What the join makes of a batch: its events and labels, in the order in which they happened."""

from typing import NamedTuple

import numpy as np

from streamlin.events.clock import ClockTimes

REPEAT = -4
"""In `Steps.known`: the event has arrived before."""


class Steps(NamedTuple):
    """At a step an event arrives, or one that waited is learned, or only its label is told."""

    rows: np.ndarray
    """The row of the batch that arrives, or -1 for an event that waited. Rows only rise."""
    labels: np.ndarray
    """The class that is scored and learned now. REJECTED if nothing is even predicted."""
    known: np.ndarray
    """The class that becomes known now, though it may be learned later; or VOID, REPEAT or -1."""
    weights: np.ndarray
    """A late label's own weight, or 1."""
    times: np.ndarray
    doubted: np.ndarray
    """These two are as the clock reads them."""
    events: np.ndarray
    """The number of the event that waited or starts to wait, or -1."""
    back: np.ndarray
    """For an event that waited and arrived in these same steps: how many steps back. Else 0."""

    @classmethod
    def of_rows(cls, labels: np.ndarray, clock: ClockTimes) -> "Steps":
        """Each row as it stands, where nothing waits."""
        count = len(labels)
        none = np.full(count, -1), np.zeros(count, np.int64)
        return cls(np.arange(count), labels, labels, np.ones(count), *clock, *none)

    def part(self, start: int, end: int) -> "Steps":
        if end - start == len(self.rows):
            return self
        part = Steps._make(array[start:end] for array in self)
        if start and part.back.any():
            part = part._replace(back=part.back * (part.back <= np.arange(end - start)))
        return part

    @property
    def start_to_wait(self) -> np.ndarray:
        return np.flatnonzero((self.rows >= 0) & (self.events >= 0))

    @property
    def from_storage(self) -> np.ndarray:
        """The steps of events that have waited since before these steps."""
        return np.flatnonzero((self.rows < 0) & (self.back == 0) & (self.events >= 0))


class Stored(NamedTuple):
    """The features of the steps that are `from_storage`, as they were given to the join."""

    words: np.ndarray
    offsets: np.ndarray
