"""Counts the records of a stream: events, labels and rejections."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from streamlin.events.batch import Rejection
from streamlin.events.examples import REJECTED
from streamlin.join.steps import Steps
from streamlin.native.compile import kernel

KINDS = ("labelled", "unlabelled", "late_label")


@kernel
def _count(
    steps: tuple[np.ndarray, ...],
    stated: np.ndarray,
    since_label: int,
    label_time: float,
    arrives: np.ndarray,
) -> tuple[int, int, int, int, float]:
    (rows, labels, times), events, labelled, scored = steps, 0, 0, 0
    for step, label in enumerate(labels):
        arrives[step] = is_new = rows[step] >= 0 and label != REJECTED
        if is_new:
            events, labelled = events + 1, labelled + (stated[np.uint64(rows[step])] >= 0)
        scored, since_label = scored + (label >= 0), 0 if label >= 0 else since_label + is_new
        # If the last label came before any event had a time, its age counts from the first time.
        if label >= 0 or (is_new and not label_time):
            label_time = times[step]
    return labelled, events - labelled, scored, since_label, label_time


class Totals:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        """By KINDS and by reason of rejection; the labels `scored`; the events `since_label`."""
        self.stated = np.empty(0, np.int32)
        """The label in each row of the current batch, or a negative number."""
        self._before_run: Counter[str] = Counter()
        self._label_time = 0.0

    @property
    def events(self) -> int:
        return self.counts["labelled"] + self.counts["unlabelled"]

    def begin(self, stated: np.ndarray, rejections: Iterable[Rejection]) -> None:
        self.stated = stated
        for rejection in rejections:
            self.counts[rejection.reason] += 1

    def count(self, steps: Steps) -> np.ndarray:
        """Return a flag for each step: its event arrives now, and is not one that has waited."""
        counts, arrives = self.counts, np.empty(len(steps.rows), bool)
        columns = steps.rows, steps.labels, steps.times
        *added, counts["since_label"], self._label_time = _count(
            columns, self.stated, counts["since_label"], self._label_time, arrives
        )
        for name, count in zip(("labelled", "unlabelled", "scored"), added, strict=True):
            counts[name] += count
        return arrives

    def label_age_seconds(self, now: float) -> float | None:
        has_age = self.counts["scored"] and self._label_time
        return max(now - self._label_time, 0.0) if has_age else None

    def read(self, others: Mapping[str, int], this_run: bool) -> Counter[str]:
        """`others` are counted elsewhere. They are added here to get their part of `this_run`."""
        return self.counts + Counter(others) - (self._before_run if this_run else Counter())

    def freeze(self) -> dict[str, Any]:
        return {"counts": dict(sorted((+self.counts).items())), "label_time": self._label_time}

    def restore(self, state: dict[str, Any], others: Mapping[str, int]) -> None:
        self.counts, self._label_time = Counter(state["counts"]), float(state["label_time"])
        self._before_run = self.read(others, this_run=False)
