"""Counts the records of a stream: events, labels and rejections."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from streamlin.events.batch import Rejection
from streamlin.native.compile import kernel
from streamlin.scoring.scorers import Truth

KINDS = ("labelled", "unlabelled", "late_label")


@kernel
def _count(
    rows: np.ndarray, stated: np.ndarray, truth: Truth, since_label: int, label_time: float
) -> tuple[int, int, int, int, float]:
    events = labelled = scored = 0
    for step, label in enumerate(truth.labels):
        arrives = truth.arrives[step]
        if arrives:
            events, labelled = events + 1, labelled + (stated[np.uint64(rows[step])] >= 0)
        scored, since_label = scored + (label >= 0), 0 if label >= 0 else since_label + arrives
        # A label from before the stream had a time is as old as its first time, or older.
        if label >= 0 or (arrives and not label_time):
            label_time = truth.clock.times[step]
    return labelled, events - labelled, scored, since_label, label_time


class Totals:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        """By KINDS and by reason of rejection; the labels `scored`; the events `since_label`."""
        self.stated = np.empty(0, np.int32)
        """The class that each row of the current batch states."""
        self._before_run: Counter[str] = Counter()
        self._label_time = 0.0

    @property
    def events(self) -> int:
        return self.counts["labelled"] + self.counts["unlabelled"]

    def begin(self, stated: np.ndarray, rejections: Iterable[Rejection]) -> None:
        self.stated = stated
        self.counts.update(rejection.reason for rejection in rejections)

    def count(self, rows: np.ndarray, truth: Truth) -> None:
        *added, self.counts["since_label"], self._label_time = _count(
            rows, self.stated, truth, self.counts["since_label"], self._label_time
        )
        for name, count in zip(("labelled", "unlabelled", "scored"), added, strict=True):
            self.counts[name] += count

    def label_age_seconds(self, now: float) -> float | None:
        has_age = self.counts["scored"] and self._label_time
        return max(now - self._label_time, 0.0) if has_age else None

    def read(self, others: Mapping[str, int], this_run: bool) -> Counter[str]:
        """With some `others` that are counted elsewhere."""
        return self.counts + Counter(others) - (self._before_run if this_run else Counter())

    def freeze(self) -> dict[str, Any]:
        return {"counts": dict(sorted((+self.counts).items())), "label_time": self._label_time}

    def restore(self, state: dict[str, Any], others: Mapping[str, int]) -> None:
        self.counts, self._label_time = Counter(state["counts"]), float(state["label_time"])
        self._before_run = self.read(others, this_run=False)
