"""The pipeline: join late labels, then predict, count and learn, event by event."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamlin.events.batch import REASONS, Batch
from streamlin.events.examples import REJECTED, UNLABELLED
from streamlin.events.join.matching import Arrivals, Steps
from streamlin.events.join.pending import Pending
from streamlin.events.limits import LARGEST_WEIGHT
from streamlin.learn.baselines import guess, new_baselines
from streamlin.learn.decisions import logit
from streamlin.native.arrow import is_valid, text_of
from streamlin.pipeline.predictor import Predictor, Prepared
from streamlin.pipeline.result import Result
from streamlin.scoring.drift import Drift
from streamlin.scoring.ratios import curves_of, scores_of
from streamlin.scoring.snapshot import Curves, ModelSnapshot, Snapshot
from streamlin.scoring.tallies import GUESSERS, Tallies
from streamlin.settings.pipeline import BASELINES, Settings

DRIFT_LOG_SPACING = 0.02
"""After a drift is logged, the next is once the stream has grown by this share."""

log = logging.getLogger(__name__)


class Pipeline(Predictor):
    """One thread calls `process`, `advance` and `freeze`. Any thread may call the rest."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        learners = self._learners
        cuts = [logit(options.threshold) for options in self._options.values()]
        self._tallies = Tallies(settings.run, cuts, learners.columns)
        self._pending = Pending(settings.run, learners.encoder.layout.numbers, GUESSERS + len(cuts))
        self._baselines = new_baselines(learners.multiclass)
        self._drift, self._next_drift_log = Drift(), 0.0
        self._now = self._last_input_time = 0.0
        self._kinds = {"labelled": 0, "unlabelled": 0, "late_label": 0}
        self._rejected = dict.fromkeys(REASONS, 0)

    def process(self, batch: Batch | Prepared, training: bool = False) -> Result:
        """With `training`, as in a later epoch, only learn: count nothing and keep nothing."""
        batch, source = self.prepare(batch)
        learners = self._learners
        with self._turns:
            classes = len(learners.labels.classes)
            labels, bad_labels = learners.labels.encode(batch)
            if learners.follow_classes():
                self._tallies.widen(learners.columns)
            rejections = sorted(batch.rejections + bad_labels)
            has_id = is_valid(batch.ids) & (not training)
            adds = (labels >= 0) | (has_id & (labels == UNLABELLED))
            examples = learners.encoder.examples(source, labels, _weights(batch), adds)
            if training:
                return self._result(
                    batch, rejections, labels, self._uncounted(batch, source, examples)
                )
            for rejection in rejections:
                self._rejected[rejection.reason] += 1
            times = np.fmax(np.fmax.accumulate(batch.times), self._now)
            waits = has_id & ((labels == UNLABELLED) | (np.diff(examples.starts) == 0))
            if self._pending.is_empty and not waits.any():
                steps: Any = [Steps(examples, np.arange(len(batch)), times, *[np.empty(0)] * 2)]
            else:
                widths = np.maximum.accumulate(labels.clip(classes - 1)) + 1
                widths = widths.clip(1, learners.columns)
                stated = source[2].stated
                arrivals = Arrivals(examples, *text_of(batch.ids), stated, times, widths)
                steps = self._pending.steps(arrivals)
            parts = [part for some in steps for part in self._take(some, labels)]
            if len(times):
                self._now = self._last_input_time = float(times[-1])
            result = self._result(batch, rejections, labels, parts)
            self._kinds["late_label"] += len(batch) - len(bad_labels) - len(result.rows)
            return result

    def _take(self, steps: Steps, stated: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Predict, count and learn. Yield the rows that were predicted, and their margins."""
        for place, examples, verdicts in self._learners.test_then_train(steps.examples, GUESSERS):
            guess(self._baselines, examples, verdicts)
            if len(steps.headers):
                self._pending.settle(steps.headers[place], steps.rows[place], verdicts)
            self._watch(self._tallies.count(verdicts, examples.labels, steps.times[place]))
            rows, margins = steps.rows[place], verdicts[GUESSERS:]
            if not (predicted := (rows >= 0) & (examples.labels != REJECTED)).all():
                margins = margins[:, predicted]
            rows = rows[predicted]
            labelled = int(np.count_nonzero(stated[rows] >= 0))
            self._kinds["labelled"] += labelled
            self._kinds["unlabelled"] += len(rows) - labelled
            yield rows, margins
            self._turns.let_others_in()

    def _watch(self, errors: np.ndarray) -> None:
        labelled = self._tallies.labelled
        if self._drift.watch(errors) and labelled > self._next_drift_log:
            log.info("drift: errors have risen, at about %s labelled events", f"{labelled:,}")
            self._next_drift_log = labelled * (1 + DRIFT_LOG_SPACING)

    def advance(self, now: float) -> None:
        """Let time pass without input, so that waiting events expire."""
        with self._turns:
            self._now = max(self._now, now)
            if not self._pending.is_empty:
                for steps in self._pending.steps(Arrivals.tick(self._now)):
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
            labelled, pending, drifts = self._tallies.labelled, self._pending, self._drift.count
            waiting = pending.events, pending.labels, pending.outcomes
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
        return self._tallies.window(max(self._now, self._last_input_time + idle_seconds))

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
                "pending": self._pending.freeze(),
                "drift": self._drift.freeze(),
                "baselines": self._baselines.copy(),
                "now": self._now,
                "kinds": dict(self._kinds),
                "rejected": dict(self._rejected),
            }

    def restore(self, state: dict[str, Any]) -> None:
        self._learners.restore(state["learners"])
        if self._learners.multiclass:
            self._tallies.widen(self._learners.columns)
        if "tallies" in state:
            self._tallies.restore(state["tallies"])
            self._pending.restore(state["pending"])
            self._drift.restore(state["drift"])
            self._baselines[:] = state["baselines"]
            self._now = self._last_input_time = state["now"]
            self._kinds |= state["kinds"]
            self._rejected |= state["rejected"]


def _weights(batch: Batch) -> np.ndarray:
    return np.where(np.isnan(batch.weights), 1.0, np.minimum(batch.weights, LARGEST_WEIGHT))
