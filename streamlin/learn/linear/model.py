"""A linear model: its arrays, and the calls that run the kernel on them."""

from typing import Any

import msgspec
import numpy as np

from streamlin.events.examples import Examples
from streamlin.events.limits import MAX_CLASSES
from streamlin.features.encoder import INPUT_ROWS, Encoder
from streamlin.features.inputs import Inputs, SlotMoves
from streamlin.learn.linear import kernel, penalties, race
from streamlin.learn.linear.mini_batch import MiniBatch
from streamlin.learn.linear.state import (
    CLASSES,
    COUNTERS,
    GATHERED,
    LAST_FACTOR,
    LAST_GATHERED,
    MIXED_GRADIENTS,
    PENALTY_CLOCK,
    SCHEDULES,
    UPDATES,
    LinearState,
    Recipe,
    scheduled_rate,
)
from streamlin.learn.losses import LOSSES
from streamlin.native.lanes import LANES
from streamlin.native.memory import aligned_zeros
from streamlin.parts import Fate, Part, Parts
from streamlin.settings.models import ModelOptions

DEFAULT_RATE = 0.1
SHAPING_OPTIONS = ("schedule", "learning_rate", "l1", "l2", "mini_batch")
"""Saved weights can be read only with these options, which may since have changed."""


class Linear:
    """`columns` is 1 in a binary task. Otherwise it is the room for classes, which `widen` adds."""

    rows_at_once = INPUT_ROWS

    def __init__(self, options: ModelOptions, encoder: Encoder, columns: int) -> None:
        self.options, self._encoder = options, encoder
        self._adaptive = options.schedule == "adaptive"
        self._allocate(columns)

    def _allocate(self, columns: int) -> None:
        options, slots, self.columns = self.options, self._encoder.layout.slots, columns
        rate = options.learning_rate or (1.0 if self._adaptive else DEFAULT_RATE)
        recipe = Recipe(
            loss=LOSSES.index(str(options.loss)),
            schedule=SCHEDULES.index(options.schedule),
            rate=float(rate),
            decay=float(options.decay),
            min_rate=float(options.min_rate),
            l1=float(options.l1),
            l2=float(options.l2),
            bias_rate=float(options.bias_rate or -1) if options.bias else 0.0,
            mini_batch=options.mini_batch,
        )
        kind, lanes = (np.float32, LANES) if self._adaptive else (np.float64, 1)
        shape = slots, columns, 2 * lanes if self._adaptive else 1
        counters = np.zeros(COUNTERS)
        counters[LAST_FACTOR] = 1
        self.state = LinearState(
            recipe=recipe,
            weights=aligned_zeros(shape if columns > 1 else shape[::2], kind, is_scattered=True),
            regions=self._encoder.space.regions,
            race=race.new_race(rate, self._adaptive),
            counters=counters,
            class_weights=np.ones(MAX_CLASSES),
            work=np.zeros((MIXED_GRADIENTS + 1, columns * lanes), kind),
        )
        self.stamps = np.zeros(slots) if options.l1 or options.l2 else None
        self.batch = None
        if options.mini_batch > 1:
            self.batch = MiniBatch(
                np.zeros((slots, columns, lanes), kind), np.zeros(slots, np.int32)
            )

    def _by_slot(self) -> dict[str, np.ndarray]:
        stamps = {} if self.stamps is None else {"stamps": self.stamps}
        return (
            {"weights": self.state.weights} | stamps | (self.batch._asdict() if self.batch else {})
        )

    def weigh_classes(self, weights: np.ndarray) -> None:
        """To an adaptive model only the ratios matter, and it learns best with none above 1."""
        heaviest = max([1.0, *self.options.class_weight.values()]) if self._adaptive else 1
        self.state.class_weights[:] = weights / heaviest

    def widen(self, columns: int, moves: SlotMoves) -> None:
        old, arrays = self.state, self._by_slot()
        if len(old.weights) != self._encoder.layout.slots:  # A mini-batch's chain names old slots.
            arrays = {name: arrays[name] for name in arrays.keys() - MiniBatch._fields}
        self._allocate(columns)
        saved = {name: [array[source] for source, _ in moves] for name, array in arrays.items()}
        self._fill(saved | {"race": old.race, "counters": old.counters})
        self.state.class_weights[:] = old.class_weights

    def test_then_train(self, examples: Examples, inputs: Inputs, margins: np.ndarray) -> None:
        lessons = inputs, examples.labels, examples.weights
        kernel.test_then_train(self.state, self.stamps, self.batch, lessons, margins)

    def effects(self, inputs: Inputs, rows: int, examples: Examples | None) -> np.ndarray:
        _, slots, values = inputs.terms(rows)
        classes = 1 if self.columns == 1 else int(self.state.counters[CLASSES])
        weights = np.empty((len(slots), classes))
        kernel.mixed_weights(self.state, self.stamps, slots, weights)
        return weights * values[:, None]

    @property
    def learning_rate(self) -> float:
        """Adaptive rates differ by weight and lane: this is the bias's, by the lanes' shares."""
        model = self.state
        if not self._adaptive:
            return scheduled_rate.py_func(model.recipe, float(model.counters[UPDATES]))
        rates = model.race[race.RATE] / np.sqrt(1 + model.weights[0].ravel()[LANES : 2 * LANES])
        rates = np.maximum(rates * model.counters[LAST_FACTOR], model.recipe.min_rate)
        return float(rates @ model.race[race.SHARE])

    def parts(self) -> Parts:
        return {"model": Part.of(Fate.PUBLISHED | Fate.ROLLED_BACK, self)}

    def freeze(self) -> dict[str, Any]:
        regions = self._encoder.regions()
        state = {name: [a[part].copy() for part in regions] for name, a in self._by_slot().items()}
        return state | {
            "race": self.state.race.copy(),
            "counters": self.state.counters.copy(),
            "options": {name: getattr(self.options, name) for name in SHAPING_OPTIONS},
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Into a new model, which predicts as the saved one did even if it learns otherwise."""
        saved_options = msgspec.structs.replace(self.options, **state["options"])
        if saved_options == self.options:
            self._fill(state)
            return
        old = Linear(saved_options, self._encoder, self.columns)
        old._fill(state)
        if old.stamps is not None:
            penalties.pay_all(old.state, old.stamps)
        old.state.counters[PENALTY_CLOCK] = 0
        weights = [old.state.weights[part] for part in self._encoder.regions()]
        if old._adaptive and not self._adaptive:
            mixture = old.state.race[race.SHARE] + old.state.race[race.STACK]
            weights = [part[..., :LANES] @ mixture[:, None] for part in weights]
        elif self._adaptive and not old._adaptive:
            weights = [part.repeat(LANES, axis=-1) for part in weights]
        own_race = old.state.race if old._adaptive == self._adaptive else self.state.race
        self._fill({"weights": weights, "race": own_race, "counters": old.state.counters})

    def _fill(self, state: dict[str, Any]) -> None:
        """The saved arrays may cover fewer slots and classes. The lanes keep their own rates."""
        model, regions = self.state, self._encoder.regions()
        model.race[race.RECENT :] = state["race"][race.RECENT :]
        model.counters[:] = state["counters"]
        for name, array in self._by_slot().items():
            for part, saved in zip(regions, state.get(name, ()), strict=False):
                array[part][tuple(map(slice, saved.shape))] = saved
        if "links" not in state:
            model.counters[[GATHERED, LAST_GATHERED]] = 0
