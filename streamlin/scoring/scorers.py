"""Keeps the scores of one model or baseline. They do not depend on which others run."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamlin.events.examples import REJECTED
from streamlin.join.steps import Steps
from streamlin.learn.decisions import Answers, choose_classes
from streamlin.scoring import outcomes as judge
from streamlin.scoring.outcomes import BIN_PROBABILITIES, OUTCOME, UNTRAINED_BIN
from streamlin.scoring.outlook import Predictions
from streamlin.scoring.ratios import guesses_classes, scores_of
from streamlin.scoring.snapshot import ModelSnapshot, Scores
from streamlin.scoring.tallies import DEFAULT_LIMIT, Counts, Tally, Window
from streamlin.scoring.thresholds import Threshold, guesses
from streamlin.scoring.top_share import TopShare

RECENT_LABELS = Window(5000, 250, DEFAULT_LIMIT, 0.0)
"""The window from which thresholds are chosen, whatever --window is."""

Counted = tuple[Answers, np.ndarray]
"""The answers at some steps, and their outcomes."""


def arriving(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A flag for each step: its event arrives now, and is not one that has waited."""
    return (rows >= 0) & (labels != REJECTED)


class Moment(NamedTuple):
    """What a snapshot is to show."""

    classes: list[str] | None
    """None in a binary task."""
    now: float
    this_run: bool = False
    is_brief: bool = False
    """Leave out what is slow: segments, confusion matrices, and all that needs a histogram."""
    is_biased: tuple[bool, bool] = (False, False)
    """Whether voided events would make some ratios false: over the lifetime, and lately."""
    blocks: bool = False
    """Whether the scorer's own decisions cause the voids, which leaves its precision right."""

    def scores(self, tally: Tally, **options: bool) -> tuple[Scores, Scores]:
        """Over the tally's life or this run, and over its window."""
        size = 2 if self.classes is None else len(self.classes)
        both = [tally.lifetime(size, self.this_run), tally.window(size, self.now)]
        if self.is_brief:
            both = [Counts(cells.sum(axis=2, keepdims=True), loss) for cells, loss in both]
            options["has_confusion"] = False
        lifetime, window = (
            scores_of(counts, self.classes, is_biased=is_biased, blocks=self.blocks, **options)
            for counts, is_biased in zip(both, self.is_biased, strict=True)
        )
        return lifetime, window


class Scorer:
    """Scores a verdict that names a class and gives no probability, as a baseline's does."""

    _BINARY_SHAPE = judge.BINARY_GUESS

    def __init__(self, window: Window, multiclass: bool) -> None:
        self.shape = judge.MULTICLASS if multiclass else self._BINARY_SHAPE
        self.tally = Tally(self.shape, window)

    def count(
        self, verdicts: np.ndarray, decisions: np.ndarray | None, steps: Steps, arrives: np.ndarray
    ) -> Counted:
        classes, outcomes = verdicts.ravel(), np.empty(len(verdicts), OUTCOME)
        judge.judge_classes(classes, steps.labels, self.shape[0], outcomes)
        self.tally.add(outcomes, steps)
        return Answers(classes, classes), outcomes

    def snapshot(self, moment: Moment) -> ModelSnapshot:
        return ModelSnapshot(*moment.scores(self.tally, has_loss=False))

    def freeze(self) -> dict[str, Any]:
        return {"tally": self.tally.freeze()}

    def restore(self, state: dict[str, Any]) -> None:
        self.tally.restore(state["tally"])


class ModelScorer(Scorer):
    """Scores margins. In a binary task, a threshold turns them into `decisions`."""

    _BINARY_SHAPE = judge.BINARY_MODEL

    def __init__(
        self, threshold: float | str, window: Window, multiclass: bool, is_calibrated: bool = False
    ) -> None:
        super().__init__(window, multiclass)
        self._recent = Tally(judge.BINARY_MODEL, RECENT_LABELS)
        self._predictions = Predictions(window.events, is_calibrated)
        self.threshold = Threshold(threshold)
        self.top = TopShare(self.threshold) if self.threshold.rule.kind == "top" else None

    def decide(self, margins: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """1 where a step is predicted positive. Call it once for each step, in order."""
        decisions = (margins > self.threshold.cut).astype(float)
        if self.top:
            steps = np.flatnonzero(arriving(rows, labels) & ~np.isnan(margins[:, 0]))
            decisions[steps, 0] = self.top.flags(margins[steps, 0].astype(float))
        return decisions

    def count(
        self, verdicts: np.ndarray, decisions: np.ndarray | None, steps: Steps, arrives: np.ndarray
    ) -> Counted:
        outcomes, labels = np.empty(len(verdicts), OUTCOME), steps.labels
        if decisions is None:
            answers, probabilities = choose_classes(verdicts)
            judge.judge_classes(answers.classes, labels, self.shape[0], outcomes)
            judge.add_losses(probabilities, labels, outcomes)
            self._predictions.add_classes(answers.classes, probabilities, arrives)
        else:
            answers = Answers(decisions.ravel(), verdicts.ravel())
            arrivals, trained = np.empty(len(verdicts), np.int32), outcomes
            said = answers.margins, answers.classes, self.threshold.cut
            if judge.judge_margins(*said, labels, arrives, outcomes, arrivals):
                # What the model said before its first label is no basis for a threshold.
                trained = outcomes[(answers.margins != 0) | arrives]
            self._recent.add(trained, steps)
            self._predictions.add_cells(arrivals)
        self.tally.add(outcomes, steps)
        return answers, outcomes

    def choose_threshold(self, moves: bool = True) -> None:
        """Unless it `moves`, the rule is shown no labels, and so only sets its next turn."""
        false, true = self.tally.lifetime(2).cells[:, -1].sum(axis=1).tolist()
        latest = self._predictions.latest().sum(axis=0)
        self.threshold.follow(self.histograms() * moves, latest, false, true)

    def histograms(self, scope: str = "recent", now: float = 0.0) -> np.ndarray:
        """The margins of negative and of positive events: `recent`, `window` or `lifetime`."""
        tally = self._recent if scope == "recent" else self.tally
        counts = tally.lifetime(2) if scope == "lifetime" else tally.window(2, now)
        return counts.cells.sum(axis=1)

    def _untrained(self, moment: Moment) -> int:
        """The labelled events that it had to predict before it had learned any label."""
        if moment.classes is not None:
            return int(self.tally.lifetime(len(moment.classes), moment.this_run).cells[:, 0].sum())
        scored, trained = (t.lifetime(2, moment.this_run).cells for t in (self.tally, self._recent))
        # After a migration the recent labels lack earlier ones too, but those had other margins.
        return int(min(scored.sum() - trained.sum(), scored[:, :, UNTRAINED_BIN].sum()))

    def snapshot(self, moment: Moment, has_loss: bool = True) -> ModelSnapshot:
        hints = not self.threshold.follows
        model = ModelSnapshot(
            *moment.scores(self.tally, hints=hints, has_loss=has_loss),
            threshold=self.threshold.value if moment.classes is None else None,
            threshold_rule=self.threshold.rule.name,
            outlook=self._predictions.outlook(moment.classes),
            lifetime_outlook=self._predictions.lifetime_outlook(moment.classes, moment.this_run),
            untrained=self._untrained(moment),
        )
        if moment.is_brief or moment.is_biased[1]:
            return model
        if moment.classes is not None:
            counts = self.tally.window(len(moment.classes), moment.now)
            return msgspec.structs.replace(model, is_guessing=guesses_classes(counts))
        counts, untrained = self._recent.window(2, moment.now), self._untrained(Moment(None, 0.0))
        # With late labels, a model may learn for as long as they take before it is judged.
        has_learned = self._recent.lifetime(2).cells.sum() >= untrained
        return msgspec.structs.replace(
            model,
            recent=scores_of(counts, None, hints=hints),
            expected_tp=float(counts.cells[:, -1].sum(axis=0) @ BIN_PROBABILITIES),
            is_guessing=bool(has_learned) and guesses(counts.cells.sum(axis=1), untrained > 0),
        )

    def freeze(self) -> dict[str, Any]:
        return super().freeze() | {
            "recent": self._recent.freeze(),
            "predictions": self._predictions.freeze(),
            "top": self.top and self.top.freeze(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._recent.restore(state["recent"])
        self._predictions.restore(state["predictions"])
        if self.top and state["top"]:
            self.top.restore(state["top"])
