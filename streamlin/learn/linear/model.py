"""A linear model: its arrays, and the calls that run the kernel on them."""

from typing import Any

import msgspec
import numpy as np

from streamlin.events.examples import Examples
from streamlin.events.limits import MAX_CLASSES
from streamlin.features.encoder import INPUT_ROWS, Encoder
from streamlin.features.inputs import Inputs, SlotMoves
from streamlin.learn.arrays import copied, fill
from streamlin.learn.blend import FRESH, Blend
from streamlin.learn.horizon import INSTANT, LASTING, Horizon
from streamlin.learn.linear import kernel, penalties, race
from streamlin.learn.linear.earlier import Earlier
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
    Params,
    scheduled_rate,
)
from streamlin.learn.linear.steps import BIAS
from streamlin.learn.losses import HINGE, LOSSES, PERCEPTRON
from streamlin.native.lanes import LANES
from streamlin.native.memory import aligned_zeros
from streamlin.parts import Fate, Part, Parts
from streamlin.settings.models import ModelOptions

DEFAULT_RATE = 0.1
SHAPING_OPTIONS = ("schedule", "learning_rate", "l1", "l2", "mini_batch")
"""Saved weights can be read only with these options, which may since have changed."""
NO_ROWS = np.empty((0, 0))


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
        params = Params(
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
            params=params,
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
        self.earlier = self.blend = None
        if self._adaptive:
            loss = HINGE if params.loss == PERCEPTRON else params.loss
            self.blend = Blend.empty(loss, options.bias, columns)
            self.earlier = Earlier.empty(self.blend, len(self.state.regions))

    @property
    def blends(self) -> tuple[Blend, ...]:
        return (self.blend,) if self.blend else ()

    @property
    def arrays(self) -> tuple[LinearState, np.ndarray | None, MiniBatch | None, Earlier | None]:
        """The kernel's first arguments."""
        return self.state, self.stamps, self.batch, self.earlier

    def _published(self, regions: list[slice]) -> dict[str, Any]:
        """Views of what predicts. With penalties, so do the squared gradients, which set them."""
        model = self.state
        views = {
            "weights": [model.weights[region][..., :LANES] for region in regions],
            "race": model.race,
            "counters": model.counters,
        }
        if self.stamps is not None:
            views["stamps"] = [self.stamps[region] for region in regions]
            views |= self._squares(regions)
        return views | ({"blend": self.blend.published()} if self.blend else {})

    def _training(self, regions: list[slice]) -> dict[str, Any]:
        """Views of what only learning needs."""
        views = self._squares(regions) if self.stamps is None else {}
        if self.batch:
            views["batch"] = [[array[region] for array in self.batch] for region in regions]
            views["gathered"] = self.state.counters[GATHERED : LAST_GATHERED + 1]
        if self.earlier:
            blend, weights, views["mixture"] = self.earlier
            sizes = [region.stop - region.start for region in regions]
            views["earlier"] = [own[:size] for own, size in zip(weights, sizes, strict=True)]
            views["blend"] = blend.training()
        return views

    def _squares(self, regions: list[slice]) -> dict[str, Any]:
        return {"squares": [self.state.weights[region][..., LANES:] for region in regions]}

    def weigh_classes(self, weights: np.ndarray) -> None:
        """To an adaptive model only the ratios matter, and it learns best with none above 1."""
        heaviest = max([1.0, *self.options.class_weight.values()]) if self._adaptive else 1
        self.state.class_weights[:] = weights / heaviest

    def widen(self, columns: int, moves: SlotMoves) -> None:
        old, sources = self.state, [source for source, _ in moves]
        published, training = self._published(sources), self._training(sources)
        if len(old.weights) != self._encoder.layout.slots:  # A mini-batch's chain names old slots.
            training = {name: training[name] for name in training.keys() - {"batch", "gathered"}}
        self._allocate(columns)
        self._fill(published)
        fill(self._training(self._encoder.regions()), training)
        self.state.class_weights[:] = old.class_weights

    def test_then_train(
        self,
        examples: Examples,
        inputs: Inputs,
        margins: np.ndarray,
        horizon: Horizon = INSTANT,
        earlier_margins: np.ndarray = NO_ROWS,
    ) -> None:
        """For each example that tests the earlier copy, `earlier_margins` gets its margins."""
        given = inputs, examples.labels, examples.weights, horizon
        kernel.test_then_train(*self.arrays, given, margins, earlier_margins)

    def _mixture(self, use: int) -> np.ndarray:
        """What each lane counts for in a blend."""
        fresh = self.state.race[race.SHARE] + self.state.race[race.CORRECTION]
        if not self.blend:
            return fresh
        weights = self.blend.weights[use].astype(np.float32)
        return np.append(weights[:FRESH], np.float32(0)) + weights[FRESH] * fresh

    def effects(self, inputs: Inputs, rows: int, examples: Examples | None, use: int) -> np.ndarray:
        _, slots, values = inputs.terms(rows)
        classes = 1 if self.columns == 1 else int(self.state.counters[CLASSES])
        weights = np.empty((len(slots), classes))
        kernel.mixed_weights(self.state, self.stamps, self._mixture(use), slots, weights)
        if self.blend:
            weights[slots == BIAS] += self.blend.offsets(use)[:classes]
        return weights * values[:, None]

    @property
    def learning_rate(self) -> float:
        """Adaptive rates differ by weight and lane: this is the bias's, by the lanes' shares."""
        model = self.state
        if not self._adaptive:
            return scheduled_rate.py_func(model.params, float(model.counters[UPDATES]))
        rates = model.race[race.RATE] / np.sqrt(1 + model.weights[0].ravel()[LANES : 2 * LANES])
        rates = np.maximum(rates * model.counters[LAST_FACTOR], model.params.min_rate)
        return float(rates @ model.race[race.SHARE])

    def parts(self) -> Parts:
        return {
            "model": Part.of(Fate.PUBLISHED | Fate.ROLLED_BACK, self),
            "training": Part(Fate.ROLLED_BACK, self.freeze_training, self.restore_training),
        }

    def _shaping_options(self) -> dict[str, Any]:
        return {"options": {name: getattr(self.options, name) for name in SHAPING_OPTIONS}}

    def freeze(self) -> dict[str, Any]:
        return copied(self._published(self._encoder.regions())) | self._shaping_options()

    def freeze_training(self) -> dict[str, Any]:
        return copied(self._training(self._encoder.regions())) | self._shaping_options()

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
        old.state.counters[PENALTY_CLOCK], old.stamps = 0, None
        regions = self._encoder.regions()
        state = old._published(regions) | old._squares(regions)
        if old.blend and not self._adaptive:
            state["weights"] = [own @ old._mixture(LASTING)[:, None] for own in state["weights"]]
            state["weights"][0][BIAS] += old.blend.offsets(LASTING).squeeze()[..., None]
        elif self._adaptive and not old._adaptive:
            state["weights"] = [own.repeat(LANES, axis=-1) for own in state["weights"]]
        self._fill(state | ({} if old._adaptive == self._adaptive else {"race": self.state.race}))

    def restore_training(self, state: dict[str, Any]) -> None:
        regions = self._encoder.regions()
        views = self._training(regions) | self._squares(regions)
        if state["options"] != self._shaping_options()["options"]:
            views = {name: views[name] for name in views.keys() - {"batch", "gathered"}}
        fill(views, state)

    def _fill(self, state: dict[str, Any]) -> None:
        """The lanes keep the rates of the present options, and the mini-batch starts empty."""
        model, regions = self.state, self._encoder.regions()
        rates = model.race[: race.RECENT].copy()
        fill(self._published(regions) | self._squares(regions), state)
        model.race[: race.RECENT], model.counters[[GATHERED, LAST_GATHERED]] = rates, 0
