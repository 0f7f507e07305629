"""A linear model's state."""

from typing import Any

import numpy as np

from streamlin.events.examples import UNLABELLED, Examples
from streamlin.events.limits import MAX_CLASSES
from streamlin.features.basis import Inputs
from streamlin.features.encoder import Encoder
from streamlin.learn.linear import kernel, race
from streamlin.learn.linear.kernel import SCHEDULES, Model, Plan
from streamlin.learn.losses import LOSSES
from streamlin.native.lanes import LANES
from streamlin.settings.models import ModelOptions

BY_SLOT = ("weights", "stamps", "gathered", "links")
DEFAULT_RATE = 0.1


class Linear:
    """`columns` is 1 in a binary task. Otherwise it is the room for classes, which `widen` adds."""

    def __init__(self, options: ModelOptions, encoder: Encoder, columns: int) -> None:
        self.options, self._encoder = options, encoder
        self._adaptive = options.schedule == "adaptive"
        self.model = self._allocate(columns)

    def _allocate(self, columns: int) -> Model:
        options, slots = self.options, self._encoder.slots
        rate = options.learning_rate or (1.0 if self._adaptive else DEFAULT_RATE)
        plan = Plan(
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
        batched = slots if options.mini_batch > 1 else 0
        counters = np.zeros(kernel.NEXT_RESTART + 1)
        counters[kernel.LAST_FACTOR] = 1
        return Model(
            plan=plan,
            weights=_aligned_zeros(shape if columns > 1 else shape[::2], kind),
            extents=self._encoder.extents,
            stamps=np.zeros(slots if options.l1 or options.l2 else 0),
            gathered=np.zeros((batched, columns, lanes), kind),
            links=np.zeros(batched, np.int32),
            race=race.new_race(rate, self._adaptive),
            counters=counters,
            class_weights=np.ones(MAX_CLASSES),
            work=np.zeros((2, columns * lanes), kind),
            mixed_gradients=np.zeros(columns),
        )

    @property
    def columns(self) -> int:
        return len(self.model.mixed_gradients)

    def weigh_classes(self, weights: np.ndarray) -> None:
        """To an adaptive model only the ratios matter, and it learns best with none above 1."""
        heaviest = max([1.0, *self.options.class_weight.values()]) if self._adaptive else 1
        self.model.class_weights[:] = weights / heaviest

    def widen(self, columns: int) -> None:
        state = self.freeze(copy=False)
        self.model = self._allocate(columns)
        self.restore(state)

    def test_then_train(self, examples: Examples, inputs: Inputs, margins: np.ndarray) -> None:
        kernel.test_then_train(self.model, examples, inputs, margins)

    def shares(self, inputs: Inputs) -> np.ndarray:
        """What each row of inputs adds to the margin of each class that has been learned."""
        rows, columns = len(inputs.knots), self.columns
        # The last row is empty, which leaves the bias.
        starts = np.append(inputs.starts, inputs.starts[-1])
        inputs = inputs._replace(starts=starts, knots=starts[1:])
        labels, margins = np.full(rows + 1, UNLABELLED, np.int32), np.empty((rows + 1, columns))
        nothing = Examples(inputs.starts, labels, inputs.values, labels, inputs.values)
        self.test_then_train(nothing, inputs, margins)
        margins = margins[:, : 1 if columns == 1 else int(self.model.counters[kernel.CLASSES])]
        return margins[:-1] - margins[-1]

    @property
    def learning_rate(self) -> float:
        """Adaptive rates differ by weight and lane: this is the bias's, by the lanes' shares."""
        model = self.model
        if not self._adaptive:
            return kernel.scheduled_rate.py_func(model.plan, float(model.counters[kernel.UPDATES]))
        rates = model.race[race.RATE] / np.sqrt(1 + model.weights[0].ravel()[LANES : 2 * LANES])
        rates = np.maximum(rates * model.counters[kernel.LAST_FACTOR], model.plan.min_rate)
        return float(rates @ model.race[race.SHARE])

    def freeze(self, copy: bool = True) -> dict[str, Any]:
        state: dict[str, Any] = {
            name: [
                np.array(getattr(self.model, name)[part], copy=copy)
                for part in self._encoder.regions()
            ]
            for name in BY_SLOT
        }
        return state | {"race": self.model.race.copy(), "counters": self.model.counters.copy()}

    def restore(self, state: dict[str, Any]) -> None:
        for name in BY_SLOT:
            for part, saved in zip(self._encoder.regions(), state[name], strict=True):
                getattr(self.model, name)[part][tuple(map(slice, saved.shape))] = saved
        self.model.race[:], self.model.counters[:] = state["race"], state["counters"]


def _aligned_zeros(shape: tuple[int, ...], kind: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no weight straddles two."""
    size = int(np.prod(shape)) * np.dtype(kind).itemsize
    memory = np.zeros(size + 64, np.uint8)
    skipped = -memory.ctypes.data % 64
    return memory[skipped : skipped + size].view(kind).reshape(shape)
