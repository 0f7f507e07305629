"""The served model's scores for each value of one field."""

from collections import defaultdict
from typing import Any

import numpy as np

from streamlin.events.batch import Batch
from streamlin.events.clock import ClockTimes
from streamlin.events.labels import distinct
from streamlin.events.roles import field_text
from streamlin.findings import shortened
from streamlin.scoring.periods import Periods
from streamlin.scoring.scorers import Moment
from streamlin.scoring.snapshot import SegmentSnapshot, worst_first
from streamlin.scoring.tallies import Shape, Tally, Window
from streamlin.settings.pipeline import Settings

MAX_VALUES, LONGEST_VALUE = 50, 100
MOST_IN_WINDOW = 100_000
MOST_CLASSES_IN_CONFUSION = 32
"""Beyond this, a matrix for every value would dwarf the rest of a snapshot."""
OTHER, MISSING, UNSEEN = 0, 1, -1
FIRST_VALUES = ["other", "(missing)"]
MOST_CODES = len(FIRST_VALUES) + MAX_VALUES


class Segments:
    """The first values to arrive get a code and a tally each, and later ones share `other`'s."""

    def __init__(self, field: str, shape: Shape, window: Window, settings: Settings) -> None:
        self.field, self._shape, self._window = field, shape, window.within(MOST_IN_WINDOW)
        self._key = str if settings.features.keep_case else str.lower
        self._has_dates = bool(settings.events.time)
        self._values = list(FIRST_VALUES)
        self._codes = {value: code for code, value in enumerate(FIRST_VALUES)}
        self.forget_scores()

    def forget_scores(self) -> None:
        """The codes stay, since waiting events carry them."""
        self._tallies: dict[int, Tally] = defaultdict(lambda: Tally(self._shape, self._window))
        self._periods = Periods(MOST_CODES, self._shape)

    def _code(self, value: str) -> int:
        if self._key(value) not in self._codes and len(self._values) < MOST_CODES:
            self._codes[self._key(value)] = len(self._values)
            self._values.append(value)
        return self._codes.get(self._key(value), OTHER)

    def read(self, batch: Batch) -> None:
        values, self._indices = distinct(field_text(batch, self.field))
        self._distinct = [shortened(value, LONGEST_VALUE) for value in values]
        unseen = UNSEEN if len(self._values) < MOST_CODES else OTHER
        known = [self._codes.get(self._key(value), unseen) for value in self._distinct]
        self._distinct_codes = np.array([*known, MISSING])

    def verdicts(self, rows: np.ndarray) -> np.ndarray:
        """The codes of the values in these rows of the batch, whose events arrive now."""
        indices = self._indices[rows]
        for index in dict.fromkeys(indices[self._distinct_codes[indices] == UNSEEN].tolist()):
            self._distinct_codes[index] = self._code(self._distinct[index])
        return self._distinct_codes[indices]

    def count(self, codes: np.ndarray, outcomes: np.ndarray, times: np.ndarray) -> None:
        steps = np.flatnonzero((outcomes["cell"] >= 0) & (codes[:, 0] >= 0))
        scored = codes[steps, 0].astype(np.uint8)
        self._periods.add(scored, outcomes["cell"][steps], times[steps] * self._has_dates)
        steps = steps[np.argsort(scored, kind="stable")]
        # Only the very next event can confirm a jump in time, and it may be of another segment.
        times, doubted = times[steps], np.zeros(len(steps), bool)
        outcomes, start = outcomes.take(steps), 0
        for code, size in enumerate(np.bincount(scored).tolist()):
            if size:
                own, start = slice(start, start + size), start + size
                self._tallies[code].add(outcomes[own], ClockTimes(times[own], doubted[own]))

    def snapshot(self, moment: Moment, labelled: int) -> dict[str, SegmentSnapshot]:
        """The stream has had `labelled` labels, some of them perhaps before these segments."""
        has_confusion = len(moment.classes or ()) <= MOST_CLASSES_IN_CONFUSION
        has_history = not any(moment.is_biased)
        segments = {
            self._values[code]: SegmentSnapshot(
                *moment.scores(tally, has_confusion=has_confusion),
                history=self._periods.history(code, labelled) if has_history else [],
                fall=self._periods.fall(code) if has_history else None,
            )
            for code, tally in sorted(self._tallies.items())
        }
        return worst_first(segments)

    def freeze(self) -> dict[str, Any]:
        return {
            "values": self._values[len(FIRST_VALUES) :],
            "tallies": [[code, tally.freeze()] for code, tally in sorted(self._tallies.items())],
            "periods": self._periods.freeze(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """A field that had been dropped from --segment has only its values."""
        self._values += state["values"]
        self._codes = {self._key(value): code for code, value in enumerate(self._values)}
        for code, tally in state.get("tallies", ()):
            self._tallies[code].restore(tally)
        if "periods" in state:
            self._periods.restore(state["periods"])
