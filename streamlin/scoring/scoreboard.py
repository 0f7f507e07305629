"""Scores all that is said of each event: by the models, the baselines and other systems."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from streamlin.events.batch import REASONS, Rejection
from streamlin.events.clock import ClockTimes
from streamlin.events.examples import REJECTED, UNLABELLED, Verdicts
from streamlin.events.labels import Labels
from streamlin.findings import Findings, most_urgent_first
from streamlin.join.status import JoinStatus
from streamlin.join.steps import Steps
from streamlin.learn.decisions import Answers
from streamlin.learn.learners import Prepared
from streamlin.parts import Fate, Part, Parts
from streamlin.scoring.compared import ComparedClasses, compared_scorer
from streamlin.scoring.deciders import Deciders
from streamlin.scoring.drift import Drift
from streamlin.scoring.fields.watch import FieldWatch
from streamlin.scoring.notices import findings_of
from streamlin.scoring.ratios import curves_of
from streamlin.scoring.scorers import ModelScorer, Moment, Scorer, arriving
from streamlin.scoring.segments import Segments
from streamlin.scoring.snapshot import Curves, Snapshot
from streamlin.scoring.tallies import Window
from streamlin.scoring.totals import KINDS, Totals
from streamlin.settings.models import BASELINES
from streamlin.settings.pipeline import Settings

COMPARED, SEGMENT = "compared {}", "segment {}"
"""The names of the verdicts that are read from a field."""
NO_JOIN = JoinStatus(0, 0, {}, 0, False, [], 0.0, 0.0, 0)


class Scoreboard:
    def __init__(
        self,
        settings: Settings,
        learns: bool = True,
        labels: Labels | None = None,
        findings: Findings | None = None,
    ) -> None:
        """Only models that learn have baselines, and drift. `labels` names the classes."""
        self._settings, self._learns, self.findings = settings, learns, findings or Findings()
        self._labels, self._served = labels or Labels(settings.events), settings.run.model[0]
        multiclass = settings.events.multiclass
        window = Window.of(settings.scoring, multiclass)
        self.models: dict[str, ModelScorer] = {}
        for name, model in ((name, settings.model(name)) for name in settings.run.model):
            is_calibrated = model.loss in ("logistic", None) and not model.class_weight
            self.models[name] = ModelScorer(model.threshold, window, multiclass, is_calibrated)
        self._baselines = {name: Scorer(window, multiclass) for name in BASELINES if learns}
        self._compared = {
            COMPARED.format(field): compared_scorer(
                field, settings, window, self._labels, self.findings
            )
            for field in settings.scoring.compare
        }
        self._deciders = Deciders(self.models | self._compared, settings.events)
        self._scorers = self._baselines | self._compared | self.models | self._deciders.voids
        """Each under the name of the verdict that it scores."""
        self._segments = {
            SEGMENT.format(field): Segments(
                field, self.models[self._served].shape, window, settings
            )
            for field in settings.scoring.segment
        }
        self._former_segments: dict[str, Any] = {}
        """Waiting events may still carry the codes of a field that is no longer a --segment."""
        self._field_readers = self._compared | self._segments
        self.fields = FieldWatch(learns and settings.run.learn, settings.features.ignore)
        self._totals, self._drift = Totals(), Drift()
        self._rolled_back_at = 0
        """The labels that had been scored by the last rollback that kept the scores."""
        self.holds_thresholds = False
        """While the guard distrusts the labels, no threshold follows them."""

    @property
    def verdict_names(self) -> list[str]:
        """All that is said of an event when it arrives."""
        return [
            *self._baselines,
            *self.models,
            *self._field_readers,
            *self._deciders.names.values(),
        ]

    def serve(self, name: str) -> None:
        """From now on, drift and segments are those of this model."""
        if name != self._served:
            self._served = name
            self._drift.forget()
            for segments in self._segments.values():
                segments.forget_scores()

    def answer_as(self, other: "Scoreboard") -> None:
        """Take the served model, the thresholds and the classes of a pipeline's own scoreboard."""
        self.serve(other._served)
        self._deciders.take_thresholds(other._deciders)
        for compared in self._compared.values():
            if isinstance(compared, ComparedClasses):
                compared.labels = other._labels

    def begin(
        self, prepared: Prepared, labels: np.ndarray, rejections: Iterable[Rejection]
    ) -> None:
        """Start on a batch, given the label in each row. Its steps follow."""
        self._totals.begin(labels, rejections)
        self.fields.read(prepared.reading)
        for reader in self._field_readers.values():
            reader.read(prepared.batch)

    def count_late_labels(self, count: int) -> None:
        self._totals.counts["late_label"] += count

    def watch(self, steps: Steps) -> np.ndarray:
        """Call it before the models run. It flags the steps that must not be learned."""
        return self.fields.watch(steps, self._totals.events, bool(self._settings.events.time))

    def stretches(self, labels: np.ndarray) -> Iterator[tuple[int, int]]:
        return self._deciders.stretches(labels, lambda: self.holds_thresholds)

    def decide(self, margins: Verdicts, rows: np.ndarray, labels: np.ndarray) -> Verdicts:
        """What must be fixed as an event arrives: its segments, what other systems said of it,
        and the decisions on it. Call it once for each step, in order."""
        verdicts = {}
        for name, reader in self._field_readers.items():
            verdicts[name] = np.full((len(rows), 1), np.nan)
            if (arrives := arriving(rows, labels)).any():
                verdicts[name][arrives, 0] = reader.verdicts(rows[arrives])
        return verdicts | self._deciders.decide(margins | verdicts, rows, labels)

    def count(self, verdicts: Verdicts, steps: Steps) -> dict[str, Answers]:
        """Score some steps, and return each model's answers."""
        scored, arrives = self._totals.counts["scored"], self._totals.count(steps)
        decision = self._deciders.names.get
        counted = {
            name: scorer.count(verdicts[name], verdicts.get(decision(name, "")), steps, arrives)
            for name, scorer in self._scorers.items()
            if name in verdicts
        }
        answers, outcomes = counted[self._served]
        for name, segments in self._segments.items():
            segments.count(verdicts[name], outcomes, steps.times)
        # A threshold that moves would change the share of errors, though the stream does not.
        moves = self.models[self._served].threshold.follows
        classes = (answers.margins > 0).astype(float) if moves else answers.classes
        for step in self._drift.watch(classes, steps.labels, outcomes) if self._learns else ():
            labelled = scored + int(np.count_nonzero(steps.labels[: step + 1] >= 0))
            # Without --time, the clock may only tell when a file was read.
            time = float(steps.times[step]) if self._settings.events.time else None
            self._drift.mark(labelled, time or None)
        return {name: counted[name][0] for name in self.models if name in counted}

    def count_held_out(
        self, margins: Verdicts, rows: np.ndarray, skipped: np.ndarray
    ) -> dict[str, Answers]:
        """For `predict` and replicas: score rows on their own labels, with no join or clock."""
        stated = self._totals.stated[rows]
        labels = np.where(skipped, REJECTED, stated.clip(UNLABELLED))
        clock = ClockTimes(np.zeros(len(rows)), np.zeros(len(rows), bool))
        steps = Steps.of_rows(labels, clock)._replace(rows=rows, known=stated)
        self.watch(steps)
        return self.count(margins | self.decide(margins, rows, labels), steps)

    def snapshot(
        self,
        moment: Moment,
        learning_rates: Mapping[str, float | None],
        join: JoinStatus = NO_JOIN,
        entities: msgspec.Struct | None = None,
    ) -> Snapshot:
        counts = self._totals.read(join.outcomes | {"drifts": self._drift.count}, moment.this_run)
        is_biased = self._deciders.is_biased(lately=False), self._deciders.is_biased(lately=True)
        moment = moment._replace(is_biased=is_biased)
        blockers = self._deciders.blockers()
        own = {name: moment._replace(blocks=name in blockers) for name in self._scorers}
        segments = () if moment.is_brief else self._segments.values()
        labelled = self._totals.counts["scored"]
        since = labelled - self._rolled_back_at if self._rolled_back_at else None
        is_stopped = any((one.kind, one.severity) == ("guard", "error") for one in self.findings)
        snapshot = Snapshot(
            events=counts["labelled"] + counts["unlabelled"],
            labelled=counts["scored"],
            kinds={kind: counts[kind] for kind in KINDS},
            rejected={reason: counts[reason] for reason in REASONS},
            pending=join.events,
            early_labels=join.labels,
            joins={outcome: counts[outcome] for outcome in join.outcomes},
            join=join,
            entities=msgspec.structs.asdict(entities) if entities else None,
            drifts=counts["drifts"],
            drift_marks=list(self._drift.marks),
            multiclass=self._settings.events.multiclass,
            classes=["0", "1"] if moment.classes is None else moment.classes,
            models={
                name: msgspec.structs.replace(
                    scorer.snapshot(own[name]), learning_rate=learning_rates.get(name)
                )
                for name, scorer in self.models.items()
            },
            served=self._served,
            compared={one.field: one.snapshot(own[name]) for name, one in self._compared.items()},
            baselines={name: scorer.snapshot(moment) for name, scorer in self._baselines.items()},
            segments={one.field: one.snapshot(own[self._served], labelled) for one in segments},
            fields=self.fields.problems(self._totals.events),
            events_since_label=self._totals.counts["since_label"],
            label_age_seconds=self._totals.label_age_seconds(moment.now),
            time=moment.now if self._settings.events.time and moment.now else None,
            voids_bias=any(is_biased),
            findings=[],
            labels_since_rollback=0 if is_stopped else since,
        )
        if moment.is_brief:
            return snapshot
        findings = most_urgent_first([*self.findings, *findings_of(snapshot, self._settings)])
        return msgspec.structs.replace(snapshot, findings=findings)

    def curves(self, scope: str, now: float) -> Curves | None:
        """For the served model of a binary task, unless voided events would make them false."""
        if self._settings.events.multiclass or self._deciders.is_biased(scope != "lifetime"):
            return None
        return curves_of(self.models[self._served].histograms(scope, now))

    def freeze(self) -> dict[str, Any]:
        segments = {one.field: one.freeze() for one in self._segments.values()}
        return {
            "totals": self._totals.freeze(),
            "scorers": {name: scorer.freeze() for name, scorer in self._scorers.items()},
            "served": self._served,
            "rolled_back_at": self._rolled_back_at,
            "drift": self._drift.freeze(),
            "fields": self.fields.freeze(),
            "segments": self._former_segments | segments,
        }

    def restore(self, state: dict[str, Any], join: JoinStatus = NO_JOIN) -> None:
        """A new model's counts start now. So do drift and segments if another model is served."""
        for name in self._scorers.keys() & state["scorers"].keys():
            self._scorers[name].restore(state["scorers"][name])
        self.fields.restore(state["fields"])
        self._rolled_back_at = state.get("rolled_back_at", 0)
        self._drift.restore(state["drift"])
        self._totals.restore(state["totals"], join.outcomes | {"drifts": self._drift.count})
        for field, saved in state["segments"].items():
            self._former_segments[field] = {"values": saved["values"]}
            if segments := self._segments.get(SEGMENT.format(field)):
                segments.restore(saved)
        served, self._served = self._served, state["served"]
        self.serve(served)

    def parts(self, join: Callable[[], JoinStatus]) -> Parts:
        """The thresholds come last, since a new rule chooses from the counts."""
        return {
            "scores": Part(Fate.REWOUND, self.freeze, lambda saved: self.restore(saved, join())),
            "thresholds": Part.of(Fate.PUBLISHED | Fate.ROLLED_BACK, self._deciders),
        }
