"""Watches the served model's errors with ADWIN (Bifet and Gavaldà, 2007).

ADWIN keeps a series as sums over buckets that double in size with age. It finds a change when the
means before and after the edge of some bucket differ by more than chance allows.
"""

import logging
import math
from collections import deque
from typing import Any

import numpy as np

from streamlin.native.compile import inline, kernel
from streamlin.scoring.snapshot import DriftMark
from streamlin.scoring.words import time_words

BLOCK = 16
"""The series holds the errors of this many events as one value."""
CHECK_EVERY, CONFIDENCE, BUCKETS_OF_A_SIZE = 4, 0.002, 5
MOST_BUCKETS = 64 * BUCKETS_OF_A_SIZE
SIZE, SUM = range(2)
EVENTS, ERRORS, BUCKETS, WIDTH, TOTAL, SQUARES, RISES = range(7)
"""EVENTS and ERRORS count the unfinished block, RISES the whole stream, and the others the series
since the last change."""
KEPT_MARKS = 200
LOG_SPACING = 1.02
"""After a drift is logged, no other is until the stream has grown by this factor."""

log = logging.getLogger(__name__)


@inline
def _append(buckets: np.ndarray, count: int, value: int) -> int:
    """Add a bucket. Where too many are of one size, merge the oldest two. Return the count."""
    buckets[count, SIZE], buckets[count, SUM] = 1, value
    newest, count = count, count + 1
    while newest >= BUCKETS_OF_A_SIZE:
        oldest = newest - BUCKETS_OF_A_SIZE
        if buckets[oldest, SIZE] != buckets[newest, SIZE]:
            break
        buckets[oldest, SIZE] *= 2
        buckets[oldest, SUM] += buckets[oldest + 1, SUM]
        newest, count = oldest, count - 1
        for at in range(oldest + 1, count):
            buckets[at, SIZE], buckets[at, SUM] = buckets[at + 1, SIZE], buckets[at + 1, SUM]
    return count


@inline
def _change(buckets: np.ndarray, sums: np.ndarray) -> float:
    """How far the mean has risen at the oldest edge where it has changed, or else 0."""
    width, total = float(sums[WIDTH]), float(sums[TOTAL])
    doubt = math.log(2 * math.log(width) / CONFIDENCE)
    spread = 2 * doubt * (sums[SQUARES] / width - (total / width) ** 2)
    size = errors = 0.0
    for at in range(sums[BUCKETS] - 1):
        size, errors = size + buckets[at, SIZE], errors + buckets[at, SUM]
        # The paper's test, multiplied through by the sizes of both sides to spare its divisions.
        rise = total * size - errors * width
        excess = abs(rise) - 2 / 3 * doubt * width
        if excess > 0 and excess * excess > spread * width * size * (width - size):
            return rise
    return 0.0


@kernel
def _watch(
    classes: np.ndarray,
    labels: np.ndarray,
    outcomes: np.ndarray,
    buckets: np.ndarray,
    sums: np.ndarray,
) -> int:
    """Stop after a step at which the errors have risen, and return it. Otherwise return -1."""
    events, errors = sums[EVENTS], sums[ERRORS]
    for step in range(len(labels)):
        if outcomes[step].cell < 0:
            continue
        events, errors = events + 1, errors + (classes[step] != labels[step])
        if events < BLOCK:
            continue
        sums[BUCKETS] = _append(buckets, sums[BUCKETS], errors)
        sums[WIDTH] += 1
        sums[TOTAL] += errors
        sums[SQUARES] += errors * errors
        events = errors = 0
        is_due = sums[WIDTH] > CHECK_EVERY and sums[WIDTH] % CHECK_EVERY == 0
        rise = _change(buckets, sums) if is_due else 0.0
        if rise:
            sums[:RISES] = 0
        if rise > 0:
            sums[RISES] += 1
            return step
    sums[EVENTS], sums[ERRORS] = events, errors
    return -1


class Drift:
    def __init__(self) -> None:
        self._buckets, self._sums = np.zeros((MOST_BUCKETS, 2)), np.zeros(RISES + 1, np.int64)
        self.marks: deque[DriftMark] = deque(maxlen=KEPT_MARKS)
        self._logged_at = 0

    @property
    def count(self) -> int:
        """The rises in the error rate that were found. A fall is just learning."""
        return int(self._sums[RISES])

    def watch(self, classes: np.ndarray, labels: np.ndarray, outcomes: np.ndarray) -> list[int]:
        """Compare predictions with labels. Return the steps at which a rise was found."""
        steps, start, state = [], 0, (self._buckets, self._sums)
        while (step := _watch(classes[start:], labels[start:], outcomes[start:], *state)) >= 0:
            steps.append(start + step)
            start += step + 1
        return steps

    def mark(self, labelled: int, time: float | None) -> None:
        self.marks.append(DriftMark(labelled, time))
        if labelled > self._logged_at * LOG_SPACING:
            self._logged_at, when = labelled, f", {time_words(time)}" if time else ""
            log.info(
                "drift: errors have risen, at about %s labelled events%s", f"{labelled:,}", when
            )

    def forget(self) -> None:
        """Start on the errors of another model."""
        self._sums[:RISES] = 0

    def freeze(self) -> dict[str, Any]:
        return {
            "buckets": self._buckets[: self._sums[BUCKETS]].copy(),
            "marks": self._sums.copy(),
            "found": [[mark.labelled, mark.time] for mark in self.marks],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._buckets[: len(state["buckets"])], self._sums[:] = state["buckets"], state["marks"]
        self.marks.extend(DriftMark(*mark) for mark in state["found"])
