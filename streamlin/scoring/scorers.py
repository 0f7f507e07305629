"""All that is counted of one model or baseline. None of it depends on which others run."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamlin.events.clock import Readings
from streamlin.learn.decisions import Answers, choose_classes
from streamlin.scoring import outcomes as judge
from streamlin.scoring.outcomes import BIN_PROBABILITIES, BINS, OUTCOME
from streamlin.scoring.ratios import outlook_of, scores_of
from streamlin.scoring.recent import Recent
from streamlin.scoring.snapshot import ModelSnapshot, Scores
from streamlin.scoring.tallies import Counts, Span, Tally
from streamlin.scoring.thresholds import Threshold
from streamlin.settings.models import ModelOptions

RECENT_EVENTS, FOR_ESTIMATES, FOR_THRESHOLDS = 5000, 600, 240
"""What estimates and thresholds rest on: so many events, and so many of each label."""
LATEST_EVENTS = 2000
"""The share predicted positive must show a change soon, and so rests on fewer."""
CHANCE_BY_LABEL = np.repeat([0.0, 1.0], BINS)
CHANCE_BY_DECISION = np.tile(BIN_PROBABILITIES, 2)


class Moment(NamedTuple):
    """What a reader asks about."""

    classes: list[str] | None
    """None in a binary task."""
    now: float
    this_run: bool = False
    is_brief: bool = False
    """Leave out what is slow: segments, confusion matrices, and all that needs a histogram."""

    def scores(self, tally: Tally, **options: bool) -> tuple[Scores, Scores]:
        """Over the tally's life or this run, and over its window."""
        size = 2 if self.classes is None else len(self.classes)
        both = [tally.lifetime(size, self.this_run), tally.window(size, self.now)]
        if self.is_brief:
            both = [Counts(cells.sum(axis=2, keepdims=True), loss) for cells, loss in both]
            options["has_confusion"] = False
        lifetime, window = (scores_of(counts, self.classes, **options) for counts in both)
        return lifetime, window


class Truth(NamedTuple):
    """What is known of some steps, beside the verdicts on them."""

    labels: np.ndarray
    arrives: np.ndarray
    """Whether the step's event comes now, and has not waited for its label."""
    clock: Readings


class BaselineScorer:
    def __init__(self, span: Span, multiclass: bool) -> None:
        self._shape = judge.MULTICLASS if multiclass else judge.BINARY_GUESS
        self.tally = Tally(self._shape, span)

    def count(self, guesses: np.ndarray, truth: Truth) -> None:
        outcomes = np.empty(len(guesses), OUTCOME)
        judge.judge_classes(guesses.ravel(), truth.labels, self._shape[0], outcomes)
        self.tally.add(outcomes, truth.clock)

    def snapshot(self, moment: Moment) -> ModelSnapshot:
        return ModelSnapshot(*moment.scores(self.tally, has_loss=False))


class ModelScorer:
    def __init__(self, options: ModelOptions, span: Span, multiclass: bool) -> None:
        self._multiclass = multiclass
        self.shape = judge.MULTICLASS if multiclass else judge.BINARY_MODEL
        self.tally = Tally(self.shape, span)
        self.threshold = Threshold(options.threshold)
        self._arrivals = Recent(max(RECENT_EVENTS, span.events), FOR_ESTIMATES)
        self._labelled = Recent(RECENT_EVENTS, FOR_THRESHOLDS)
        self._is_calibrated = options.loss in ("logistic", None) and not options.class_weight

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
            places = np.empty((2, len(margins)), np.int32)
            verdict = answers.margins, answers.classes, self.threshold.cut
            judge.judge_margins(*verdict, truth.labels, truth.arrives, outcomes, places)
            self._labelled.add_places(places[0], CHANCE_BY_LABEL)
            self._arrivals.add_places(places[1], CHANCE_BY_DECISION)
        self.tally.add(outcomes, truth.clock)
        return answers, outcomes

    def steady_classes(self, answers: Answers) -> np.ndarray:
        """At a threshold that stands still, so that only the stream changes the share of errors."""
        return (answers.margins > 0).astype(float) if self.threshold.follows else answers.classes

    def pass_steps(self, steps: int) -> None:
        """Let a threshold that follows the stream move, if it is due to."""
        self.threshold.steps += steps
        if not self.threshold.holds_for:
            self.follow()

    def follow(self) -> None:
        false, true = self.tally.lifetime(2).cells[:, -1].sum(axis=1).tolist()
        self.threshold.follow(self.histograms(), false, true)

    def histograms(self, scope: str = "recent", now: float = 0.0) -> np.ndarray:
        """The margins of negative and of positive events: `recent`, `window` or `lifetime`."""
        if scope == "recent":
            return self._labelled.latest().reshape(2, BINS)
        counts = self.tally.window(2, now) if scope == "window" else self.tally.lifetime(2)
        return counts.cells.sum(axis=1)

    def snapshot(self, moment: Moment, learning_rate: float | None) -> ModelSnapshot:
        arrivals, kind = self._arrivals, (moment.classes, self._is_calibrated)
        outlook = outlook_of(arrivals.latest(), *kind)
        if not self._multiclass:
            latest = outlook_of(arrivals.newest(LATEST_EVENTS), *kind)
            outlook = msgspec.structs.replace(latest, estimated=outlook.estimated)
        return ModelSnapshot(
            *moment.scores(self.tally, hints=not self.threshold.follows),
            learning_rate=learning_rate,
            threshold=None if self._multiclass else self.threshold.value,
            threshold_rule=self.threshold.rule.name,
            outlook=outlook,
            lifetime_outlook=outlook_of(arrivals.lifetime(moment.this_run), *kind),
        )

    def freeze(self) -> dict[str, Any]:
        return {
            "tally": self.tally.freeze(),
            "arrivals": self._arrivals.freeze(),
            "labelled": self._labelled.freeze(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.tally.restore(state["tally"])
        self._arrivals.restore(state["arrivals"])
        self._labelled.restore(state["labelled"])
