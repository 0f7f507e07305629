"""The served model's scores for each value of one field."""

from typing import Any

import numpy as np
import pyarrow as pa

from streamlin.events.clock import Readings
from streamlin.findings import shortened
from streamlin.native.arrow import values_of
from streamlin.scoring.periods import Periods
from streamlin.scoring.scorers import Moment
from streamlin.scoring.snapshot import SegmentSnapshot, worst_first
from streamlin.scoring.tallies import Span, Tally

MAX_VALUES, LONGEST_VALUE = 50, 100
MOST_IN_WINDOW = 100_000
MOST_CLASSES_IN_CONFUSION = 32
"""Beyond this, a matrix for every value would dwarf the rest of a snapshot."""
OTHER, MISSING, UNSEEN = 0, 1, -1
FIRST_VALUES = ["other", "(missing)"]


class Segments:
    """The first values to arrive get a code and a tally each, and later ones share `other`'s."""

    def __init__(self, shape: tuple[int, int, int], span: Span, keeps_case: bool) -> None:
        self._shape, self._span = shape, span.within(MOST_IN_WINDOW)
        self._key = str if keeps_case else str.lower
        self._values: list[str] = []
        self._codes: dict[str, int] = {}
        self._name(FIRST_VALUES)
        self.forget_scores()

    def forget_scores(self) -> None:
        """The codes stay, since waiting events carry them."""
        self._tallies: dict[int, Tally] = {}
        self._periods = Periods(len(FIRST_VALUES) + MAX_VALUES, self._shape)

    def _name(self, values: list[str]) -> None:
        for value in values:
            self._codes.setdefault(self._key(value), len(self._values))
            self._values.append(value)

    def read(self, text: pa.StringArray) -> None:
        """Take the field's column of the next batch."""
        encoded = text.dictionary_encode()
        values = encoded.dictionary.to_pylist()
        self._distinct = [shortened(value or "", LONGEST_VALUE) for value in values]
        known = [self._codes.get(self._key(value), UNSEEN) for value in self._distinct]
        self._distinct_codes = np.array([*known, MISSING])
        self._indexes = values_of(encoded.indices, np.int32, len(known))

    def codes(self, rows: np.ndarray, arrives: np.ndarray) -> np.ndarray:
        """A verdict for each step: the code of the value in its row, if its event arrives now."""
        codes = np.full((len(rows), 1), np.nan)
        if not arrives.any():
            return codes
        indexes = self._indexes[rows[arrives]]
        for index in dict.fromkeys(indexes[self._distinct_codes[indexes] == UNSEEN].tolist()):
            value = self._distinct[index]
            if self._key(value) not in self._codes:
                if len(self._values) == len(FIRST_VALUES) + MAX_VALUES:
                    continue
                self._name([value])
            self._distinct_codes[index] = self._codes[self._key(value)]
        codes[arrives, 0] = np.maximum(self._distinct_codes[indexes], OTHER)
        return codes

    def count(
        self, codes: np.ndarray, outcomes: np.ndarray, times: np.ndarray, dates: np.ndarray
    ) -> None:
        """`times` move a time window, and `dates`, which may be 0, go into the history."""
        steps = np.flatnonzero((outcomes["cell"] >= 0) & (codes[:, 0] >= 0))
        scored = codes[steps, 0].astype(np.uint8)
        self._periods.add(scored, outcomes["cell"][steps], dates[steps])
        steps = steps[np.argsort(scored, kind="stable")]
        # A segment's next event may be far off, and so cannot settle a time that is in doubt.
        outcomes, times, doubted = outcomes.take(steps), times[steps], np.zeros(len(steps), bool)
        start = 0
        for code, size in enumerate(np.bincount(scored).tolist()):
            if size:
                own, start = slice(start, start + size), start + size
                self._tally(code).add(outcomes[own], Readings(times[own], doubted[own]))

    def _tally(self, code: int) -> Tally:
        if code not in self._tallies:
            self._tallies[code] = Tally(self._shape, self._span)
        return self._tallies[code]

    def snapshot(self, moment: Moment) -> dict[str, SegmentSnapshot]:
        has_confusion = len(moment.classes or ()) <= MOST_CLASSES_IN_CONFUSION
        has_history = not any(moment.is_biased)
        segments = {
            self._values[code]: SegmentSnapshot(
                *moment.scores(tally, has_confusion=has_confusion),
                history=self._periods.history(code) if has_history else [],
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
        self._name(state["values"])
        for code, tally in state.get("tallies", ()):
            self._tally(code).restore(tally)
        if "periods" in state:
            self._periods.restore(state["periods"])
