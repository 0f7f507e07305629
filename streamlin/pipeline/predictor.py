"""The half of the pipeline that only reads the models. Any thread may use it."""

from typing import NamedTuple

import numpy as np

from streamlin.events.batch import Batch
from streamlin.events.decode.decoder import Decoder
from streamlin.events.examples import UNLABELLED, Examples
from streamlin.events.limits import LARGEST_WEIGHT, MAX_CROSSED
from streamlin.features.encoder import Source
from streamlin.features.naming import named_slots, slot_name
from streamlin.learn.explain import Effects, contributions, largest_weights
from streamlin.learn.learners import Learners
from streamlin.learn.linear.model import Linear
from streamlin.pipeline.turns import Turns
from streamlin.scoring.snapshot import Weight
from streamlin.settings.pipeline import Settings

SLOTS_AT_ONCE = 1 << 15


class Prepared(NamedTuple):
    batch: Batch
    source: Source

    @property
    def stated(self) -> np.ndarray:
        """For each event: whether it has any value, even one that reads as missing."""
        return self.source[2].stated


class Predictor:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.decoder = Decoder(settings.events)
        self._learners = learners = Learners(settings)
        self._options = {name: model.options for name, model in learners.models.items()}
        self._turns = Turns()

    def prepare(self, batch: Batch | Prepared) -> Prepared:
        """The work that needs no state, for a thread that reads ahead."""
        if isinstance(batch, Prepared):
            return batch
        encoder = self._learners.encoder
        source = encoder.tokenise(batch.cells)
        if len(rows := encoder.overcrossed(source)):
            fault = ("too_large", f"an event may have {MAX_CROSSED:,} features to multiply")
            return self.prepare(batch.without(dict.fromkeys(rows.tolist(), fault)))
        return Prepared(batch, source)

    def _examples(self, prepared: Prepared, labels: np.ndarray, adds: np.ndarray) -> Examples:
        """The rows flagged in `adds` may bring new features."""
        stated = prepared.batch.weights
        weights = np.where(np.isnan(stated), 1.0, np.minimum(stated, LARGEST_WEIGHT))
        return self._learners.encoder.examples(prepared.source, labels, weights, adds)

    def _unlabelled(self, prepared: Prepared) -> Examples:
        rows = len(prepared.batch)
        return self._examples(prepared, np.full(rows, UNLABELLED, np.int32), np.zeros(rows, bool))

    def _classes(self) -> list[str] | None:
        return list(self._learners.labels.classes) if self._learners.multiclass else None

    def strongest(self, count: int) -> list[Weight]:
        """The largest weights of the served model. Learning goes on between blocks of them."""
        model, encoder = next(iter(self._learners.models.values())), self._learners.encoder
        if not isinstance(model, Linear):
            return []
        with self._turns:
            slots = named_slots(encoder)
        effects: Effects = []
        for start in range(0, len(slots), SLOTS_AT_ONCE):
            with self._turns:
                effects += largest_weights(model, encoder, slots[start:][:SLOTS_AT_ONCE], count)
        return self._named(sorted(effects, key=lambda effect: -abs(effect[2]))[:count])

    def explain(self, batch: Batch, count: int) -> list[list[Weight]]:
        """For each event, the features that moved the served model's deciding margin most."""
        model, encoder = next(iter(self._learners.models.values())), self._learners.encoder
        prepared, found = self.prepare(batch), []
        if not isinstance(model, Linear):
            return [[] for _ in prepared.stated]
        with self._turns:
            for part, inputs in encoder.inputs(self._unlabelled(prepared), len(batch)):
                margins = np.empty((len(part.labels), self._learners.columns))
                model.test_then_train(part, inputs, margins)
                for row, column in enumerate(margins.argmax(axis=1).tolist()):
                    found.append(contributions(model, encoder, (inputs, row), column, count))
        return [self._named(effects) for effects in found]

    def _named(self, effects: Effects) -> list[Weight]:
        encoder, classes = self._learners.encoder, self._classes()
        return [
            Weight(slot_name(encoder, slot), effect, classes[column] if classes else None)
            for slot, column, effect in effects
        ]
