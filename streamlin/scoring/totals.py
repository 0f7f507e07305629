"""Counts the records of a stream: events, labels and rejections."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from streamlin.events.batch import Rejection
from streamlin.scoring.scorers import Truth

KINDS = ("labelled", "unlabelled", "late_label")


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
        arriving, scored = rows[truth.arrives], np.flatnonzero(truth.labels >= 0)
        labelled, after_label = int(np.count_nonzero(self.stated[arriving] >= 0)), 0
        self.counts["labelled"] += labelled
        self.counts["unlabelled"] += len(arriving) - labelled
        self.counts["scored"] += len(scored)
        if len(scored):
            self.counts["since_label"], after_label = 0, scored[-1] + 1
            self._label_time = float(truth.clock.times[scored[-1]])
        self.counts["since_label"] += int(np.count_nonzero(truth.arrives[after_label:]))
        if not self._label_time:  # A label without a time is as old as the next time, or older.
            times = (truth.clock.times * truth.arrives)[after_label:]
            self._label_time = float(times[times != 0][:1].sum())

    def label_age_seconds(self, now: float) -> float | None:
        has_age = self.counts["scored"] and self._label_time
        return max(now - self._label_time, 0.0) if has_age else None

    def read(self, others: Mapping[str, int], this_run: bool) -> Counter[str]:
        """With some `others` that are counted elsewhere."""
        return self.counts + Counter(others) - (self._before_run if this_run else Counter())

    def freeze(self) -> dict[str, Any]:
        return {"counts": dict(sorted((+self.counts).items())), "label_time": self._label_time}

    def restore(self, state: dict[str, Any], others: Mapping[str, int]) -> None:
        self.counts, self._label_time = Counter(state["counts"]), state["label_time"]
        self._before_run = self.read(others, this_run=False)
