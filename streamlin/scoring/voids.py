"""Tells when voided events bias the scores.

Voiding at random costs only labels. But where the events that are predicted positive are blocked,
and so voided, the scored ones lack the true positives, and recall would read 0.
"""

from typing import Any

import numpy as np

from streamlin.events.clock import Readings
from streamlin.scoring.outcomes import BINARY_GUESS, OUTCOME, judge_classes
from streamlin.scoring.tallies import Span, Tally

LATEST = Span(5000, 20, 200_000, 0.0)
CLEAR_BIAS = 0.1
"""A difference between the shares that are voided of predicted positives and negatives."""


class Voids:
    """A tally of one model's decisions, whose label is whether the event was voided."""

    def __init__(self) -> None:
        self._tally = Tally(BINARY_GUESS, LATEST)

    def count(
        self, decisions: np.ndarray, is_void: np.ndarray, labels: np.ndarray, clock: Readings
    ) -> None:
        outcomes = np.empty(len(labels), OUTCOME)
        kinds = np.where(is_void, 1, np.minimum(labels, 0)).astype(np.int32)
        judge_classes(decisions.ravel(), kinds, 2, outcomes)
        self._tally.add(outcomes, clock)

    def bias(self, lately: bool) -> bool:
        counts = self._tally.window(2, 0.0) if lately else self._tally.lifetime(2)
        scored, voided = counts.cells[:, 1:, 0]
        if not (events := scored + voided).all():
            return False
        share, gap = voided.sum() / events.sum(), abs(np.diff(voided / events)[0])
        return bool(gap > max(CLEAR_BIAS, 4 * np.sqrt(share * (1 - share) * (1 / events).sum())))

    def freeze(self) -> dict[str, Any]:
        return self._tally.freeze()

    def restore(self, state: dict[str, Any]) -> None:
        self._tally.restore(state)
