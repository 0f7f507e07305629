"""The order of the stages from a batch to margins, and the state that those stages learn.

`prepare` reads the features, `examples` numbers them, and `test_then_train` expands them and runs
the models. The pipeline joins late labels between the first two; the Python classes do not.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamlin.errors import UserError
from streamlin.events.batch import Batch
from streamlin.events.dates import Dates
from streamlin.events.examples import VOID, Examples, Verdicts
from streamlin.events.labels import Labels
from streamlin.events.limits import LARGEST_WEIGHT, MAX_CLASSES, MAX_CROSSED
from streamlin.features.encoder import Encoder
from streamlin.features.entities.stage import Arrivals, Entities
from streamlin.features.reading import Reading
from streamlin.join.repeats import Identity
from streamlin.learn.background import Background
from streamlin.learn.challenger import Challenger, UnopenedChallenger
from streamlin.learn.explain import Explainer
from streamlin.learn.horizon import LASTING, LIVE, VERSION, Horizon, Waiting, until_silence
from streamlin.learn.linear.model import Linear
from streamlin.learn.protocol import Model
from streamlin.parts import Fate, Part, Parts
from streamlin.settings.pipeline import Settings

COLUMNS_AT_ONCE = 4
MARGINS_AT_ONCE = 1 << 17
VERSION_LEAP = 10**9
"""More labels than can be learned, and lost in a crash, between two checkpoints."""
OVERCROSSED = ("too_large", f"an event may have {MAX_CROSSED:,} features to multiply")
Unseen = Callable[[], contextlib.AbstractContextManager[None]]


class Prepared(NamedTuple):
    batch: Batch
    reading: Reading
    identity: Identity | None = None
    """What the join knows each row by. Only the pipeline adds it."""
    dates: dict[str, Any] | None = None
    """For a batch of the input: how dates are spelled, as the input has shown up to here."""
    arrivals: Arrivals | None = None

    @property
    def stated(self) -> np.ndarray:
        """For each event: whether it has any value, even one that reads as missing."""
        return self.reading.stated


class Learners:
    def __init__(self, settings: Settings, folder: Path | None = None) -> None:
        self.multiclass = settings.events.multiclass
        self.labels = Labels(settings.events, settings.features.categorical)
        named, entities = settings.features, settings.entities.fields
        verbatim = (*named.ignore, *named.categorical, *named.text, *entities)
        self.dates = Dates(settings.events, verbatim, remembers=False)
        self.input_dates = Dates(settings.events, verbatim)
        """Reads the input, perhaps ahead of learning, and so is no part of the state."""
        self.encoder = Encoder(settings.features, settings.events, entities)
        self.entities = Entities(settings, self.encoder, self.labels, folder) if entities else None
        self.columns = self._model_columns = COLUMNS_AT_ONCE if self.multiclass else 1
        """The margins of an event. The models make room for a class only when they meet it."""
        self.models = {name: self._new_model(settings, name) for name in settings.run.model}
        self.served = settings.run.model[0]
        """The model whose predictions users get."""
        self.learns, self.version = settings.run.learn, 0
        """The version counts the labels learned, and the times that predictions changed as labels
        stopped. It leaps when the models change otherwise."""
        self.kept: Verdicts = {}
        """For the part just yielded: what must wait with its events, beside the margins."""
        self._silence = np.zeros(VERSION + 1)
        self.background = Background()
        """While it runs, margins are filled in only some time after they are yielded."""
        self._weighed_classes = -1
        self.follow_classes()

    def _new_model(self, settings: Settings, name: str) -> Model:
        options = settings.model(name)
        if name in settings.unopened:
            return UnopenedChallenger(options, name)
        if options.river:
            return Challenger(options, self.encoder)
        if options.network:
            from streamlin.learn.network.model import StackedNetwork

            return StackedNetwork(options, self.encoder, self._model_columns)
        return Linear(options, self.encoder, self._model_columns)

    @property
    def shape(self) -> tuple[Any, ...]:
        """While this stays the same, so do the arrays of the served model and of the entities."""
        return self.served, self.columns, self._model_columns, self.entities and self.entities.shape

    def prepare(self, batch: Batch, is_input: bool = False) -> Prepared:
        """This changes no state, so any thread may call it."""
        dates = self.input_dates if is_input else self.dates
        reading = self.encoder.reader.read(dates.features(batch.cells), batch.block)
        if len(rows := self.encoder.overcrossed(reading)):
            return self.prepare(batch.without(dict.fromkeys(rows.tolist(), OVERCROSSED)), is_input)
        arrivals = self.entities.arrivals(batch) if self.entities else None
        return Prepared(batch, reading, None, dates.freeze() if is_input else None, arrivals)

    def learn_dates(self, prepared: Prepared) -> None:
        if prepared.dates:
            self.dates.restore(prepared.dates)

    def examples(
        self, prepared: Prepared, labels: np.ndarray, adds: np.ndarray, first_row: int = 0
    ) -> Examples:
        """Of a row for each label. Those flagged in `adds` may bring new features."""
        rows = first_row, first_row + len(labels)
        weights = weights_of(prepared.batch.weights[slice(*rows)])
        return self.encoder.examples(prepared.reading.part(*rows), labels, weights, adds)

    def test_then_train(
        self,
        examples: Examples,
        served_only: bool = False,
        explainer: Explainer | None = None,
        *,
        use: int = LIVE,
        in_stream: bool = False,
        waiting: Waiting | None = None,
        unseen: Unseen = contextlib.nullcontext,
    ) -> Iterator[tuple[slice, Examples, Verdicts]]:
        """Work through the examples, and yield each part's slice, the part and its margins.

        `use` names the blend that predicts. Examples that are only read are not `in_stream`, where
        a long run of them with no label counts as the labels' end. Challengers that are not served
        run within `unseen`, so that no request need wait for them.
        """
        models = {self.served: self.models[self.served]} if served_only else self.models
        rows = min(MARGINS_AT_ONCE // self.columns, *(m.rows_at_once for m in models.values()))
        start, total, use = 0, len(examples.labels), use if self.learns else LASTING
        while start < total:
            end, labels_stop = (
                self._fitting(examples.labels, start, min(start + rows, total)),
                False,
            )
            if in_stream and self.learns:
                last = start + until_silence(
                    self._silence, examples.labels[start:end], self.version
                )
                end, labels_stop = min(last + 1, end), last < end
            part, horizons = examples.part(start, end), dict.fromkeys(models, Horizon(use))
            kept: Verdicts = {}
            steps = waiting and waiting.steps.part(start, end)
            if waiting and steps and (steps.events.max() >= 0 or VOID in steps.known):
                is_learned = (part.labels >= 0) & self.learns
                versions = self.version + np.cumsum(is_learned) - is_learned
                blends = {name: len(model.blends) for name, model in models.items()}
                own = waiting._replace(steps=steps)
                horizons, kept = own.horizons(use, versions, blends, self.columns)
            margins = self._run(part, horizons, explainer, unseen)
            self.kept = kept
            yield slice(start, end), part, margins
            if labels_stop and self.stop_following():
                self.version += 1
                self._silence[VERSION] = self.version
            start = end

    def _run(
        self,
        part: Examples,
        horizons: dict[str, Horizon],
        explainer: Explainer | None,
        unseen: Unseen,
    ) -> Verdicts:
        margins = {name: np.empty((len(part.labels), self.columns)) for name in horizons}
        if not self.learns:
            part = part._replace(weights=np.zeros(len(part.labels)))
        apart = [n for n in horizons if n != self.served and self.models[n].options.river]
        done = 0
        for some, inputs in self.encoder.inputs(part, self.background.buffers):
            for name, horizon in horizons.items():
                model, given = self.models[name], (margins[name][done:], horizon.after(done))
                if explainer and name == self.served:
                    explainer.test_then_train(model, some, inputs, *given)
                elif name not in apart:
                    self.background.call(model.test_then_train, some, inputs, *given)
            done += len(some.labels)
        self.version += self.learns * int(np.count_nonzero(part.labels >= 0))
        for name in apart:  # They have no use for the inputs, which a request may overwrite.
            with unseen():
                self.models[name].test_then_train(part, inputs, margins[name])
        return margins

    def stop_following(self) -> bool:
        """Give the predictions that last until the next label. Return whether they differ."""
        self.background.wait()
        blends = [blend for model in self.models.values() for blend in model.blends]
        return sum(blend.stop_following() for blend in blends) > 0

    def versions_of(self, labels: np.ndarray) -> np.ndarray:
        """For the part just yielded: the version that predicted each example."""
        is_learned = (labels >= 0) & self.learns
        if is_learned.all():
            return np.arange(self.version - len(labels), self.version)
        return self.version - np.cumsum(is_learned[::-1])[::-1]

    def _fitting(self, labels: np.ndarray, start: int, end: int) -> int:
        """Where a part must end, so that the models widen at the same event in any batch."""
        if self._model_columns == self.columns or not self.learns:
            return end
        self.make_room(int(labels[start]))
        beyond = np.flatnonzero(labels[start:end] >= self._model_columns)
        return start + int(beyond[0]) if len(beyond) else end

    def make_room(self, label: int) -> bool:
        """Return whether the models had to widen for this class."""
        if not self.multiclass or label < self._model_columns:
            return False
        self.background.wait()
        self._model_columns = _columns_for(label + 1)
        moves = self.encoder.fit_classes(self._model_columns)
        for model in self.models.values():
            model.widen(self._model_columns, moves)
        return True

    def follow_classes(self) -> bool:
        """Take in the classes that the labels now know. Return whether `columns` grew."""
        classes, before = len(self.labels.classes), self.columns
        if classes == self._weighed_classes:
            return False
        if self.multiclass:
            self.columns = max(self.columns, _columns_for(classes))
        for model in self.models.values():
            weights = np.ones(MAX_CLASSES)
            for label, weight in model.options.class_weight.items():
                if (code := self.labels.weighted_code(label)) is not None:
                    weights[code] = weight
                elif not self.multiclass:
                    raise UserError(
                        f"--class-weight: {label!r} is not 0, 1 or the --positive label"
                    )
            model.weigh_classes(weights)
        self._weighed_classes = classes
        return self.columns > before

    def parts(self) -> Parts:
        """A model's parts end in its name. One that the state does not hold stays as new."""
        parts = {
            **self.labels.parts(),
            "dates": Part(Fate.PUBLISHED, self.dates.freeze, self._restore_dates),
            "version": Part.attribute(Fate.PUBLISHED, self, "version"),
            "silence": Part(
                Fate.ROLLED_BACK, self._silence.copy, partial(np.copyto, self._silence)
            ),
            "columns": Part(
                Fate.PUBLISHED | Fate.ROLLED_BACK,
                lambda: self._model_columns,
                self._restore_columns,
            ),
            **self.encoder.parts(),
            **(self.entities.parts() if self.entities else {}),
        }
        for name, model in self.models.items():
            for kind, part in model.parts().items():
                fate = part.fate if name == self.served else part.fate & ~Fate.PUBLISHED
                parts[f"{kind}:{name}"] = part._replace(fate=fate)
        return parts

    def _restore_dates(self, saved: dict[str, Any]) -> None:
        self.dates.restore(saved)
        self.input_dates.restore(saved)

    def _restore_columns(self, columns: int) -> None:
        self.make_room(columns - 1)
        self._weighed_classes = -1
        self.follow_classes()


def weights_of(stated: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(stated), 1.0, np.minimum(stated, LARGEST_WEIGHT))


def renamed(frozen: dict[str, Any], model: str, new_name: str) -> dict[str, Any]:
    """Frozen parts with only one of the models, under another name."""
    named = ((*key.partition(":"), part) for key, part in frozen.items())
    return {
        kind + (colon and colon + new_name): part
        for kind, colon, name, part in named
        if not colon or name == model
    }


def _columns_for(classes: int) -> int:
    return COLUMNS_AT_ONCE * math.ceil(classes / COLUMNS_AT_ONCE)
