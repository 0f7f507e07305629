"""The history of a field's segments, in periods that hold equal numbers of labels.

When the periods are used up, each two become one, so the history always spans the whole stream.
"""

from typing import Any

import numpy as np

from streamlin.scoring.snapshot import Fall, Period

PERIODS, FIRST_LABELS = 64, 16
TRUE_NEGATIVES, HITS, ERRORS = range(3)
PERIODS_BEFORE = 3
"""A fall is from a level that so many periods have shown."""
CLEAR_FALL, SURE_FALL = 0.8, 5.0
"""A fall leaves at most this share of the F1 to be expected, by this many standard errors."""


class Periods:
    def __init__(self, segments: int, shape: tuple[int, int, int]) -> None:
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

    def _f1(self, share: Any) -> Any:
        """From the share of hits among hits and errors."""
        return 2 * share / (1 + share) if self._is_binary else share

    def history(self, code: int) -> list[Period]:
        return [
            Period(
                labelled_before=index * self._period_labels,
                time=float(self._times[index]) or None,
                labelled=negatives + hits + errors,
                f1=self._f1(hits / (hits + errors)) if hits + errors else None,
            )
            for index, (negatives, hits, errors) in enumerate(self._used[:, code].tolist())
        ]

    def fall(self, code: int) -> Fall | None:
        """The surest of all runs of periods. As far as the other segments fall too, it is drift."""
        sums = self._used[:, :, HITS:].cumsum(axis=0)
        own, others = sums[:, code], sums.sum(axis=1) - sums[:, code]
        previous, last = np.triu_indices(len(sums), 1)
        counts = self._used[:, code, HITS:]
        has_past = counts.any(axis=1).cumsum()[previous] >= PERIODS_BEFORE
        with np.errstate(invalid="ignore", divide="ignore"):
            before, earlier_trials = _shares(own[previous])
            during, trials = _shares(own[last] - own[previous])
            kept = _shares(others[last] - others[previous])[0] / _shares(others[previous])[0]
            expected = before * np.fmin(kept, 1.0)
            pooled = (expected * earlier_trials + during * trials) / (earlier_trials + trials)
            variance = np.maximum(pooled * (1 - pooled), expected * (1 - expected))
            variance *= (1 / trials + 1 / earlier_trials) * _dispersion(counts)
            sureness = (expected - during) / np.sqrt(variance)
        is_fall = (sureness > SURE_FALL) & (self._f1(during) < CLEAR_FALL * self._f1(expected))
        is_fall &= has_past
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
    shares, trials = _shares(counts[counts.any(axis=1)])
    pooled = np.clip((shares[1:] + shares[:-1]) / 2, 0.01, 0.99)
    steps = np.diff(shares) ** 2 / (pooled * (1 - pooled) * (1 / trials[1:] + 1 / trials[:-1]))
    return max(float(np.sort(steps)[:-2].mean()), 1.0) if len(steps) > 2 else 1.0


def _shares(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of hits in each pair of hits and errors, and the pair's sum."""
    trials = counts[:, 0] + counts[:, 1]
    return counts[:, 0] / trials, trials
