"""Chooses thresholds from histograms of the margins of negative and of positive events."""

import math
from typing import Any

import numpy as np

from streamlin.learn.decisions import logistic, logit
from streamlin.scoring.outcomes import BINS, bin_margins
from streamlin.settings.scoring import ThresholdRule

CUTS = bin_margins(np.arange(1, BINS))
"""The edges between the bins. A cut is a threshold as a margin, which cannot round to 0 or 1."""
THRESHOLDS = logistic(CUTS)
FEWEST_OF_EACH_LABEL = 5
F1_PLATEAU = 0.02
"""An F1 within this share of the highest is as good, for all that a sample can tell."""
SHORTEST_HOLD, LONGEST_HOLD = 16, 2048
"""A rule's choice holds for a sixteenth of the steps so far, within these bounds."""


def flagged(histograms: np.ndarray) -> np.ndarray:
    """The false and the true positives at each of the CUTS."""
    return histograms[:, :0:-1].cumsum(axis=1)[:, ::-1]


def choose(histograms: np.ndarray, rule: ThresholdRule, debt: float = 0.0) -> int | None:
    """The index of the cut that suits a rule best, or None on too few labels.

    A goal of precision is to be exceeded by `debt` true positives, if it can be.
    """
    negatives, positives = histograms.sum(axis=1)
    if min(negatives, positives) < FEWEST_OF_EACH_LABEL:
        return None
    false, true = flagged(histograms)
    if rule.kind == "recall":
        # The k-th highest of n positives is expected to have k / (n + 1) of later ones above it.
        enough = min(rule.value * (positives + 1), positives)
        return max(int(np.count_nonzero(true >= enough)) - 1, 0)
    if rule.kind == "precision":
        surplus = true - rule.value * (true + false)
        return int((surplus >= min(debt, surplus.max())).argmax())
    f1 = 2 * true / (true + false + positives)
    plateau = np.flatnonzero(f1 >= f1.max() * (1 - F1_PLATEAU))
    # The middle by events flagged: by cuts, a stretch that holds no events would count.
    sizes = (true + false)[plateau]
    distances = np.abs(sizes - (sizes[0] + sizes[-1]) / 2)
    nearest = plateau[distances == distances.min()]
    return int(nearest[len(nearest) // 2])


class Threshold:
    """The threshold in effect. A rule moves it at fixed counts of steps, whatever the batches."""

    def __init__(self, setting: float | str) -> None:
        self.rule = ThresholdRule.of(setting)
        self.follows = self.rule.name is not None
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

    def follow(self, histograms: np.ndarray, false: int, true: int) -> None:
        """Choose again. The model has had so many false and true positives in its life.

        The lowest cut that reached a precision did so partly by luck, and falls short of it later
        on. So what was missed is a debt, of which about what chance could explain is kept.
        """
        shortfall, most = (
            self.rule.value * (false + true) - true,
            2 * math.sqrt(histograms[1].sum()),
        )
        if self._due:
            self._debt = min(max(self._debt + shortfall - self._shortfall, -most), most)
        self._shortfall = shortfall
        if (index := choose(histograms, self.rule, self._debt)) is not None:
            self.cut = float(CUTS[index])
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
