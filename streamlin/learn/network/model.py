"""A network: its arrays, its own logistic model, and the calls that run the kernel on them."""

from typing import Any

import numpy as np

from streamlin.events.examples import Examples
from streamlin.features.encoder import INPUT_ROWS, Encoder
from streamlin.features.inputs import Inputs, SlotMoves
from streamlin.learn.arrays import copied, fill
from streamlin.learn.blend import FRESH, Blend
from streamlin.learn.horizon import INSTANT, Horizon
from streamlin.learn.linear.model import Linear
from streamlin.learn.linear.steps import BIAS
from streamlin.learn.losses import LOGISTIC
from streamlin.learn.network import effects, kernel
from streamlin.learn.network.buffer import CAPACITY, LEARNED, Buffer, age_of_rule
from streamlin.learn.network.earlier import Earlier
from streamlin.learn.network.forest import FIELDS, Forest
from streamlin.learn.network.growth import Workspace
from streamlin.learn.network.hidden import KEPT_TERMS, LAST_ROW, NEXT_TERM, TEAM, Layer
from streamlin.learn.network.stack import HIDDEN_PART, LINEAR_PART, STEADY_PART, Stack
from streamlin.parts import Fate, Part, Parts
from streamlin.settings.models import ModelOptions

FEWEST_AT_ONCE = 256
"""Events. Just after a start or a drift, trees grow most often and each event takes longest."""
BY_TEAM = ("weights", "outputs", "biases", "squares")


class StackedNetwork:
    """`columns` is 1 in a binary task. Otherwise it is the room for classes, which `widen` adds."""

    rows_at_once = FEWEST_AT_ONCE

    def __init__(self, options: ModelOptions, encoder: Encoder, columns: int) -> None:
        self.options, self._encoder = options, encoder
        self._linear = Linear(options, encoder, columns)
        self._allocate()

    def _allocate(self) -> None:
        layout, columns = self._encoder.layout, self._linear.columns
        layer = Layer.empty(self.options.units // TEAM, layout.slots, columns)
        forest = Forest.empty(layout.numbers + layout.weights, columns)
        self.state = kernel.NetworkState(
            Buffer.empty(),
            layer,
            forest,
            Workspace.empty(columns),
            Stack.empty(columns),
            Blend.empty(LOGISTIC, True, columns, fallback=LINEAR_PART),
            Earlier.empty(layer, forest),
            self._linear.state.class_weights,
            self.options.replay_steps,
            layout.numbers,
        )

    def _make_room(self) -> None:
        numbers, categories = self._encoder.numbers.used, self._encoder.categories.used
        if (wider := self.state.forest.with_room(numbers, categories)) is not self.state.forest:
            self.state = self.state._replace(forest=wider)

    @property
    def learning_rate(self) -> float:
        return self._linear.learning_rate

    def weigh_classes(self, weights: np.ndarray) -> None:
        self._linear.weigh_classes(weights)

    def widen(self, columns: int, moves: SlotMoves) -> None:
        published, training = self._published([source for source, _ in moves]), self._training()
        events = self._events()
        self._linear.widen(columns, moves)
        self._allocate()
        self._fill(published)
        self._put(training)
        self._put(events)

    def test_then_train(
        self, examples: Examples, inputs: Inputs, margins: np.ndarray, horizon: Horizon = INSTANT
    ) -> None:
        self._make_room()
        columns = self._linear.columns
        earlier = np.full((len(examples.labels), margins.shape[1]), np.nan)
        self._linear.test_then_train(examples, inputs, margins, horizon, earlier)
        own = horizon._replace(verdicts=horizon.verdicts[-1:])
        given = columns if columns > 1 else None, examples, inputs, own
        kernel.test_then_train(self.state, *given, margins, earlier)
        age = int(age_of_rule.py_func(self.state.buffer))
        self.rows_at_once = min(FEWEST_AT_ONCE + age // 8, INPUT_ROWS)

    @property
    def blends(self) -> tuple[Blend, ...]:
        return *self._linear.blends, self.state.blend

    def effects(self, inputs: Inputs, rows: int, examples: Examples | None, use: int) -> np.ndarray:
        linear = self._linear.effects(inputs, rows, examples, use)
        if not linear.size:
            return linear
        state, terms, classes = self.state, inputs.terms(rows), linear.shape[1]
        stacked, blend = state.stack.weights @ state.stack.shares, state.blend.weights[use]
        weights = blend[:FRESH] @ kernel.CANDIDATES + blend[FRESH] * stacked
        trees = weights[STEADY_PART:]
        return (
            np.outer(terms[1] == BIAS, state.blend.offsets(use)[:classes])
            + weights[LINEAR_PART] * linear
            + weights[HIDDEN_PART] * effects.of_layer(state.layer, terms, classes)
            + effects.of_forest(state.forest, self._encoder, terms, examples, trees, classes)
        )

    def _published(self, regions: list[slice]) -> dict[str, Any]:
        """Views of what predicts, and explains."""
        layer, forest = self.state.layer, self.state.forest
        return {
            "row_of": [layer.row_of[region] for region in regions],
            "layer": {
                "weights": layer.weights[:, : layer.counters[LAST_ROW] + 1],
                "outputs": layer.outputs[:, :, :1],
                "biases": layer.biases[:, :, :1],
                "counters": layer.counters,
            },
            "forest": _pick(forest, *Forest._fields[:4], "entries", "covers", "counters"),
            "stack": _pick(self.state.stack, "shares", "weights"),
            "blend": self.state.blend.published(),
        }

    def _training(self) -> dict[str, Any]:
        """Views of what only learning needs, but for the events."""
        layer, earlier = self.state.layer, self.state.earlier
        rows = layer.counters[LAST_ROW] + 1
        return {
            "layer": _pick(layer, "outputs", "biases") | {"squares": layer.squares[:, :rows]},
            "stack": _pick(self.state.stack, "covariance"),
            "blend": self.state.blend.training(),
            "earlier": _pick(earlier, *Forest._fields[:4], "outputs", "biases", "stack")
            | {"weights": earlier.weights[:, :rows]},
        }

    def _events(self) -> dict[str, Any]:
        buffer, layer, forest = self.state[:3]
        events = min(buffer.counters[LEARNED], CAPACITY)
        terms = min(layer.counters[NEXT_TERM], KEPT_TERMS)
        return {
            "buffer": _pick(buffer, "labels", "importances", "strata", size=events)
            | _pick(buffer, "wanted", "counters", "figures"),
            "layer": _pick(layer, "spans", size=events)
            | _pick(layer, "rows", "values", size=terms),
            "forest": _pick(forest, "leaves", "margins", size=events)
            | {"table": forest.table[:events, : forest.counters[FIELDS]]},
        }

    def parts(self) -> Parts:
        linear, rolled_back = self._linear, Fate.ROLLED_BACK
        return {
            "model": Part.of(Fate.PUBLISHED | rolled_back, self),
            "training": Part(rolled_back, linear.freeze_training, linear.restore_training),
            "network training": Part(rolled_back, lambda: copied(self._training()), self._put),
            "replay buffer": Part(rolled_back, lambda: copied(self._events()), self._put),
        }

    def freeze(self) -> dict[str, Any]:
        return copied(self._published(self._encoder.regions())) | {"linear": self._linear.freeze()}

    def restore(self, state: dict[str, Any]) -> None:
        self._linear.restore(state["linear"])
        self._fill(state)

    def _fill(self, saved: dict[str, Any]) -> None:
        self._make_room()
        layer, forest = self.state.layer, self.state.forest
        fill([layer.row_of[region] for region in self._encoder.regions()], saved["row_of"])
        self._put(saved)
        fields = np.arange(forest.counters[FIELDS])
        forest.field_of[forest.entries[fields]] = fields + 1

    def _put(self, saved: dict[str, Any]) -> None:
        """If --units has grown, the added teams start as copies, and soon differ."""
        for holder in saved.keys() & set(self.state._fields):
            own = getattr(self.state, holder)
            arrays = own._asdict() | (own.training() if holder == "blend" else {})
            for name, array in saved[holder].items():
                if holder in ("layer", "earlier") and name in BY_TEAM:
                    array = array[np.arange(len(arrays[name])) % len(array)]
                fill(arrays[name], array)


def _pick(holder: Any, *names: str, size: int | None = None) -> dict[str, np.ndarray]:
    return {name: getattr(holder, name)[:size] for name in names}
