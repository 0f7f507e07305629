"""Watches the served model's errors with ADWIN (Bifet and Gavaldà, 2007).

ADWIN keeps a series as sums over buckets that double in size with age. It finds a change when the
means before and after the edge of some bucket differ by more than chance allows.
"""

import math
from typing import Any

import numpy as np

from streamlin.native.compile import inline, kernel

BLOCK = 16
"""The series holds the errors of this many events as one value."""
CHECK_EVERY, CONFIDENCE, BUCKETS_OF_A_SIZE = 4, 0.002, 5
MOST_BUCKETS = 64 * BUCKETS_OF_A_SIZE
SIZE, SUM = range(2)
EVENTS, ERRORS, BUCKETS, WIDTH, TOTAL, SQUARES, RISES = range(7)
"""The first two are of the unfinished block; the rest, but RISES, since the last change."""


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
def _change(buckets: np.ndarray, marks: np.ndarray) -> float:
    """How far the mean has risen at the oldest edge where it has changed, or else 0."""
    width, total = float(marks[WIDTH]), float(marks[TOTAL])
    doubt = math.log(2 * math.log(width) / CONFIDENCE)
    spread = 2 * doubt * (marks[SQUARES] / width - (total / width) ** 2)
    size = errors = 0.0
    for at in range(marks[BUCKETS] - 1):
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
    marks: np.ndarray,
) -> int:
    """Stop after a step at which the errors have risen, and return it. Otherwise return -1."""
    events, errors = marks[EVENTS], marks[ERRORS]
    for step in range(len(labels)):
        if outcomes[step].cell < 0:
            continue
        events, errors = events + 1, errors + (classes[step] != labels[step])
        if events < BLOCK:
            continue
        marks[BUCKETS] = _append(buckets, marks[BUCKETS], errors)
        marks[WIDTH] += 1
        marks[TOTAL] += errors
        marks[SQUARES] += errors * errors
        events = errors = 0
        is_due = marks[WIDTH] > CHECK_EVERY and marks[WIDTH] % CHECK_EVERY == 0
        rise = _change(buckets, marks) if is_due else 0.0
        if rise:
            marks[:RISES] = 0
        if rise > 0:
            marks[RISES] += 1
            return step
    marks[EVENTS], marks[ERRORS] = events, errors
    return -1


class Drift:
    def __init__(self, count: int = 0) -> None:
        self._buckets, self._marks = np.zeros((MOST_BUCKETS, 2)), np.zeros(RISES + 1, np.int64)
        self._marks[RISES] = count

    @property
    def count(self) -> int:
        """The rises in the error rate that were found. A fall is just learning."""
        return int(self._marks[RISES])

    def watch(self, classes: np.ndarray, labels: np.ndarray, outcomes: np.ndarray) -> list[int]:
        """Compare predictions with labels. Return the steps at which a rise was found."""
        steps, start, state = [], 0, (self._buckets, self._marks)
        while (step := _watch(classes[start:], labels[start:], outcomes[start:], *state)) >= 0:
            steps.append(start + step)
            start += step + 1
        return steps

    def forget(self) -> None:
        """Start on the errors of another model."""
        self._marks[:RISES] = 0

    def freeze(self) -> dict[str, Any]:
        return {
            "buckets": self._buckets[: self._marks[BUCKETS]].copy(),
            "marks": self._marks.copy(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._buckets[: len(state["buckets"])], self._marks[:] = state["buckets"], state["marks"]
