"""The history of a field's segments, in periods that hold equal numbers of labels.

When the periods are used up, each two become one, so the history always spans the whole stream.
"""

from itertools import count
from typing import Any

import numpy as np

from streamlin.scoring.snapshot import Fall, Period
from streamlin.scoring.tallies import Shape

PERIODS, FIRST_LABELS = 64, 16
TRUE_NEGATIVES, HITS, ERRORS = range(3)
PERIODS_BEFORE = 3
"""A segment needs this many periods of history before it can be said to fall."""
CLEAR_FALL, SURE_FALL = 0.5, 5.5
"""In a fall a segment keeps at most half of its skill, and drops by this many standard errors."""


class Periods:
    def __init__(self, segments: int, shape: Shape) -> None:
        """`shape` is that of the tallies whose cells are counted."""
        self._counts = np.zeros((PERIODS, segments, 3), np.int64)
        self._times = np.zeros(PERIODS)
        self._labels, self._period_labels = 0, FIRST_LABELS
        self._shape, self._is_binary = shape, shape[0] == 2

    def add(self, codes: np.ndarray, cells: np.ndarray, times: np.ndarray) -> None:
        """Count outcomes, each with the code of its segment."""
        while self._labels + len(cells) > PERIODS * self._period_labels:
            merged = self._counts[::2] + self._counts[1::2]
            self._counts = np.concatenate([merged, 0 * merged])
            self._times[: PERIODS // 2] = self._times[::2]
            self._period_labels *= 2
        labels, sides = np.divmod(cells // self._shape[2], self._shape[1])
        kinds = np.where(sides - 1 == labels, (labels > 0) | (not self._is_binary), ERRORS)
        periods = (self._labels + np.arange(len(cells))) // self._period_labels
        np.add.at(self._counts.ravel(), (periods * self._counts.shape[1] + codes) * 3 + kinds, 1)
        firsts = slice(-self._labels % self._period_labels, None, self._period_labels)
        self._times[periods[firsts]] = times[firsts]
        self._labels += len(cells)

    @property
    def _used(self) -> np.ndarray:
        return self._counts[: -(-self._labels // self._period_labels)]

    def _f1(self, counts: np.ndarray) -> np.ndarray:
        hits = counts[..., HITS] * (2 if self._is_binary else 1)
        return hits / (hits + counts[..., ERRORS])

    def _skill(self, counts: np.ndarray) -> np.ndarray:
        """F1, rescaled so that a guess gets 0 (Scott's pi). With many classes, the accuracy."""
        of_a_guess = (
            (counts[:, HITS] + counts[:, ERRORS] / 2) / counts.sum(axis=1) * self._is_binary
        )
        return (self._f1(counts) - of_a_guess) / (1 - of_a_guess)

    @np.errstate(invalid="ignore")
    def history(self, code: int, labelled: int) -> list[Period]:
        """The last period ends at the stream's label number `labelled`."""
        counts, starts = self._used[:, code], count(labelled - self._labels, self._period_labels)
        columns = self._times.tolist(), counts.sum(axis=1).tolist(), self._f1(counts).tolist()
        return [
            Period(start, time or None, events, f1 if f1 >= 0 else None)
            for start, time, events, f1 in zip(starts, *columns, strict=False)
        ]

    @np.errstate(invalid="ignore", divide="ignore")
    def fall(self, code: int) -> Fall | None:
        """Test every run of periods against all that came before it, and give the surest fall.

        What the other segments lost in the same run is drift, and is not held against this one.
        """
        sums, counts = self._used.cumsum(axis=0), self._used[:, code]
        own, others = sums[:, code], sums.sum(axis=1) - sums[:, code]
        previous, last = np.triu_indices(len(sums), 1)
        before, during = own[previous], own[last] - own[previous]
        (earlier, earlier_trials), (share, trials) = _shares(before), _shares(during)
        kept = np.fmin(
            _shares(others[last] - others[previous])[0] / _shares(others[previous])[0], 1
        )
        expected = earlier * kept
        pooled = (expected * earlier_trials + share * trials) / (earlier_trials + trials)
        variance = np.maximum(pooled * (1 - pooled), expected * (1 - expected))
        variance *= (1 / trials + 1 / earlier_trials) * _dispersion(counts)
        sureness = (expected - share) / np.sqrt(variance)
        has_past = counts[:, HITS:].any(axis=1).cumsum()[previous] >= PERIODS_BEFORE
        is_fall = has_past & (sureness > SURE_FALL)
        is_fall &= self._skill(during) < CLEAR_FALL * kept * self._skill(before)
        # F1 also falls when positives become rarer, but then the error rate falls too.
        is_fall &= _error_rate(during) > _error_rate(before)
        if not is_fall.any():
            return None
        run = np.where(is_fall, sureness, 0).argmax()
        ratios = float(self._f1(before[run])), float(self._f1(during[run]))
        return Fall(int(previous[run]) + 1, int(last[run]), *ratios)

    def freeze(self) -> dict[str, Any]:
        counts, times = self._used.copy(), self._times[: len(self._used)].copy()
        return {"counts": counts, "times": times, "labels": [self._labels, self._period_labels]}

    def restore(self, state: dict[str, Any]) -> None:
        used = len(state["counts"])
        self._counts[:used], self._times[:used] = state["counts"], state["times"]
        self._labels, self._period_labels = state["labels"]


def _dispersion(counts: np.ndarray) -> float:
    """How much more a share varies from one period to the next than chance explains. The two
    largest steps are left out, since they may be the ends of a fall."""
    shares, trials = _shares(counts[counts[:, HITS:].any(axis=1)])
    pooled = np.clip((shares[1:] + shares[:-1]) / 2, 0.01, 0.99)
    steps = np.diff(shares) ** 2 / (pooled * (1 - pooled) * (1 / trials[1:] + 1 / trials[:-1]))
    return max(float(np.sort(steps)[:-2].mean()), 1.0) if len(steps) > 2 else 1.0


def _error_rate(counts: np.ndarray) -> np.ndarray:
    return counts[:, ERRORS] / counts.sum(axis=1)


def _shares(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of hits among the hits and errors, and how many those are."""
    trials = counts[:, HITS] + counts[:, ERRORS]
    return counts[:, HITS] / trials, trials
