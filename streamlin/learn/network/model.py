"""A network: its arrays, its own logistic model, and the calls that run the kernel on them."""

from typing import Any

import numpy as np

from streamlin.events.examples import Examples
from streamlin.features.encoder import INPUT_ROWS, Encoder
from streamlin.features.inputs import Inputs, SlotMoves
from streamlin.learn.linear.model import Linear
from streamlin.learn.network import effects, kernel
from streamlin.learn.network.buffer import (
    CAPACITY,
    FIRST,
    FIRST_DOUBTED,
    LEARNED,
    Buffer,
    age_of_rule,
)
from streamlin.learn.network.forest import FIELDS, Forest
from streamlin.learn.network.growth import Nursery
from streamlin.learn.network.hidden import KEPT_TERMS, LAST_ROW, NEXT_TERM, TEAM, Layer
from streamlin.learn.network.stack import HIDDEN_PART, LINEAR_PART, STEADY_PART, Stack
from streamlin.parts import Fate, Part, Parts
from streamlin.settings.models import ModelOptions

FEWEST_AT_ONCE = 256
"""An event takes longest while the rule is young."""

Arrays = dict[str, np.ndarray]


class StackedNetwork:
    """`columns` is 1 in a binary task. Otherwise it is the room for classes, which `widen` adds."""

    rows_at_once = FEWEST_AT_ONCE

    def __init__(self, options: ModelOptions, encoder: Encoder, columns: int) -> None:
        self.options, self._encoder = options, encoder
        self._linear = Linear(options, encoder, columns)
        self._allocate()

    def _allocate(self) -> None:
        layout, columns = self._encoder.layout, self._linear.columns
        self.state = kernel.NetworkState(
            Buffer.empty(),
            Layer.empty(self.options.units // TEAM, layout.slots, columns),
            Forest.empty(layout.numbers + layout.weights, columns),
            Nursery.empty(columns),
            Stack.empty(columns),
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
        saved, events = self._learned([source for source, _ in moves]), self._events()
        self._linear.widen(columns, moves)
        self._allocate()
        self._fill(saved)
        self._put_events(events)

    def test_then_train(self, examples: Examples, inputs: Inputs, margins: np.ndarray) -> None:
        self._make_room()
        self._linear.test_then_train(examples, inputs, margins)
        columns = self._linear.columns if self._linear.columns > 1 else None
        kernel.test_then_train(self.state, columns, examples, inputs, margins)
        age = int(age_of_rule.py_func(self.state.buffer))
        self.rows_at_once = min(FEWEST_AT_ONCE + age // 8, INPUT_ROWS)

    def effects(self, inputs: Inputs, rows: int, examples: Examples | None) -> np.ndarray:
        linear = self._linear.effects(inputs, rows, examples)
        if not linear.size:
            return linear
        state, terms = self.state, inputs.terms(rows)
        classes, weights = linear.shape[1], state.stack.weights @ state.stack.shares
        trees = weights[STEADY_PART:]
        return (
            weights[LINEAR_PART] * linear
            + weights[HIDDEN_PART] * effects.of_layer(state.layer, terms, classes)
            + effects.of_forest(state.forest, self._encoder, terms, examples, trees, classes)
        )

    def _learned(self, regions: list[slice]) -> dict[str, Any]:
        """Views of all that is in use, but for the events."""
        buffer, layer, forest, _, stack = self.state[:5]
        rows = layer.counters[LAST_ROW] + 1
        return {
            "row_of": [layer.row_of[region] for region in regions],
            "teams": _pick(layer, "outputs", "biases")
            | {"weights": layer.weights[:, :rows], "squares": layer.squares[:, :rows]},
            "buffer": _pick(buffer, "counters", "figures"),
            "layer": _pick(layer, "counters"),
            "forest": _pick(
                forest, "entries", "fields", "thresholds", "values", "covers", "counters"
            ),
            "stack": _pick(stack, "shares", "weights", "covariance"),
        }

    def _events(self) -> dict[str, Arrays]:
        buffer, layer, forest = self.state[:3]
        events = min(buffer.counters[LEARNED], CAPACITY)
        terms = min(layer.counters[NEXT_TERM], KEPT_TERMS)
        return {
            "buffer": _pick(buffer, "labels", "importances", size=events)
            | _pick(buffer, "counters"),
            "layer": _pick(layer, "spans", size=events)
            | _pick(layer, "rows", "values", size=terms),
            "forest": _pick(forest, "leaves", "margins", size=events)
            | {"table": forest.table[:events, : forest.counters[FIELDS]]},
        }

    def _put_events(self, events: dict[str, Arrays]) -> None:
        for holder, arrays in events.items():
            _put(getattr(self.state, holder), arrays)

    def parts(self) -> Parts:
        return {
            "model": Part.of(Fate.PUBLISHED | Fate.ROLLED_BACK, self),
            "replay buffer": Part(
                Fate.ROLLED_BACK, lambda: _copied(self._events()), self._put_events
            ),
        }

    def freeze(self) -> dict[str, Any]:
        return _copied(self._learned(self._encoder.regions())) | {"linear": self._linear.freeze()}

    def restore(self, state: dict[str, Any]) -> None:
        self._linear.restore(state["linear"])
        self._fill(state)

    def _fill(self, saved: dict[str, Any]) -> None:
        """The saved arrays may cover fewer slots and classes. If --units has grown, the added teams
        start as copies, and soon differ."""
        self._make_room()
        buffer, layer, forest = self.state[:3]
        for region, rows in zip(self._encoder.regions(), saved["row_of"], strict=True):
            layer.row_of[region][: len(rows)] = rows
        teams = np.arange(len(layer.weights)) % len(saved["teams"]["weights"])
        _put(layer, {name: array[teams] for name, array in saved["teams"].items()})
        for part in ("buffer", "layer", "forest", "stack"):
            _put(getattr(self.state, part), saved[part])
        fields = np.arange(forest.counters[FIELDS])
        forest.field_of[forest.entries[fields]] = fields + 1
        # The buffer counts as empty unless its events are put back too.
        buffer.counters[[FIRST, FIRST_DOUBTED]] = buffer.counters[LEARNED]


def _pick(part: Any, *names: str, size: int | None = None) -> Arrays:
    return {name: getattr(part, name)[:size] for name in names}


def _put(part: Any, arrays: Arrays) -> None:
    for name, saved in arrays.items():
        getattr(part, name)[tuple(map(slice, saved.shape))] = saved


def _copied(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {name: _copied(branch) for name, branch in tree.items()}
    return list(map(_copied, tree)) if isinstance(tree, list) else tree.copy()
