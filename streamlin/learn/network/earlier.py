"""An earlier copy of the units and the trees, by which a network finds out what lasts."""

from typing import NamedTuple

import numpy as np

from streamlin.learn.network import forest, hidden
from streamlin.learn.network.forest import SCRATCH, Forest
from streamlin.learn.network.hidden import LAST_ROW, TEAM, Layer
from streamlin.learn.network.stack import HIDDEN_PART, LINEAR_PART, PARTS, STEADY_PART, Stack
from streamlin.native.compile import inline
from streamlin.native.lanes import load, total
from streamlin.native.memory import aligned_zeros


class Earlier(NamedTuple):
    """The first four arrays of a Layer, and of a Forest. The others are the present ones."""

    weights: np.ndarray
    outputs: np.ndarray
    biases: np.ndarray
    sums: np.ndarray
    fields: np.ndarray
    thresholds: np.ndarray
    absent_right: np.ndarray
    values: np.ndarray
    stack: np.ndarray
    """The weight of each part."""
    parts: np.ndarray
    """Working memory: the margins by part and class."""

    @classmethod
    def empty(cls, layer: Layer, trees: Forest) -> "Earlier":
        arrays = (aligned_zeros(array.shape, array.dtype) for array in (*layer[:4], *trees[:4]))
        return cls._make((*arrays, np.zeros(PARTS), np.zeros((PARTS, len(trees.values)))))


@inline
def _assign(target: np.ndarray, source: np.ndarray, size: int) -> None:
    for at in range(size):
        target.flat[at] = source.flat[at]


@inline
def copy(earlier: Earlier, layer: Layer, trees: Forest, stack: Stack) -> None:
    for team in range(len(layer.weights)):
        _assign(earlier.weights[team], layer.weights[team], (layer.counters[LAST_ROW] + 1) * TEAM)
    _assign(earlier.outputs, layer.outputs, layer.outputs.size)
    _assign(earlier.biases, layer.biases, layer.biases.size)
    _assign(earlier.fields, trees.fields, trees.fields.size)
    _assign(earlier.thresholds, trees.thresholds, trees.thresholds.size)
    _assign(earlier.absent_right, trees.absent_right, trees.absent_right.size)
    _assign(earlier.values, trees.values, trees.values.size)
    for part in range(PARTS):
        earlier.stack[part] = total(load(stack.weights, part) * load(stack.shares, 0))


@inline
def predict(
    earlier: Earlier,
    layer: Layer,
    trees: Forest,
    example: tuple[tuple[int, int], np.uint64, np.ndarray],
    width: int,
) -> None:
    """Write the copy's `parts` for the event at a position of the buffer."""
    terms, position, linear = example
    _assign(earlier.parts[LINEAR_PART], linear, width)
    of_layer, of_trees = earlier[:4] + layer[4:], earlier[4:8] + trees[4:]
    hidden.predict(Layer(*of_layer), terms, earlier.parts[HIDDEN_PART], width)
    _assign(trees.table[SCRATCH], trees.table[position], trees.table.shape[1])
    forest.predict(Forest(*of_trees), np.uint64(SCRATCH), earlier.parts[STEADY_PART:], width, True)
