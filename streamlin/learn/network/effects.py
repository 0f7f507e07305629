"""What each term adds to the margins of the hidden layer and of the forest."""

import numpy as np

from streamlin.events.examples import UNKNOWN, Examples
from streamlin.features.encoder import Encoder
from streamlin.features.inputs import folded
from streamlin.features.probes import is_number, records_of
from streamlin.features.splines import FLATTENING
from streamlin.learn.linear.steps import BIAS
from streamlin.learn.network.forest import (
    ABSENT,
    DEPTH,
    FIELDS,
    LARGEST,
    LEAVES,
    TREES,
    Forest,
)
from streamlin.learn.network.hidden import LARGEST_VALUE, LEAK, Layer
from streamlin.native.compile import kernel

Terms = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The row, the slot and the value of each."""


def of_layer(layer: Layer, terms: Terms, classes: int) -> np.ndarray:
    """A unit's change from an event with no features is shared among the terms that made it, in
    proportion (DeepLIFT's rescale rule). So the effects and the bias add up to the margin."""
    owners, slots, values = terms
    rows, effects = layer.row_of[slots], np.zeros((len(slots), classes))
    values = values.clip(-LARGEST_VALUE, LARGEST_VALUE) * (rows > 0)
    for weights, outputs, biases in zip(layer.weights, layer.outputs, layer.biases, strict=True):
        pushes, rest = weights[rows] * values[:, None], weights[0].astype(float)
        shifts = np.column_stack([np.bincount(owners, unit) for unit in pushes.T])
        before, after = (np.maximum(sums, LEAK * sums) for sums in (rest, rest + shifts))
        slopes = np.divide(after - before, shifts, out=np.ones_like(after), where=shifts != 0)
        # A matrix product would round differently for different numbers of terms.
        effects += np.einsum("tu,cu->tc", pushes * slopes[owners], outputs[:classes, 0])
        effects[slots == BIAS] += outputs[:classes, 0] @ before + biases[:classes, 0]
    return effects / len(layer.weights)


def of_forest(
    forest: Forest, encoder: Encoder, terms: Terms, examples: Examples | None, amounts: np.ndarray
) -> np.ndarray:
    """Each split on a feature moves the mean of the leaves still in reach, and that is its effect
    (Saabas's rule). The `amounts` are by tree, leaf and class.

    Without `examples` each row is a probe, of which only one feature is known.
    """
    owners, slots, values = terms
    covers, means = _node_means(forest.covers, amounts)
    effects = np.outer(slots == BIAS, means[:, 1].sum(axis=0))
    entries = forest.entries[: forest.counters[FIELDS]]
    if not len(entries) or encoder.options.projection:
        return effects
    own_slots = _first_slots(encoder, entries)
    order = np.argsort(own_slots)
    hits = np.flatnonzero(np.isin(slots, own_slots))
    fields = order[np.searchsorted(own_slots, slots[hits], sorter=order)]
    rows, places = np.unique(owners[hits], return_inverse=True)
    term_of = np.full((len(rows), len(entries)), -1)
    term_of[places, fields] = hits
    if examples is None:
        table = np.full(term_of.shape, np.nan, np.float32)
        table[places, fields] = _probed_values(encoder, slots[hits], values[hits])
    else:
        table = _table(forest, examples, encoder.layout.numbers)[rows]
    nodes = forest.fields, forest.thresholds, covers, means
    _follow_paths(nodes, table, term_of, np.empty(2 * LEAVES), effects)
    return effects


def _node_means(leaf_covers: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By tree and node: the events below it, and the mean of their leaves' amounts."""
    covers, sums = np.ones((TREES, 2 * LEAVES)), np.zeros((TREES, 2 * LEAVES, amounts.shape[2]))
    covers[:, LEAVES:] = leaf_covers + 1e-9
    sums[:, LEAVES:] = amounts * covers[:, LEAVES:, None]
    for first in 1 << np.arange(DEPTH)[::-1]:
        for totals in (covers, sums):
            children = totals[:, 2 * first : 4 * first]
            totals[:, first : 2 * first] = children[:, ::2] + children[:, 1::2]
    return covers, sums / covers[:, :, None]


def _first_slots(encoder: Encoder, entries: np.ndarray) -> np.ndarray:
    layout, slots = encoder.layout, []
    for entry in entries.tolist():
        if entry < layout.numbers:
            place = folded.py_func(entry, layout.numbers, layout.folds)
            slots.append(layout.first_number + place * layout.slots_per_number)
        else:
            place = folded.py_func(entry - layout.numbers, layout.weights, layout.folds)
            slots.append(layout.first_category + place)
    return np.array(slots)


def _probed_values(encoder: Encoder, slots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Back from linear terms to the features' own units."""
    values, numbers = values.astype(float), is_number(encoder, slots)
    own, linear = records_of(encoder, slots[numbers]), values[numbers]
    if encoder.layout.slots_per_number > 1:
        linear /= 1 - FLATTENING * np.abs(linear)
    values[numbers] = own["origin"] + linear / own["origin_factor"].clip(1e-200)
    return values.clip(-LARGEST, LARGEST)


def _table(forest: Forest, examples: Examples, first_category: int) -> np.ndarray:
    examples = examples.sparse()
    items, rows = slice(examples.starts[0], examples.starts[-1]), len(examples.labels)
    entries, values = examples.entries[items], examples.values[items].clip(-LARGEST, LARGEST)
    table = np.full((rows, 1 + forest.counters[FIELDS]), ABSENT, np.float32)
    owners = np.repeat(np.arange(rows), np.diff(examples.starts))
    fields = forest.field_of[entries] * (entries != UNKNOWN)
    table[owners, fields] = np.where(entries < first_category, values, 1)
    return table[:, 1:].copy()


@kernel
def _follow_paths(
    nodes: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    table: np.ndarray,
    term_of: np.ndarray,
    reach: np.ndarray,
    effects: np.ndarray,
) -> None:
    """At a value that is not known (NaN), a row goes both ways, as the events did."""
    fields, thresholds, covers, means = nodes
    for row in range(len(table)):
        for tree in range(TREES):
            reach[:], reach[1] = 0, 1
            for node in range(1, LEAVES):
                if not reach[node]:
                    continue
                value, term = table[row, fields[tree, node]], term_of[row, fields[tree, node]]
                if value != value:
                    for child in range(2 * node, 2 * node + 2):
                        reach[child] = reach[node] * covers[tree, child] / covers[tree, node]
                    continue
                child = 2 * node + (value > thresholds[tree, node])
                reach[child] = reach[node]
                for column in range(effects.shape[1] if term >= 0 else 0):
                    change = means[tree, child, column] - means[tree, node, column]
                    effects[term, column] += reach[node] * change
