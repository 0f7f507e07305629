"""Sums of what a model has predicted lately, which need no labels.

They are kept in ten slices, of which the oldest gives way to a new one. A tally's window would not
do: it keeps one cell for each event, and the estimates need the probability of every class.
"""

from typing import Any

import numpy as np

from streamlin.events.limits import MAX_CLASSES
from streamlin.native.compile import inline, kernel
from streamlin.scoring.outcomes import BIN_PROBABILITIES, BINS

SLICES, WIDTH = 10, 2 * BINS
RETIRED = SLICES
"""The row that sums every slice that has given way."""
MOST_EVENTS = 100_000
"""A slice ends with so many, even if it lacks positives."""
HEAD, EVENTS, POSITIVES = range(3)
"""The newest slice, its events, and how many of them are expected to be positive."""

HISTOGRAM_STEPS = 20
PREDICTED, EXPECTED_HITS, EXPECTED, HISTOGRAM = (MAX_CLASSES * part for part in range(4))
PROBABILITY = HISTOGRAM + HISTOGRAM_STEPS
"""Where the sums of a multiclass task start. The first three have one for each class."""


@inline
def _next_slice(sums: np.ndarray, head: int) -> int:
    head = (head + 1) % SLICES
    oldest, retired = sums[head], sums[RETIRED]
    for cell in range(WIDTH):
        retired[cell] += oldest[cell]
        oldest[cell] = 0
    return head


@kernel
def _add_cells(
    cells: np.ndarray, least: tuple[int, int], sums: np.ndarray, marks: np.ndarray
) -> None:
    head, events, positives = int(marks[HEAD]), int(marks[EVENTS]), marks[POSITIVES]
    for cell in cells:
        if cell < 0:
            continue
        if events >= least[0] and (
            min(positives, events - positives) >= least[1] or events >= MOST_EVENTS
        ):
            head, events, positives = _next_slice(sums, head), 0, 0.0
        sums[np.uint32(head), np.uint32(cell)] += 1
        events, positives = events + 1, positives + BIN_PROBABILITIES[np.uint32(cell) % BINS]
    marks[HEAD], marks[EVENTS], marks[POSITIVES] = head, events, positives


@kernel
def _add_classes(
    classes: np.ndarray,
    probabilities: np.ndarray,
    arrives: np.ndarray,
    least: int,
    sums: np.ndarray,
    marks: np.ndarray,
) -> None:
    for step in range(len(classes)):
        if not (arrives[step] and classes[step] >= 0 and probabilities[step, 0] >= 0):
            continue
        if marks[EVENTS] >= least:
            marks[HEAD], marks[EVENTS] = _next_slice(sums, int(marks[HEAD])), 0
        marks[EVENTS] += 1
        row, chosen = sums[int(marks[HEAD])], int(classes[step])
        probability = probabilities[step, chosen]
        row[PREDICTED + chosen] += 1
        row[EXPECTED_HITS + chosen] += probability
        row[HISTOGRAM + min(int(probability * HISTOGRAM_STEPS), HISTOGRAM_STEPS - 1)] += 1
        row[PROBABILITY] += probability
        for column, share in enumerate(probabilities[step]):
            row[EXPECTED + column] += share


class Recent:
    def __init__(self, events: int = 1, of_each_label: int = 0) -> None:
        """What the slices cover at least, once there has been so much."""
        self._least = -(-events // (SLICES - 1)), -(-of_each_label // (SLICES - 1))
        self._sums, self._marks = np.zeros((SLICES + 1, WIDTH)), np.zeros(3)
        self._before_run = np.zeros(WIDTH)

    def add_cells(self, cells: np.ndarray) -> None:
        """For a binary task: count in a histogram of margins for each decision."""
        _add_cells(cells, self._least, self._sums, self._marks)

    def add_classes(
        self, classes: np.ndarray, probabilities: np.ndarray, arrives: np.ndarray
    ) -> None:
        _add_classes(classes, probabilities, arrives, self._least[0], self._sums, self._marks)

    def latest(self) -> np.ndarray:
        return self._sums[:SLICES].sum(axis=0)

    def newest(self, events: int) -> np.ndarray:
        """Of a pair of histograms: the sum of the fewest slices that hold so many events."""
        sums = self._sums[(int(self._marks[HEAD]) - np.arange(SLICES)) % SLICES]
        return sums[: np.searchsorted(sums.sum(axis=1).cumsum(), events) + 1].sum(axis=0)

    def lifetime(self, this_run: bool = False) -> np.ndarray:
        return self._sums.sum(axis=0) - (self._before_run if this_run else 0)

    def freeze(self) -> dict[str, Any]:
        return {"sums": self._sums.copy(), "marks": self._marks.copy()}

    def restore(self, state: dict[str, Any]) -> None:
        self._sums[:], self._marks[:] = state["sums"], state["marks"]
        self._before_run = self.lifetime()
