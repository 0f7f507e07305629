"""Tells when voided events bias the scores.

Voiding at random costs only labels. But where the events that are predicted positive are blocked,
and so voided, the scored ones lack the true positives, and recall would read 0.
"""

import numpy as np

from streamlin.scoring.scorers import ClassScorer
from streamlin.scoring.tallies import Span

LATEST = Span(5000, 20, 200_000, 0.0)
CLEAR_BIAS = 0.1
"""A difference between the shares that are voided of predicted positives and negatives."""


class Voids(ClassScorer):
    """Counts one model's decisions against whether each event was voided (1) or scored (0)."""

    def __init__(self) -> None:
        super().__init__(LATEST, multiclass=False)

    def bias(self, lately: bool) -> bool:
        counts = self.tally.window(2, 0.0) if lately else self.tally.lifetime(2)
        scored, voided = counts.cells[:, 1:, 0]
        if not (events := scored + voided).all():
            return False
        share, gap = voided.sum() / events.sum(), abs(np.diff(voided / events)[0])
        return bool(gap > max(CLEAR_BIAS, 4 * np.sqrt(share * (1 - share) * (1 / events).sum())))
