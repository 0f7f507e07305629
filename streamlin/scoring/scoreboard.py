"""Counts events, rejections and every model's outcomes. Each model's counts go by its name."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from streamlin.events.batch import REASONS, Rejection
from streamlin.events.clock import Readings
from streamlin.events.examples import REJECTED, UNLABELLED, VOID, Verdicts
from streamlin.events.labels import Labels
from streamlin.events.roles import field_text
from streamlin.findings import Findings, most_urgent_first
from streamlin.join.status import JoinStatus
from streamlin.join.steps import Steps
from streamlin.learn.decisions import Answers
from streamlin.learn.learners import Prepared
from streamlin.native.compile import kernel
from streamlin.parts import Fate, Part, Parts, Saved
from streamlin.scoring.compared import ComparedClasses, compared_scorer
from streamlin.scoring.drift import Drift
from streamlin.scoring.fields.watch import FieldWatch
from streamlin.scoring.notices import findings_of, time_words
from streamlin.scoring.ratios import curves_of
from streamlin.scoring.scorers import ClassScorer, ModelScorer, Moment, Truth
from streamlin.scoring.segments import Segments
from streamlin.scoring.snapshot import FEWEST_OF_EACH_LABEL, Curves, DriftMark, Snapshot
from streamlin.scoring.tallies import Span
from streamlin.scoring.voids import Voids
from streamlin.settings.models import BASELINES
from streamlin.settings.pipeline import Settings

DRIFT_LOG_SPACING = 0.02
"""After a drift is logged, the next is once the stream has grown by this share."""
KEPT_DRIFTS = 200
DECISION, SEGMENT = "{} decision", "segment {}"
"""The names of the verdicts that wait with an event, beside the margins and guesses."""
TOTALS = ("labelled", "unlabelled", "late_label", "scored", "since_label")
WITH_LABEL, WITHOUT_LABEL, LATE_LABEL, SCORED, SINCE_LABEL = range(5)
NO_JOIN = JoinStatus(0, 0, {}, 0, False, [], 0.0, 0.0, 0)

log = logging.getLogger(__name__)


@kernel
def _count_steps(
    rows: np.ndarray, stated: np.ndarray, truth: Truth, totals: np.ndarray, label_time: float
) -> float:
    """Fill in `truth.arrives`, and return the time of the last label.

    Labels from before the stream had a time are as old as its first time, or older.
    """
    events = labelled = scored = 0
    since_label = totals[SINCE_LABEL]
    for step, label in enumerate(truth.labels):
        truth.arrives[step] = arrives = rows[step] >= 0 and label != REJECTED
        if arrives:
            events, labelled = events + 1, labelled + (stated[np.uint64(rows[step])] >= 0)
        scored, since_label = scored + (label >= 0), 0 if label >= 0 else since_label + arrives
        if label >= 0 or (arrives and not label_time):
            label_time = truth.clock.times[step]
    totals[WITH_LABEL] += labelled
    totals[WITHOUT_LABEL] += events - labelled
    totals[SCORED] += scored
    totals[SINCE_LABEL] = since_label
    return label_time


class Scoreboard:
    def __init__(
        self,
        settings: Settings,
        learns: bool = True,
        labels: Labels | None = None,
        findings: Findings | None = None,
    ) -> None:
        """Only models that learn have baselines, and drift. `labels` names the classes."""
        self._settings, self.findings = settings, findings or Findings()
        self._multiclass = multiclass = settings.events.multiclass
        span = Span.of(settings.scoring, multiclass)
        self.models = {
            name: ModelScorer.of(settings.model(name), span, multiclass)
            for name in settings.run.model
        }
        self._served = settings.run.model[0]
        self._baselines = {name: ClassScorer(span, multiclass) for name in BASELINES if learns}
        self._labels = labels or Labels(settings.events)
        self._compared = {
            field: compared_scorer(field, settings, span, self._labels, self.findings)
            for field in settings.scoring.compare
        }
        self._segments = {
            field: Segments(self.models[self._served].shape, span, settings.features.keep_case)
            for field in settings.scoring.segment
        }
        self._former_segments: dict[str, Any] = {}
        """Waiting events may still carry the codes of a field that is no longer a --segment."""
        self.fields = FieldWatch(learns and settings.run.learn)
        others = {f: one for f, one in self._compared.items() if isinstance(one, ModelScorer)}
        self._deciding = self.models | others
        """All that have a threshold."""
        self._following = [one for one in self._deciding.values() if one.threshold.needs_labels]
        self.holds_thresholds = False
        """While the guard distrusts the labels, no threshold follows them."""
        has_voids = settings.events.void_label is not None and not multiclass
        self._voids = {name: Voids() for name in self._deciding if has_voids}
        self._by_name: dict[str, Mapping[str, Saved]] = {
            "models": self.models,
            "voids": self._voids,
        }
        self._by_name |= {"baselines": self._baselines, "compared": self._compared}
        self._learns, self._drift, self._next_drift_log = learns, Drift(), 0.0
        self._drift_marks: deque[DriftMark] = deque(maxlen=KEPT_DRIFTS)
        self._totals, self._label_time = np.zeros(len(TOTALS), np.int64), 0.0
        self._rejected = dict.fromkeys(REASONS, 0)
        self._stated = np.empty(0, np.int32)
        self._before_run: Counter[str] = Counter()

    @property
    def verdict_names(self) -> list[str]:
        """All that is said of an event when it arrives."""
        decisions = [] if self._multiclass else map(DECISION.format, self._deciding)
        scored = *self._baselines, *self.models, *self._compared
        return [*scored, *decisions, *map(SEGMENT.format, self._segments)]

    def serve(self, name: str) -> None:
        """From now on, drift and segments are those of this model."""
        if name != self._served:
            self._served = name
            self._drift.forget()
            for segments in self._segments.values():
                segments.forget_scores()

    def answer_as(self, other: "Scoreboard") -> None:
        """Count the answers of another's models, with its thresholds and its classes."""
        self.serve(other._served)
        for name, scorer in self._deciding.items():
            scorer.take_threshold(other._deciding[name])
        for compared in self._compared.values():
            if isinstance(compared, ComparedClasses):
                compared.labels = other._labels

    @property
    def _events(self) -> int:
        return int(self._totals[WITH_LABEL] + self._totals[WITHOUT_LABEL])

    def begin(
        self, prepared: Prepared, labels: np.ndarray, rejections: Iterable[Rejection]
    ) -> None:
        """Take up a batch, with the class that each row states. Its steps follow."""
        self._stated = labels
        self.fields.read(prepared.reading)
        for rejection in rejections:
            self._rejected[rejection.reason] += 1
        for field, segments in self._segments.items():
            segments.read(field_text(prepared.batch, field))
        for compared in self._compared.values():
            compared.read(prepared.batch)

    def count_late_labels(self, count: int) -> None:
        self._totals[LATE_LABEL] += count

    def watch(self, steps: Steps) -> np.ndarray:
        """Before the models run. Flag the steps that must not be learned, as their events came
        while a field was broken that is now mended."""
        return self.fields.watch(steps._replace(times=self._dates(steps)), self._events)

    def _dates(self, steps: Steps) -> np.ndarray:
        """Without --time, the clock may only tell when a file was read."""
        return steps.times if self._settings.events.time else np.zeros(len(steps.times))

    def stretches(self, labels: np.ndarray) -> Iterator[tuple[int, int]]:
        """Cut steps into stretches in which no threshold moves. Count each before the next."""
        if not self._following:
            yield 0, len(labels)
            return
        taken, start, done = np.flatnonzero(labels != REJECTED), 0, 0
        while done < len(taken):
            size = min(len(taken) - done, *(one.threshold.holds_for for one in self._following))
            end, done = int(taken[done + size - 1]) + 1, done + size
            yield start, end
            start = end
            for scorer in self._following:
                holds = self.holds_thresholds or self._is_biased(lately=True)
                scorer.pass_steps(size, moves=not holds)
        if start < len(labels):
            yield start, len(labels)

    def _is_biased(self, lately: bool) -> bool:
        """Whoever blocks the likely positives takes them from the scores of all."""
        return any(voids.bias(lately) for voids in self._voids.values())

    def decide(self, margins: Verdicts, rows: np.ndarray, labels: np.ndarray) -> Verdicts:
        """What must be fixed as an event arrives: the decisions on it, its segments, and what
        other systems said of it. Call it once for each step, in order."""
        arrives, verdicts = (rows >= 0) & (labels != REJECTED), {}
        for field, segments in self._segments.items():
            verdicts[SEGMENT.format(field)] = segments.codes(rows, arrives)
        for field, compared in self._compared.items():
            verdicts[field] = np.full((len(rows), 1), np.nan)
            if arrives.any():
                verdicts[field][arrives, 0] = compared.verdicts[rows[arrives]]
        for name, own in () if self._multiclass else (margins | verdicts).items():
            if name in self._deciding:
                verdicts[DECISION.format(name)] = self._deciding[name].decide(own, arrives)
        return verdicts

    def count(self, verdicts: Verdicts, steps: Steps) -> dict[str, Answers]:
        """Score some steps, and return each model's answers."""
        labels, clock, answers = steps.labels, Readings(steps.times, steps.doubted), {}
        truth, scored = Truth(labels, np.empty(len(labels), bool), clock), int(self._totals[SCORED])
        self._label_time = _count_steps(
            steps.rows, self._stated, truth, self._totals, self._label_time
        )
        for name in self._voids.keys() & verdicts.keys():
            voided = np.where(steps.known == VOID, 1, labels.clip(max=0)).astype(np.int32)
            self._voids[name].count(
                verdicts[DECISION.format(name)], None, truth._replace(labels=voided)
            )
        for name, other in (self._baselines | self._compared).items():
            other.count(verdicts[name], verdicts.get(DECISION.format(name)), truth)
        for name, scorer in self.models.items():
            if name in verdicts:
                decisions = verdicts.get(DECISION.format(name))
                answers[name], outcomes = scorer.count(verdicts[name], decisions, truth)
            if name == self._served:
                for field, segments in self._segments.items():
                    segments.count(
                        verdicts[SEGMENT.format(field)], outcomes, clock.times, self._dates(steps)
                    )
                classes = scorer.steady_classes(answers[name])
                for step in self._drift.watch(classes, labels, outcomes) if self._learns else ():
                    labelled = scored + int(np.count_nonzero(labels[: step + 1] >= 0))
                    self._mark_drift(DriftMark(labelled, float(self._dates(steps)[step]) or None))
        return answers

    def count_held_out(
        self, margins: Verdicts, rows: np.ndarray, skipped: np.ndarray
    ) -> dict[str, Answers]:
        """Score rows on the labels that they state, where nothing is joined and no time passes."""
        labels = np.where(skipped, REJECTED, self._stated[rows].clip(UNLABELLED))
        clock = Readings(np.zeros(len(rows)), np.zeros(len(rows), bool))
        steps = Steps.of_rows(labels, clock)._replace(rows=rows, known=self._stated[rows])
        self.watch(steps)
        return self.count(margins | self.decide(margins, rows, labels), steps)

    def _mark_drift(self, mark: DriftMark) -> None:
        self._drift_marks.append(mark)
        if mark.labelled > self._next_drift_log:
            when = f"{mark.labelled:,} labelled events"
            when += f", {time_words(mark.time)}" if mark.time else ""
            log.info("drift: errors have risen, at about %s", when)
            self._next_drift_log = mark.labelled * (1 + DRIFT_LOG_SPACING)

    def _named_totals(self) -> dict[str, int]:
        return dict(zip(TOTALS, self._totals.tolist(), strict=True))

    def _counts(self, join: JoinStatus) -> Counter[str]:
        drifts = {"drifts": self._drift.count}
        return Counter(self._named_totals() | self._rejected | join.outcomes | drifts)

    def snapshot(
        self,
        moment: Moment,
        learning_rates: Mapping[str, float | None],
        join: JoinStatus = NO_JOIN,
        entities: msgspec.Struct | None = None,
    ) -> Snapshot:
        counts = self._counts(join) - (self._before_run if moment.this_run else Counter())
        moment = moment._replace(is_biased=(self._is_biased(False), self._is_biased(True)))
        segments = {} if moment.is_brief else self._segments
        has_age = self._totals[SCORED] and self._label_time
        snapshot = Snapshot(
            events=counts["labelled"] + counts["unlabelled"],
            labelled=counts["scored"],
            kinds={kind: counts[kind] for kind in TOTALS[:SCORED]},
            rejected={reason: counts[reason] for reason in self._rejected},
            pending=join.events,
            early_labels=join.labels,
            joins={outcome: counts[outcome] for outcome in join.outcomes},
            join=join,
            entities=msgspec.structs.asdict(entities) if entities else None,
            drifts=counts["drifts"],
            drift_marks=list(self._drift_marks),
            multiclass=self._multiclass,
            classes=["0", "1"] if moment.classes is None else moment.classes,
            models={
                name: scorer.snapshot(moment, learning_rates.get(name))
                for name, scorer in self.models.items()
            },
            served=self._served,
            compared={field: one.snapshot(moment) for field, one in self._compared.items()},
            baselines={name: scorer.snapshot(moment) for name, scorer in self._baselines.items()},
            segments={field: one.snapshot(moment) for field, one in segments.items()},
            fields=self.fields.problems(self._events),
            events_since_label=int(self._totals[SINCE_LABEL]),
            label_age_seconds=max(moment.now - self._label_time, 0.0) if has_age else None,
            time=moment.now if self._settings.events.time and moment.now else None,
            voids_bias=any(moment.is_biased),
            findings=[],
        )
        if moment.is_brief:
            return snapshot
        findings = most_urgent_first([*self.findings, *findings_of(snapshot, self._settings)])
        return msgspec.structs.replace(snapshot, findings=findings)

    def curves(self, scope: str, now: float) -> Curves | None:
        """For the served model of a binary task, unless voided events would make them false."""
        if self._multiclass or self._is_biased(lately=scope != "lifetime"):
            return None
        return curves_of(self.models[self._served].histograms(scope, now))

    def freeze(self) -> dict[str, Any]:
        segments = {field: one.freeze() for field, one in self._segments.items()}
        by_name = {
            group: {name: one.freeze() for name, one in scorers.items()}
            for group, scorers in self._by_name.items()
        }
        return by_name | {
            "totals": self._named_totals(),
            "label_time": self._label_time,
            "rejected": dict(self._rejected),
            "served": self._served,
            "drift_marks": [[mark.labelled, mark.time] for mark in self._drift_marks],
            "drift": self._drift.freeze(),
            "fields": self.fields.freeze(),
            "segments": self._former_segments | segments,
        }

    def restore(self, state: dict[str, Any], join: JoinStatus = NO_JOIN) -> None:
        """A new model's counts start now. So do drift and segments if another model is served."""
        self._totals[:] = [state["totals"][name] for name in TOTALS]
        self._label_time = state["label_time"]
        self._rejected |= state["rejected"]
        for group, scorers in self._by_name.items():
            for name in scorers.keys() & state[group].keys():
                scorers[name].restore(state[group][name])
        self._drift_marks.extend(DriftMark(*mark) for mark in state["drift_marks"])
        self.fields.restore(state["fields"])
        self._drift.restore(state["drift"])
        for field, saved in state["segments"].items():
            self._former_segments[field] = {"values": saved["values"]}
            if field in self._segments:
                self._segments[field].restore(saved)
        served, self._served = self._served, state["served"]
        self.serve(served)
        self._before_run = self._counts(join)

    def parts(self, join: Callable[[], JoinStatus]) -> Parts:
        """The thresholds come last, since a new rule chooses from the counts."""
        return {
            "scores": Part(Fate.REWOUND, self.freeze, lambda saved: self.restore(saved, join())),
            "thresholds": Part(
                Fate.PUBLISHED | Fate.ROLLED_BACK, self._freeze_thresholds, self._restore_thresholds
            ),
        }

    def _freeze_thresholds(self) -> dict[str, Any]:
        return {name: scorer.threshold.freeze() for name, scorer in self._deciding.items()}

    def _restore_thresholds(self, state: dict[str, Any]) -> None:
        for name, scorer in self._deciding.items():
            if not scorer.threshold.restore(state.get(name)):
                scorer.follow()
                has_labels = scorer.histograms().sum(axis=1).min() >= FEWEST_OF_EACH_LABEL
                if scorer.threshold.needs_labels and not has_labels and name in self.models:
                    log.warning("%s has too few labels for its --threshold: 0.5 for now", name)
