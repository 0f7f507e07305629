"""All that is counted of one model or baseline. None of it depends on which others run."""

from statistics import harmonic_mean
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamlin.events.clock import Readings
from streamlin.learn.decisions import Answers, choose_classes
from streamlin.scoring import outcomes as judge
from streamlin.scoring.outcomes import BIN_PROBABILITIES, BINS, OUTCOME
from streamlin.scoring.ratios import guesses_classes, outlook_of, scores_of
from streamlin.scoring.recent import Recent
from streamlin.scoring.snapshot import ModelSnapshot, Scores
from streamlin.scoring.tallies import DEFAULT_LIMIT, Counts, Span, Tally
from streamlin.scoring.thresholds import ENOUGH_TO_JUDGE, Threshold, has_skill, trained
from streamlin.scoring.top_share import TopShare
from streamlin.settings.models import ModelOptions

RECENT_LABELS = Span(5000, 250, DEFAULT_LIMIT, 0.0)
"""The window from which thresholds are chosen, whatever --window is."""
ESTIMATED_EVENTS, ESTIMATED_OF_EACH_LABEL = 5000, 600
LATEST_EVENTS = 2000
"""The share predicted positive must show a change soon, and so rests on fewer."""


class Moment(NamedTuple):
    """What a reader asks about."""

    classes: list[str] | None
    """None in a binary task."""
    now: float
    this_run: bool = False
    is_brief: bool = False
    """Leave out what is slow: segments, confusion matrices, and all that needs a histogram."""
    is_biased: tuple[bool, bool] = (False, False)
    """Whether voided events would make some ratios false: over the lifetime, and lately."""

    def scores(self, tally: Tally, **options: bool) -> tuple[Scores, Scores]:
        """Over the tally's life or this run, and over its window."""
        size = 2 if self.classes is None else len(self.classes)
        both = [tally.lifetime(size, self.this_run), tally.window(size, self.now)]
        if self.is_brief:
            both = [Counts(cells.sum(axis=2, keepdims=True), loss) for cells, loss in both]
            options["has_confusion"] = False
        lifetime, window = (
            scores_of(counts, self.classes, is_biased=is_biased, **options)
            for counts, is_biased in zip(both, self.is_biased, strict=True)
        )
        return lifetime, window


class Truth(NamedTuple):
    """What is known of some steps, beside the verdicts on them."""

    labels: np.ndarray
    arrives: np.ndarray
    """Whether the step's event comes now, and has not waited for its label."""
    clock: Readings


class ClassScorer:
    """For a baseline, or another system, that names a class and gives no probability."""

    def __init__(self, span: Span, multiclass: bool) -> None:
        self._shape = judge.MULTICLASS if multiclass else judge.BINARY_GUESS
        self.tally = Tally(self._shape, span)

    def count(self, guesses: np.ndarray, decisions: np.ndarray | None, truth: Truth) -> None:
        outcomes = np.empty(len(guesses), OUTCOME)
        judge.judge_classes(guesses.ravel(), truth.labels, self._shape[0], outcomes)
        self.tally.add(outcomes, truth.clock)

    def snapshot(self, moment: Moment) -> ModelSnapshot:
        return ModelSnapshot(*moment.scores(self.tally, has_loss=False))

    def freeze(self) -> dict[str, Any]:
        return self.tally.freeze()

    def restore(self, state: dict[str, Any]) -> None:
        self.tally.restore(state)


class ModelScorer:
    def __init__(
        self, threshold: float | str, span: Span, multiclass: bool, is_calibrated: bool = False
    ) -> None:
        """Only a model whose probabilities are meant to be right gets estimates."""
        self._multiclass, self._is_calibrated = multiclass, is_calibrated
        self.shape = judge.MULTICLASS if multiclass else judge.BINARY_MODEL
        self.tally, self._recent = Tally(self.shape, span), Tally(judge.BINARY_MODEL, RECENT_LABELS)
        self.threshold = Threshold(threshold)
        rule = self.threshold.rule
        self._top = TopShare(rule.value) if rule.kind == "top" else None
        self._arrivals = Recent(max(ESTIMATED_EVENTS, span.events), ESTIMATED_OF_EACH_LABEL)

    @classmethod
    def of(cls, model: ModelOptions, span: Span, multiclass: bool) -> "ModelScorer":
        is_calibrated = model.loss in ("logistic", None) and not model.class_weight
        return cls(model.threshold, span, multiclass, is_calibrated)

    def decide(self, margins: np.ndarray, arrives: np.ndarray) -> np.ndarray:
        """1 where a step is predicted positive. Call it once for each step, in order."""
        if self._top is None:
            return (margins > self.threshold.cut).astype(float)
        return self._top.decide(margins, arrives, self.threshold)

    def take_threshold(self, other: "ModelScorer") -> None:
        """Decide as another does. A top share follows its own events, once it has seen enough."""
        if not (self._top and self._top.has_ranked):
            self.threshold.cut = other.threshold.cut

    def count(
        self, margins: np.ndarray, decisions: np.ndarray | None, truth: Truth
    ) -> tuple[Answers, np.ndarray]:
        """Return the model's answers and outcomes. Only a binary task has `decisions`."""
        outcomes = np.empty(len(margins), OUTCOME)
        if decisions is None:
            answers, probabilities = choose_classes(margins)
            judge.judge_classes(answers.classes, truth.labels, self.shape[0], outcomes)
            judge.add_losses(probabilities, truth.labels, outcomes)
            self._arrivals.add_classes(answers.classes, probabilities, truth.arrives)
        else:
            answers = Answers(decisions.ravel(), margins.ravel())
            arrivals = np.empty(len(margins), np.int32)
            verdict = answers.margins, answers.classes, self.threshold.cut
            judge.judge_margins(*verdict, truth.labels, truth.arrives, outcomes, arrivals)
            self._recent.add(outcomes, truth.clock)
            self._arrivals.add_cells(arrivals)
        self.tally.add(outcomes, truth.clock)
        return answers, outcomes

    def steady_classes(self, answers: Answers) -> np.ndarray:
        """At a threshold that stands still, so that only the stream changes the share of errors."""
        return (answers.margins > 0).astype(float) if self.threshold.follows else answers.classes

    def pass_steps(self, steps: int, moves: bool) -> None:
        """Let a threshold that follows the labels move, if it is due to."""
        self.threshold.steps += steps
        if not self.threshold.holds_for:
            self.follow(moves)

    def follow(self, moves: bool = True) -> None:
        false, true = self.tally.lifetime(2).cells[:, -1].sum(axis=1).tolist()
        latest = self._arrivals.newest(LATEST_EVENTS).reshape(2, BINS).sum(axis=0)
        self.threshold.follow(self.histograms() * moves, latest, false, true)

    def histograms(self, scope: str = "recent", now: float = 0.0) -> np.ndarray:
        """The margins of negative and of positive events: `recent`, `window` or `lifetime`."""
        if scope == "recent":
            return self._recent.window(2, now).cells.sum(axis=1)
        counts = self.tally.window(2, now) if scope == "window" else self.tally.lifetime(2)
        return counts.cells.sum(axis=1)

    def snapshot(
        self, moment: Moment, learning_rate: float | None = None, has_loss: bool = True
    ) -> ModelSnapshot:
        arrivals, kind = self._arrivals, (moment.classes, self._is_calibrated)
        outlook, hints = outlook_of(arrivals.latest(), *kind), not self.threshold.follows
        if not self._multiclass:
            latest = outlook_of(arrivals.newest(LATEST_EVENTS), *kind)
            outlook = msgspec.structs.replace(latest, estimated=outlook.estimated)
        return ModelSnapshot(
            *moment.scores(self.tally, hints=hints, has_loss=has_loss),
            learning_rate=learning_rate,
            threshold=None if self._multiclass else self.threshold.value,
            threshold_rule=self.threshold.rule.name,
            outlook=outlook,
            lifetime_outlook=outlook_of(arrivals.lifetime(moment.this_run), *kind),
            **({} if moment.is_brief else self._lately(moment, hints)),
        )

    def _lately(self, moment: Moment, hints: bool) -> dict[str, Any]:
        if moment.classes is not None:
            counts = self.tally.window(len(moment.classes), moment.now)
            return {"is_guessing": guesses_classes(counts)}
        if moment.is_biased[1]:
            return {}
        counts = self._recent.window(2, moment.now)
        histograms = trained(counts.cells.sum(axis=1))
        has_labels = harmonic_mean(histograms.sum(axis=1).tolist()) >= ENOUGH_TO_JUDGE
        return {
            "recent": scores_of(counts, None, hints=hints),
            "expected_tp": float(counts.cells[:, -1].sum(axis=0) @ BIN_PROBABILITIES),
            "is_guessing": has_labels and not has_skill(histograms),
        }

    def freeze(self) -> dict[str, Any]:
        return {
            "tally": self.tally.freeze(),
            "recent": self._recent.freeze(),
            "arrivals": self._arrivals.freeze(),
            "top": self._top and self._top.freeze(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.tally.restore(state["tally"])
        self._recent.restore(state["recent"])
        self._arrivals.restore(state["arrivals"])
        if self._top and state["top"]:
            self._top.restore(state["top"])
