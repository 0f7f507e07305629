"""The thresholds of all models and compared systems, and when they may move."""

import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from streamlin.events.examples import REJECTED, VOID, Verdicts
from streamlin.join.steps import Steps
from streamlin.scoring.scorers import Counted, ModelScorer, Scorer
from streamlin.scoring.snapshot import FEWEST_OF_EACH_LABEL
from streamlin.scoring.tallies import Window
from streamlin.settings.events import EventOptions

DECISION = "{} decision"
"""The name of the verdict that is 1 where a margin was above its threshold."""
VOIDS_WINDOW = Window(5000, 20, 200_000, 0.0)
CLEAR_BIAS = 0.1
"""Scores are biased once the voided share of the predicted positives differs from that of the
predicted negatives by this much."""
SAME_BIAS = 0.9
"""A model and its replica decide almost alike, so either may be the one that blocks."""

log = logging.getLogger(__name__)


class Voids(Scorer):
    """Counts decisions against whether each event was voided (1) or scored (0).

    Voiding at random costs only labels. But where the events that are predicted positive are
    blocked, and so voided, the scored ones lack the true positives, and recall would read 0.
    """

    def count(
        self, verdicts: np.ndarray, decisions: np.ndarray | None, steps: Steps, arrives: np.ndarray
    ) -> Counted:
        voided = np.where(steps.known == VOID, 1, steps.labels.clip(max=0)).astype(np.int32)
        return super().count(verdicts, None, steps._replace(labels=voided), arrives)

    def bias(self, lately: bool) -> float:
        """In standard errors, how far voiding depends on the decision. 0 unless that is clear."""
        counts = self.tally.window(2, 0.0) if lately else self.tally.lifetime(2)
        scored, voided = counts.cells[:, 1:, 0]
        share = voided.sum() / max((events := scored + voided).sum(), 1)
        if not events.all() or (gap := abs(np.diff(voided / events)[0])) <= CLEAR_BIAS:
            return 0.0
        errors = float(gap / np.sqrt(share * (1 - share) * (1 / events).sum()))
        return errors if errors > 4 else 0.0


class Deciders:
    def __init__(self, scorers: Mapping[str, Scorer], events: EventOptions) -> None:
        self._all = {name: one for name, one in scorers.items() if isinstance(one, ModelScorer)}
        self._following = [one for one in self._all.values() if one.threshold.needs_labels]
        self.names = {name: DECISION.format(name) for name in self._all if not events.multiclass}
        """For each verdict that is a margin, the name of the decision on it."""
        voidable = () if events.void_label is None else self.names.values()
        self.voids = {name: Voids(VOIDS_WINDOW, multiclass=False) for name in voidable}

    def is_biased(self, lately: bool) -> bool:
        """Whichever system blocks the likely positives takes them from the scores of all."""
        return any(voids.bias(lately) for voids in self.voids.values())

    def blockers(self) -> set[str]:
        """The systems whose decisions explain the voids best. Only their precision is unbiased."""
        bias = {name: one.bias(True) or one.bias(False) for name, one in self.voids.items()}
        least = SAME_BIAS * max(bias.values(), default=0)
        return {name for name, decision in self.names.items() if bias.get(decision, 0) >= least}

    def decide(self, margins: Verdicts, rows: np.ndarray, labels: np.ndarray) -> Verdicts:
        return {
            decision: self._all[name].decide(margins[name], rows, labels)
            for name, decision in self.names.items()
            if name in margins
        }

    def stretches(self, labels: np.ndarray, holds: Callable[[], bool]) -> Iterator[tuple[int, int]]:
        """Cut steps into stretches in which no threshold moves. Count each before the next."""
        start, steps = 0, np.flatnonzero(labels != REJECTED) if self._following else labels[:0]
        while len(steps):
            size = min(len(steps), *(one.threshold.holds_for for one in self._following))
            end, steps = int(steps[size - 1]) + 1, steps[size:]
            yield start, end
            start = end
            for scorer in self._following:
                scorer.threshold.steps += size
                if not scorer.threshold.holds_for:
                    scorer.choose_threshold(moves=not (holds() or self.is_biased(lately=True)))
        if start < len(labels) or not self._following:
            yield start, len(labels)

    def take_thresholds(self, other: "Deciders") -> None:
        """Under `top`, a scorer that has ranked events of its own keeps its threshold."""
        for name, scorer in self._all.items():
            if not (scorer.top and scorer.top.has_ranked):
                scorer.threshold.cut = other._all[name].threshold.cut

    def freeze(self) -> dict[str, Any]:
        return {name: scorer.threshold.freeze() for name, scorer in self._all.items()}

    def restore(self, state: dict[str, Any]) -> None:
        for name, scorer in self._all.items():
            if not scorer.threshold.restore(state.get(name)):
                scorer.choose_threshold()
                has_labels = scorer.histograms().sum(axis=1).min() >= FEWEST_OF_EACH_LABEL
                if scorer.threshold.needs_labels and not has_labels:
                    log.warning("%s has too few labels for its --threshold: 0.5 for now", name)
