"""The half of the pipeline that only reads the models. Any thread may use it."""

import math
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np

from streamlin.decode.batches import BatchMaker
from streamlin.decode.decoder import Decoder
from streamlin.errors import UserError
from streamlin.events.batch import Batch
from streamlin.events.examples import UNLABELLED, Examples
from streamlin.features.naming import field_name, is_ignored, named_slots, slot_name
from streamlin.features.probes import usual_values
from streamlin.learn.explain import (
    Effect,
    category_spreads,
    curve_spreads,
    largest_weights,
    number_spreads,
    responses,
)
from streamlin.learn.learners import VERSION_LEAP, Learners, Prepared
from streamlin.learn.protocol import Model
from streamlin.pipeline.turns import Turns
from streamlin.scoring.snapshot import Weight
from streamlin.settings.pipeline import Settings

WEIGHTS_AT_ONCE = 1 << 16


class Curve(msgspec.Struct, frozen=True):
    """What a number adds to a margin, at some of its values."""

    feature: str
    label: str | None
    """The class, in a multiclass task."""
    values: list[float]
    """In the field's own units."""
    effects: list[float]


class FieldEffect(msgspec.Struct, frozen=True):
    field: str
    effect: float
    """The standard deviation of what it adds to the margin of the class that it moves most."""


class Predictor:
    def __init__(self, settings: Settings, folder: Path | None = None) -> None:
        self.settings = settings
        self._learners = learners = Learners(settings, folder)
        self.entities = learners.entities
        self.dates, events = learners.input_dates, settings.events
        self.decoder = Decoder(events, BatchMaker(events, learners.dates))
        """Reads each event alone, by what has been learned, and remembers nothing."""
        self.input_decoder = Decoder(events, BatchMaker(events, self.dates))
        """For the input, in its order: what one date shows holds for those after it."""
        self._options = {name: model.options for name, model in learners.models.items()}
        self._turns = Turns()

    @property
    def served(self) -> str:
        """The name of the model whose predictions users get."""
        return self._learners.served

    @property
    def _served(self) -> Model:
        return self._learners.models[self.served]

    @property
    def version(self) -> int:
        """Of the models as they stand. No two different sets of models of one state share one."""
        return self._learners.version

    def leap_version(self) -> None:
        """The models have changed other than by learning."""
        self._learners.version += VERSION_LEAP

    def prepare_input(self, batch: Batch | Prepared) -> Prepared:
        """For the batches of the `input_decoder`, in their order."""
        if not isinstance(batch, Prepared):
            batch = self._learners.prepare(batch, is_input=True)
        return self.prepare(batch)

    def prepare(self, batch: Batch | Prepared) -> Prepared:
        """The work that changes no state, for a thread that reads ahead."""
        if (served := self.served) in self.settings.unopened:
            names = " ".join(f"--model {name}" for name in self.settings.run.model)
            raise UserError(f"{served} is saved as a pickle: if you trust the state, give {names}")
        return batch if isinstance(batch, Prepared) else self._learners.prepare(batch)

    def _unlabelled(self, prepared: Prepared) -> Examples:
        rows = len(prepared.batch)
        return self._learners.examples(
            prepared, np.full(rows, UNLABELLED, np.int32), np.zeros(rows, bool)
        )

    def _classes(self) -> list[str] | None:
        return list(self._learners.labels.classes) if self._learners.multiclass else None

    def strongest(self, count: int) -> list[Weight]:
        """The largest weights of the served model."""
        with self._turns:
            return self._named(self._ranked(largest_weights, count))

    def biases(self) -> list[Weight]:
        """The served model's margins for an event with no features."""
        with self._turns:
            (amounts,) = responses(self._served, self._learners.encoder, np.zeros(1, int)).tolist()
            return self._named([Effect(0, column, amount) for column, amount in enumerate(amounts)])

    def strongest_fields(self, count: int) -> list[FieldEffect]:
        """The fields that move the served model most, with all their features together."""
        encoder, sizes = self._learners.encoder, dict[str, float]()
        with self._turns:
            numbers = self._named(self._ranked(number_spreads, count))
            found = [(weight.feature, weight.weight) for weight in numbers]
            for feature, effect in category_spreads(self._served, encoder).items():
                if effect.amount and not is_ignored(encoder, effect.slot):
                    found.append((field_name(encoder, feature), effect.amount))
        for field, size in found:
            sizes[field] = math.hypot(size, sizes.get(field, 0))
        ranked = sorted(sizes, key=lambda field: -sizes[field])[:count]
        return [FieldEffect(field, sizes[field]) for field in ranked]

    def learned_curves(self, count: int) -> list[Curve]:
        """The curves of the numbers that move the served model most. Those of entities are left
        out: their values are logarithms, and would be misread."""
        encoder, curves = self._learners.encoder, []
        with self._turns:
            effects = self._ranked(curve_spreads, count, with_entities=False)
            for (slot, column, _), name in zip(effects, self._named(effects), strict=True):
                values, deviations = usual_values(encoder, slot)
                found = responses(self._served, encoder, np.full(len(values), slot), deviations)
                curves.append(
                    Curve(name.feature, name.label, values.tolist(), found[:, column].tolist())
                )
        return curves

    def _ranked(
        self, largest: Callable[..., list[Effect]], count: int, with_entities: bool = True
    ) -> list[Effect]:
        """Learning goes on between blocks of features, and may change where their slots lie."""
        encoder, step = self._learners.encoder, WEIGHTS_AT_ONCE // self._learners.columns
        layout, slots, effects = encoder.layout, named_slots(encoder, with_entities), []
        for start in range(0, len(slots), step):
            effects += self._heeded(largest, slots[start : start + step], count)
            self._turns.let_others_in()
            if encoder.layout != layout:
                return self._ranked(largest, count, with_entities)
        return sorted(effects, key=lambda effect: -abs(effect.amount))[:count]

    def _heeded(
        self, largest: Callable[..., list[Effect]], slots: np.ndarray, count: int
    ) -> list[Effect]:
        """A field that was ignored later on keeps its weights, but they no longer count."""
        encoder, asked = self._learners.encoder, count
        while True:
            found = largest(self._served, encoder, slots, asked)
            heeded = [effect for effect in found if not is_ignored(encoder, effect.slot)]
            if len(heeded) >= count or len(found) < asked:
                return heeded[:count]
            asked *= 8

    def _named(self, effects: list[Effect]) -> list[Weight]:
        encoder, classes = self._learners.encoder, self._classes()
        return [
            Weight(slot_name(encoder, slot), amount, classes[column] if classes else None)
            for slot, column, amount in effects
        ]
