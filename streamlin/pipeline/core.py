"""The pipeline: join late labels, then predict, count and learn, event by event."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamlin.events.batch import REASONS, Batch, Rejection
from streamlin.events.examples import REJECTED, UNLABELLED, Examples
from streamlin.events.join.joiner import Join, Steps
from streamlin.learn.baselines import guess, new_baselines
from streamlin.learn.decisions import logit
from streamlin.native.arrow import is_valid
from streamlin.pipeline.predictor import Predictor, Prepared
from streamlin.pipeline.result import Result
from streamlin.scoring.drift import Drift
from streamlin.scoring.ratios import curves_of, scores_of
from streamlin.scoring.snapshot import Curves, ModelSnapshot, Snapshot
from streamlin.scoring.tallies import GUESSERS, Tallies
from streamlin.settings.models import BASELINES
from streamlin.settings.pipeline import Settings

DRIFT_LOG_SPACING = 0.02
"""After a drift is logged, the next is once the stream has grown by this share."""

log = logging.getLogger(__name__)


class Pipeline(Predictor):
    """One thread calls `process`, `advance` and `freeze`. Any thread may call the rest."""

    def __init__(self, settings: Settings, folder: Path | None = None) -> None:
        """Events that wait for labels may be kept in `folder`."""
        super().__init__(settings)
        learners = self._learners
        cuts = [logit(options.threshold) for options in self._options.values()]
        self._tallies = Tallies(settings.scoring, cuts, learners.columns)
        names = [*BASELINES, *self._options]
        self._join = Join(settings.join, learners.encoder.layout.numbers, names, folder)
        self._baselines = new_baselines(learners.multiclass)
        self._drift, self._next_drift_log = Drift(), 0.0
        self._kinds = {"labelled": 0, "unlabelled": 0, "late_label": 0}
        self._rejected = dict.fromkeys(REASONS, 0)

    def process(self, batch: Batch | Prepared, training: bool = False) -> Result:
        """With `training`, as in a later epoch, only learn: count nothing and keep nothing."""
        prepared, learners = self.prepare(batch), self._learners
        batch = prepared.batch
        with self._turns:
            labels, bad_labels = learners.labels.encode(batch)
            if learners.follow_classes():
                self._tallies.widen(learners.columns)
            rejections = sorted(batch.rejections + bad_labels)
            has_id = is_valid(batch.ids) & (not training)
            adds = (labels >= 0) | (has_id & (labels == UNLABELLED))
            examples = self._examples(prepared, labels, adds)
            if training:
                return self._result(batch, rejections, labels, self._uncounted(prepared, examples))
            for rejection in rejections:
                self._rejected[rejection.reason] += 1
            steps = self._join.steps(batch, examples, prepared.stated, learners.columns)
            parts = [part for some in steps for part in self._take(some, labels)]
            result = self._result(batch, rejections, labels, parts)
            self._kinds["late_label"] += len(batch) - len(bad_labels) - len(result.rows)
            return result

    def _take(self, steps: Steps, stated: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Predict, count and learn. Yield the rows that were predicted, and their margins."""
        for place, examples, margins in self._learners.test_then_train(steps.examples):
            part = steps.part(place.start, place.stop)
            guesses = np.empty((GUESSERS, len(part.rows), self._learners.columns))
            guess(self._baselines, examples, guesses)
            verdicts = dict(zip(BASELINES, guesses, strict=True)) | margins
            self._join.settle(part, verdicts)
            stacked = np.stack([*verdicts.values()])
            self._watch(self._tallies.count(stacked, examples.labels, part.times))
            predicted = (part.rows >= 0) & (examples.labels != REJECTED)
            rows = part.rows[predicted]
            labelled = int(np.count_nonzero(stated[rows] >= 0))
            self._kinds["labelled"] += labelled
            self._kinds["unlabelled"] += len(rows) - labelled
            yield rows, stacked[GUESSERS:, predicted]
            self._turns.let_others_in()

    def predict(self, batch: Batch | Prepared, served_only: bool = False) -> Result:
        """Score events without learning or counting: with every model, or only the first."""
        prepared = self.prepare(batch)
        batch = prepared.batch
        with self._turns:
            labels = self._learners.labels.encode_known(batch)
            parts = self._uncounted(prepared, self._unlabelled(prepared), served_only)
            return self._result(batch, batch.rejections, labels, parts)

    def _uncounted(
        self, prepared: Prepared, examples: Examples, served_only: bool = False
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Run the models on all but the late labels, which have nothing to join here."""
        batch = prepared.batch
        is_late = ~prepared.stated & is_valid(batch.ids) & is_valid(batch.labels)
        examples = examples._replace(labels=np.where(is_late, REJECTED, examples.labels))
        rows, parts = np.arange(len(batch)), []
        for place, part, margins in self._learners.test_then_train(examples, served_only):
            predicted = part.labels != REJECTED
            parts.append((rows[place][predicted], np.stack([*margins.values()])[:, predicted]))
        return parts

    def _result(
        self,
        batch: Batch,
        rejections: list[Rejection],
        labels: np.ndarray,
        parts: list[tuple[np.ndarray, np.ndarray]],
    ) -> Result:
        nothing = np.empty(0, np.int64), np.empty((len(self._options), 0, self._learners.columns))
        rows = np.concatenate([rows for rows, _ in parts or [nothing]])
        margins = np.concatenate([margins for _, margins in parts or [nothing]], axis=1)
        margins = np.ascontiguousarray(margins)
        return Result(
            batch, rejections, rows, labels[rows], margins, self._options, self._classes()
        )

    def _watch(self, errors: np.ndarray) -> None:
        labelled = self._tallies.labelled
        if self._drift.watch(errors) and labelled > self._next_drift_log:
            log.info("drift: errors have risen, at about %s labelled events", f"{labelled:,}")
            self._next_drift_log = labelled * (1 + DRIFT_LOG_SPACING)

    def now(self, idle_seconds: float = 0.0) -> float:
        """The stream's time when `idle_seconds` have passed since the last event."""
        with self._turns:
            return self._join.now(idle_seconds)

    def advance(self, now: float) -> None:
        """Let time pass without input, so that waiting events expire."""
        with self._turns:
            for steps in self._join.tick(now):
                list(self._take(steps, np.empty(0, np.int32)))

    def snapshot(self, idle_seconds: float = 0.0) -> Snapshot:
        """`idle_seconds` have passed since the last event, which empties a time window."""
        with self._turns:
            classes, kinds, rejected = self._classes(), dict(self._kinds), dict(self._rejected)
            lifetime, window = (
                self._tallies.lifetime(),
                self._window(idle_seconds),
            )
            rates = {name: model.learning_rate for name, model in self._learners.models.items()}
            labelled, drifts = self._tallies.labelled, self._drift.count
            join = self._join.status()
            waiting = join.events, join.labels, join.outcomes
        models = {
            name: ModelSnapshot(
                lifetime=scores_of(lifetime[index], classes, name in rates),
                window=scores_of(window[index], classes, name in rates),
                learning_rate=rates.get(name),
                threshold=self._options[name].threshold if name in rates else 0.5,
            )
            for index, name in enumerate((*BASELINES, *rates))
        }
        baselines = {name: models.pop(name) for name in BASELINES}
        events, names = (
            kinds["labelled"] + kinds["unlabelled"],
            ["0", "1"] if classes is None else classes,
        )
        return Snapshot(
            events, labelled, kinds, rejected, *waiting, drifts, names, models, baselines
        )

    def _window(self, idle_seconds: float) -> np.ndarray:
        return self._tallies.window(self._join.now(idle_seconds))

    def curves(self, idle_seconds: float = 0.0) -> Curves | None:
        """For the served model of a binary task."""
        with self._turns:
            window = self._window(idle_seconds)
        return None if self._learners.multiclass else curves_of(window[GUESSERS])

    @property
    def labels_seen(self) -> list[str]:
        return list(self._learners.labels.seen)

    def check_labels(self) -> None:
        """Raise a UserError if labels came, and none of them was of any use."""
        self._learners.labels.check()

    def warm_up(self) -> None:
        """Load or compile the kernels that a live stream needs, on a throwaway pipeline."""
        linear = [name for name, options in self._options.items() if options.loss] or ["logistic"]
        events = {"label", "id", "weight", "time", "event_path", "positive"}
        given = {name: value for name, value in self.settings.flat().items() if name not in events}
        scratch = Pipeline(Settings.of(given | {"model": linear, "class_weight": {}}))
        records = [b'{"id": 1, "a": 1}', b'{"id": 1, "y": 1}', *[b'{"a": 1, "y": 0}'] * 64]
        batch = scratch.decoder.records(records)
        scratch.process(batch).table()
        scratch.decoder.table(pa.Table.from_arrays([batch.ids], ["a"]))
        scratch.strongest(1)
        scratch.restore(scratch.freeze())

    def freeze(self, serving: bool = False) -> dict[str, Any]:
        """The state, which later work does not change. With `serving`, only what predicts."""
        with self._turns:
            names = self.settings.run.model[: 1 if serving else None]
            state = {
                "settings": self.settings.flat() | {"model": names},
                "learners": self._learners.freeze(names),
            }
            if serving:
                return state
            return state | {
                "tallies": self._tallies.freeze(),
                "join": self._join.freeze(),
                "drift": self._drift.freeze(),
                "baselines": self._baselines.copy(),
                "kinds": dict(self._kinds),
                "rejected": dict(self._rejected),
            }

    def restore(self, state: dict[str, Any]) -> None:
        self._learners.restore(state["learners"])
        if self._learners.multiclass:
            self._tallies.widen(self._learners.columns)
        if "tallies" in state:
            self._tallies.restore(state["tallies"])
            self._join.restore(state["join"])
            self._drift.restore(state["drift"])
            self._baselines[:] = state["baselines"]
            self._kinds |= state["kinds"]
            self._rejected |= state["rejected"]
