"""Counts what each model got right, over its life and over a rolling window.

A tally is one array: the summed log loss, a histogram of margins for each label, and the confusion
matrix. Tallies add up, so a window is a running sum, or the sum of its slices of time.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamlin.learn.decisions import SMALLEST_PROBABILITY, decide, probability_of
from streamlin.native.compile import inline, kernel
from streamlin.settings.models import BASELINES
from streamlin.settings.scoring import ScoringOptions

BINS, BIN_SPREAD = 512, 4.0
LOSS, HISTOGRAM, CONFUSION = 0, 1, 1 + 2 * BINS
LOSS_GRAIN = float(1 << 24)
"""Losses are rounded to multiples of 1 / this, so that a window takes them back exactly."""
TIME_SLICES = 100
OUTCOME = np.dtype([("loss", "<u4"), ("bin", "<i2"), ("label", "<i2"), ("prediction", "<i2")])
GUESSERS = len(BASELINES)


class Counts(NamedTuple):
    cuts: np.ndarray
    """For each baseline and model, the margin above which it predicts positive."""
    lifetime: np.ndarray
    slices: np.ndarray
    """The window's tallies by slice of time. A window that counts events has one slice."""
    slice_numbers: np.ndarray
    slice_seconds: float
    ring: np.ndarray
    """The outcomes in a window that counts events."""
    totals: np.ndarray
    """The labelled events ever, and since the window was set."""


def bin_margins(places: np.ndarray) -> np.ndarray:
    """The margins at these places of the histogram, where bin i covers (i, i + 1]."""
    squashed = places / (BINS / 2) - 1
    return BIN_SPREAD * squashed / (1 - np.abs(squashed))


@inline
def _add(tally: np.ndarray, outcome: Any, sides: int, amount: float) -> None:
    """Column 0 of the confusion matrix is for no prediction at all."""
    tally[CONFUSION + outcome.label * (sides + 1) + outcome.prediction + 1] += amount
    tally[LOSS] += outcome.loss * (amount / LOSS_GRAIN)
    if outcome.bin >= 0:
        tally[HISTOGRAM + outcome.label * BINS + outcome.bin] += amount


@inline
def _judge(outcome: Any, margins: np.ndarray, cut: float) -> None:
    outcome.prediction = decide(margins, cut)
    probability = max(probability_of(margins, outcome.label), SMALLEST_PROBABILITY)
    outcome.loss = 0.5 - math.log(probability) * LOSS_GRAIN
    if len(margins) == 1:
        place = (1 + margins[0] / (abs(margins[0]) + BIN_SPREAD)) * (BINS / 2)
        outcome.bin = min(max(math.ceil(place) - 1, 0), BINS - 1)


@kernel
def _count(
    counts: Counts, verdicts: np.ndarray, labels: np.ndarray, times: np.ndarray, errors: np.ndarray
) -> int:
    sides, scored = max(verdicts.shape[2], 2), 0
    place, part = counts.totals[1] % len(counts.ring), 0
    for step, label in enumerate(labels):
        if label < 0:
            continue
        if counts.slice_seconds:
            number = np.floor(times[step] / counts.slice_seconds)
            part = int(number % TIME_SLICES)
            if counts.slice_numbers[part] != number:
                counts.slice_numbers[part] = number
                for model in range(len(verdicts)):
                    counts.slices[part, model, :] = 0
        is_full = not counts.slice_seconds and counts.totals[1] + scored >= len(counts.ring)
        for model in range(len(verdicts)):
            outcome, window = counts.ring[place, model], counts.slices[part, model]
            if is_full:
                _add(window, outcome, sides, -1.0)
            outcome.label, outcome.loss, outcome.bin = label, 0, -1
            if model < GUESSERS:
                outcome.prediction = verdicts[model, step, 0]
            else:
                _judge(outcome, verdicts[model, step], counts.cuts[model])
            _add(window, outcome, sides, 1.0)
            _add(counts.lifetime[model], outcome, sides, 1.0)
        errors[scored] = counts.ring[place, GUESSERS].prediction != label
        scored, place = scored + 1, place + 1 if place + 1 < len(counts.ring) else 0
    counts.totals[0] += scored
    counts.totals[1] += scored
    return scored


class Tallies:
    """For the baselines, then the models."""

    def __init__(self, options: ScoringOptions, cuts: list[float], columns: int) -> None:
        self._window_seconds = seconds = options.window_seconds
        self._window = [seconds, 0 if seconds else int(options.window)]
        models, parts = GUESSERS + len(cuts), TIME_SLICES if seconds else 1
        sides = max(columns, 2)
        size = CONFUSION + sides * (sides + 1)
        self._counts = Counts(
            cuts=np.array([0.0] * GUESSERS + cuts),
            lifetime=np.zeros((models, size)),
            slices=np.zeros((parts, models, size)),
            slice_numbers=np.full(parts, -math.inf),
            slice_seconds=seconds / TIME_SLICES,
            ring=np.zeros((1 if seconds else int(options.window), models), OUTCOME),
            totals=np.zeros(2, np.int64),
        )

    @property
    def labelled(self) -> int:
        return int(self._counts.totals[0])

    def count(self, verdicts: np.ndarray, labels: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Score the steps that have a label. Return whether the first model erred on each."""
        errors = np.empty(len(labels), bool)
        return errors[: _count(self._counts, verdicts, labels, times, errors)]

    def lifetime(self) -> np.ndarray:
        return self._counts.lifetime.copy()

    def window(self, now: float) -> np.ndarray:
        counts = self._counts
        if not self._window_seconds:
            return counts.slices[0].copy()
        live = counts.slice_numbers > np.floor(now / counts.slice_seconds) - TIME_SLICES
        return counts.slices.sum(axis=0, where=live[:, None, None])

    def widen(self, columns: int) -> None:
        counts = self._counts
        self._counts = counts._replace(
            lifetime=_widened(counts.lifetime, columns), slices=_widened(counts.slices, columns)
        )

    def freeze(self) -> dict[str, Any]:
        counts = self._counts
        names = ("lifetime", "slices", "slice_numbers", "totals")
        state = {name: getattr(counts, name).copy() for name in names}
        return state | {"ring": counts.ring[: counts.totals[1]].copy(), "window": self._window}

    def restore(self, state: dict[str, Any]) -> None:
        """A window of another length than the saved one starts empty."""
        counts = self._counts
        counts.lifetime[:], counts.totals[0] = state["lifetime"], state["totals"][0]
        if state["window"] == self._window:
            for name in ("slices", "slice_numbers", "totals", "ring"):
                getattr(counts, name)[: len(state[name])] = state[name]


def confusion_of(tallies: np.ndarray) -> np.ndarray:
    sides = math.isqrt(tallies.shape[-1] - CONFUSION)
    return tallies[..., CONFUSION:].reshape(*tallies.shape[:-1], sides, sides + 1)


def _widened(tallies: np.ndarray, sides: int) -> np.ndarray:
    wide = np.zeros((*tallies.shape[:-1], CONFUSION + sides * (sides + 1)))
    wide[..., :CONFUSION] = tallies[..., :CONFUSION]
    confusion = confusion_of(tallies)
    confusion_of(wide)[tuple(map(slice, confusion.shape))] = confusion
    return wide
