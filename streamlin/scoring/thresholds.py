"""Chooses thresholds from histograms of the margins of negative and of positive events."""

import math
from statistics import harmonic_mean
from typing import Any

import numpy as np

from streamlin.learn.decisions import logistic, logit
from streamlin.scoring.outcomes import BINS, bin_margins
from streamlin.scoring.snapshot import FEWEST_OF_EACH_LABEL
from streamlin.settings.scoring import ThresholdRule

CUTS = bin_margins(np.arange(1, BINS))
"""The edges between the bins. A cut is a threshold as a margin, which cannot round to 0 or 1."""
THRESHOLDS = logistic(CUTS)
ENOUGH_TO_JUDGE = 180
"""It takes so many of each label, or half as many of a rare one, to say that a model guesses."""
F1_PLATEAU = 0.02
"""An F1 within this share of the highest is as good, for all that a sample can tell."""
SURGE = 3
"""Below 0.5, a cut may flag at most this many times the share that it flags of recent labels."""
WARM_POSITIVES, POSITIVES_PER_STEP = 100, 7
"""Until there are 100 positive labels, a rule flags at most twice the share of positives, and once
more for every 7 of them beyond 14."""
SHORTEST_HOLD, LONGEST_HOLD = 16, 2048
"""A rule's choice holds for a sixteenth of the steps so far, within these bounds."""


def flagged(histograms: np.ndarray) -> np.ndarray:
    """The false and the true positives at each of the CUTS."""
    return histograms[:, :0:-1].cumsum(axis=1)[:, ::-1]


def roc_auc(histograms: np.ndarray) -> float | None:
    """The chance that a positive outranks a negative. Within a bin it is a half."""
    negatives, positives = histograms.astype(float)
    pairs = negatives.sum() * positives.sum()
    return float(positives @ (negatives.cumsum() - negatives / 2) / pairs) if pairs else None


def _has_skill(histograms: np.ndarray) -> bool:
    """Whether the ROC AUC is three standard errors above that of a guess (Mann-Whitney)."""
    negatives, positives = histograms.sum(axis=1).tolist()
    variance = (negatives + positives + 1) / max(12 * negatives * positives, 1)
    return (roc_auc(histograms) or 0) - 0.5 > 3 * math.sqrt(variance)


def guesses(histograms: np.ndarray, labels_are_late: bool) -> bool:
    """Whether enough labels show no skill. Late ones need to be twice as many, as the first of
    them are for predictions that the model made when it had hardly learned."""
    labels = harmonic_mean(histograms.sum(axis=1).tolist())
    return labels >= ENOUGH_TO_JUDGE * (1 + labels_are_late) and not _has_skill(histograms)


def choose(histograms: np.ndarray, rule: ThresholdRule, debt: float = 0.0) -> int | None:
    """The index of the cut that suits a rule best, or None on too few labels.

    A goal of precision is to be exceeded by `debt` true positives, if it can be.
    """
    negatives, positives = histograms.sum(axis=1)
    if min(negatives, positives) < FEWEST_OF_EACH_LABEL:
        return None
    false, true = flagged(histograms)
    if rule.kind == "top":
        return int(np.argmax(false + true <= rule.value * (negatives + positives)))
    if rule.kind == "recall":
        # The k-th highest of n positives is expected to have k / (n + 1) of later ones above it.
        enough = min(rule.value * (positives + 1), positives)
        return max(int(np.count_nonzero(true >= enough)) - 1, 0)
    if rule.kind == "precision":
        surplus = true - rule.value * (true + false)
        return int((surplus >= min(debt, surplus.max())).argmax())
    f1 = 2 * true / (true + false + positives)
    plateau = np.flatnonzero(f1 >= f1.max() * (1 - F1_PLATEAU))
    # Its middle is measured in events flagged, so that empty bins make no difference.
    sizes = (true + false)[plateau]
    distances = np.abs(sizes - (sizes[0] + sizes[-1]) / 2)
    nearest = plateau[distances == distances.min()]
    return int(nearest[len(nearest) // 2])


def _lowest_cut(histograms: np.ndarray, index: int, latest: np.ndarray) -> float:
    """The lowest cut that does not flood the `latest` events with flags. A choice rests on few
    positives at first, and late labels tell of margins that the model no longer gives."""
    labelled, positives = histograms.sum(), histograms[1].sum()
    share = SURGE * flagged(histograms)[:, index].sum() / labelled
    if positives < WARM_POSITIVES:
        share = min(share, max(2, positives / POSITIVES_PER_STEP) * positives / labelled)
    fits = flagged(latest[None])[0] <= share * latest.sum()
    return min(float(CUTS[fits.argmax()]), 0.0)


class Threshold:
    """The threshold in effect. A rule moves it at fixed counts of steps, whatever the batches."""

    def __init__(self, setting: float | str) -> None:
        self.rule = ThresholdRule.of(setting)
        self.follows = self.rule.name is not None
        self.needs_labels = self.follows and self.rule.kind != "top"
        self.cut = 0.0 if self.follows else logit(self.rule.value)
        self.steps = self._due = 0
        self._debt = self._shortfall = 0.0

    @property
    def value(self) -> float:
        return float(logistic(np.array(self.cut))) if self.follows else self.rule.value

    @property
    def holds_for(self) -> int:
        """The steps until it may move."""
        return max(self._due, SHORTEST_HOLD) - self.steps

    def follow(self, histograms: np.ndarray, latest: np.ndarray, false: int, true: int) -> None:
        """Choose again. `latest` is the histogram of the latest events, labelled or not. `false`
        and `true` are the model's false and true positives over its life.

        The lowest cut that reached a precision did so partly by luck, and falls short of it later
        on. So the true positives that were missed are made up for, up to two standard errors.
        """
        shortfall = self.rule.value * (false + true) - true
        most = 2 * math.sqrt(histograms[1].sum())
        if self._due:
            self._debt = min(max(self._debt + shortfall - self._shortfall, -most), most)
        self._shortfall = shortfall
        index = choose(histograms, self.rule, self._debt)
        if index is not None and not self.needs_labels:
            self.cut = float(CUTS[index])
        elif index is not None and _has_skill(histograms):
            self.cut = max(float(CUTS[index]), _lowest_cut(histograms, index, latest))
        self._due = self.steps + min(max(self.steps // 16, SHORTEST_HOLD), LONGEST_HOLD)

    def freeze(self) -> dict[str, Any]:
        progress = [self.steps, self._due, self._debt, self._shortfall]
        return {"rule": self.rule.name, "cut": self.cut, "progress": progress}

    def restore(self, state: dict[str, Any] | None) -> bool:
        """Return False if the rule is new to the state, and so has yet to choose."""
        if self.follows and state and state["rule"] == self.rule.name:
            self.cut = state["cut"]
            self.steps, self._due, self._debt, self._shortfall = state["progress"]
            return True
        return not self.follows
