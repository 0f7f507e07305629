"""The pipeline: join late labels, then predict, count and learn, event by event."""

import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamlin import parts
from streamlin.events.batch import Batch
from streamlin.events.examples import NO_EXAMPLES, Examples, Verdicts
from streamlin.features import kept_features
from streamlin.features.entities.stage import USUAL_VERDICT_WORDS, Arrivals
from streamlin.join.joiner import Join, limits_of
from streamlin.join.repeats import Identity
from streamlin.join.steps import Steps
from streamlin.learn.baselines import Baselines
from streamlin.learn.horizon import LIVE, Waiting
from streamlin.parts import Fate, Part, Parts
from streamlin.pipeline.answering import Answerer
from streamlin.pipeline.audit import Auditor
from streamlin.pipeline.guard import Guard
from streamlin.pipeline.joining import joined
from streamlin.pipeline.predictor import Prepared
from streamlin.pipeline.result import Answered, Result
from streamlin.pipeline.serving import Serving
from streamlin.scoring.scorers import Moment
from streamlin.scoring.snapshot import Curves, Snapshot
from streamlin.settings.audit import NO_AUDIT, AuditOptions
from streamlin.settings.pipeline import Settings


class Pipeline(Answerer):
    """One thread calls `process`, `advance` and `freeze`. Any thread may call the rest, but
    meanwhile may `predict` only with the served model."""

    def __init__(self, settings: Settings, folder: Path | None = None) -> None:
        """Events that wait for labels may be kept in `folder`."""
        super().__init__(settings, folder)
        self._baselines = Baselines(self._learners.multiclass)
        # In a cycle, each model that a replica replaces would wait for the garbage collector.
        weak = weakref.proxy(self)
        self._serving = Serving(settings, lambda name: weak._serve(name))
        self._guard = Guard(settings, self._learners, self.findings, lambda: weak._guarded_parts())
        of_entities = USUAL_VERDICT_WORDS * len(settings.entities.names)
        blends = sum(len(model.blends) for model in self._learners.models.values())
        verdicts = 1 + of_entities, len(self._scores.verdict_names) + blends
        limits = limits_of(settings.join, settings.delay, verdicts)
        self._join = Join(limits, settings.join.unique_ids, not settings.events.multiclass, folder)

    def _serve(self, name: str) -> None:
        self._learners.served = name
        self._scores.serve(name)

    def prepare(self, batch: Batch | Prepared) -> Prepared:
        prepared = super().prepare(batch)
        if prepared.identity is None:
            return prepared._replace(identity=Identity.of(prepared.batch))
        return prepared

    def process(
        self, batch: Batch | Prepared, training: bool = False, audit: AuditOptions = NO_AUDIT
    ) -> Result:
        """With `training`, as in a later epoch, only learn: count nothing and keep nothing."""
        prepared, learners = self.prepare_input(batch), self._learners
        batch = prepared.batch
        with self._turns.for_stream(len(batch)):
            learners.learn_dates(prepared)
            labels, bad_labels = learners.labels.encode(batch)
            learners.follow_classes()
            rejections = sorted(batch.rejections + bad_labels)
            if self.entities:
                self.entities.begin()
            if training:
                examples = learners.examples(prepared, labels, labels >= 0)
                answered = self._unjoined(prepared, examples, audit, use=LIVE)
                return self._result(batch, rejections, labels, answered)
            self._scores.begin(prepared, labels, rejections)
            parts: list[Answered] = []
            for steps, examples in joined(self._join, learners, prepared, labels):
                parts += self._take(steps, examples, Auditor(learners, audit), prepared.arrivals)
            result = self._result(batch, rejections, labels, parts)
            # A labelled event that has come before counts too, so that no record goes uncounted.
            self._scores.count_late_labels(len(batch) - len(bad_labels) - len(result.rows))
            return result

    def _take(
        self, steps: Steps, examples: Examples, auditor: Auditor, arrivals: Arrivals | None = None
    ) -> Iterator[Answered]:
        """The order of the stages, for steps that the join has put in order."""
        if (was_broken := self._scores.watch(steps)).any():
            examples = examples._replace(weights=np.where(was_broken, 0.0, examples.weights))
        for start, end in self._stretches(steps.labels):
            self._turns.let_others_in()
            own, stretch = steps.part(start, end), examples.part(start, end)
            # 1. An event gains its entities' past, and adds to it. So does a label that is known.
            past: Verdicts = {}
            if self.entities:
                changes, recall = (True, self._learners.learns), self._join.recall
                stretch, past = self.entities.add_past(own, stretch, arrivals, changes, recall)
            # 2. Each model predicts an event, and then learns from it if it has a label.
            waiting, unseen = Waiting(own, self._join.recall), self._turns.given_up
            predicted = self._learners.test_then_train(
                stretch, False, auditor.explainer, in_stream=True, waiting=waiting, unseen=unseen
            )
            for place, some, margins in predicted:
                part = own.part(place.start, place.stop)
                trail = auditor.trail(part.labels, margins)
                others = {name: past[name][place] for name in past} | self._learners.kept
                self._turns.let_others_in()
                self._guard.see(some, margins[self.served])
                # 3. The baselines guess, and the thresholds decide.
                verdicts = self._baselines.test_then_train(some) | margins
                verdicts |= self._scores.decide(margins, part.rows, part.labels)
                # 4. An event that waits keeps these verdicts. One that waited gets its own back.
                self._join.settle(part, verdicts, others)
                # 5. The verdicts are held against the labels.
                answers = self._scores.count(verdicts, part)
                yield Answered(part.rows, answers, trail, self.served).of_arrivals(part.labels)
                self._turns.let_others_in()

    def _stretches(self, labels: np.ndarray) -> Iterator[tuple[int, int]]:
        """Within one, the guard does not act, one model is served, and no threshold moves."""
        for first, last in self._guard.stretches(labels):
            own, is_stopped = labels[first:last], self.is_stopped
            self._scores.holds_thresholds = is_stopped
            for start, end in [(0, len(own))] if is_stopped else self._serving.stretches(own):
                for begin, finish in self._scores.stretches(own[start:end]):
                    yield first + start + begin, first + start + finish

    def check_model(self) -> bool:
        """Let the guard judge the served model now. Return whether replicas may have it."""
        with self._turns:
            return self._guard.check()

    @property
    def is_stopped(self) -> bool:
        """By --guard."""
        return self._guard.state == "stopped"

    @property
    def falls(self) -> int:
        """How often in this process the served model has turned worse than guessing."""
        return self._guard.falls

    def leap_version(self) -> None:
        super().leap_version()
        self._guard.start_again()

    def advance(self, now: float, is_over: bool = False) -> None:
        """Let time pass without input, so that waiting events expire.

        Once the input `is_over`, labels that waited only for more of it are learned.
        """
        with self._turns:
            for steps, stored in self._join.tick(now, is_over):
                examples = kept_features.assembled(NO_EXAMPLES, 0, steps, stored)
                list(self._take(steps, examples, Auditor(self._learners, NO_AUDIT)))
            if is_over:
                self._guard.check()

    def now(self, idle_seconds: float = 0.0) -> float:
        """The stream's time, when `idle_seconds` have passed since its last event."""
        with self._turns:
            return self._join.now(idle_seconds)

    def snapshot(
        self, idle_seconds: float = 0.0, this_run: bool = False, brief: bool = False
    ) -> Snapshot:
        """`idle_seconds` have passed since the last event, which empties a time window.

        With `this_run`, the counts and `lifetime` scores leave out what was restored. A `brief`
        one has the counts and their ratios, but no segments, confusion matrices or areas.
        """
        with self._turns:
            moment = Moment(self._classes(), self._join.now(idle_seconds), this_run, brief)
            rates = {name: model.learning_rate for name, model in self._learners.models.items()}
            for finder in (self._learners.input_dates, self._learners.dates, self._learners.labels):
                for finding in finder.findings:
                    self.findings.add(finding, logs=False)
            entities = self.entities.history.counts() if self.entities else None
            snapshot = self._scores.snapshot(moment, rates, self._join.status(), entities)
            return msgspec.structs.replace(snapshot, guard=self._guard.state)

    def curves(self, idle_seconds: float = 0.0, scope: str = "recent") -> Curves | None:
        """For the served model of a binary task, over `recent` labels, `window` or `lifetime`."""
        with self._turns:
            return self._scores.curves(scope, self._join.now(idle_seconds))

    @property
    def labels_seen(self) -> list[str]:
        return list(self._learners.labels.seen)

    def check_labels(self) -> None:
        """Raise a UserError if labels came, and none of them was of any use."""
        self._learners.labels.check()

    def parts(self) -> Parts:
        """All the state."""
        return {
            **self._learners.parts(),
            **self._serving.parts(),
            **self._join.parts(),
            "baselines": Part.of(Fate.REWOUND, self._baselines),
            **self._scores.parts(self._join.status),
            "guard": Part.of(Fate.ROLLED_BACK, self._guard),
        }

    def _guarded_parts(self) -> Parts:
        """The join has remembered a whole batch's repeats before the guard acts within it."""
        return {name: one for name, one in self.parts().items() if name not in ("guard", "repeats")}

    def freeze(self) -> dict[str, Any]:
        """The state, which later work does not change."""
        with self._turns:
            return {"settings": self.settings.flat(), "parts": parts.freeze(self.parts())}

    def published(self) -> dict[str, Any]:
        """What a replica needs to predict as the served model does."""
        with self._turns:
            settings = self.settings.flat() | {"model": [self.served]}
            return {"settings": settings, "parts": parts.freeze(self.parts(), Fate.PUBLISHED)}

    def restore(self, state: dict[str, Any]) -> None:
        """A model that the state does not hold is new to it."""
        saved = state["parts"]
        trained = saved.get("version") and {name.partition(":")[2] for name in saved}
        newcomers = {name: [0, 0] for name in self._options if trained and name not in trained}
        parts.restore(self.parts(), saved | {"newcomers": saved.get("newcomers", {}) | newcomers})
