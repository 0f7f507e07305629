"""What each term adds to the margins of the hidden layer and of the forest."""

import numpy as np

from streamlin.events.examples import UNKNOWN, Examples
from streamlin.features.encoder import Encoder
from streamlin.features.inputs import slots_of
from streamlin.features.probes import is_number, records_of
from streamlin.features.scaler import own_units
from streamlin.features.splines import FLATTENING
from streamlin.learn.linear.steps import BIAS
from streamlin.learn.network.forest import (
    ABSENT,
    FIELDS,
    LARGEST,
    LEAVES,
    QUICK,
    STEADY,
    TREES,
    Forest,
)
from streamlin.learn.network.hidden import LARGEST_VALUE, LEAK, TEAM, Layer
from streamlin.native.compile import kernel
from streamlin.native.vectors import added_up, read

Terms = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The row, the slot and the value of each."""


def of_layer(layer: Layer, terms: Terms, classes: int) -> np.ndarray:
    """A unit's change from an event with no features is shared among the terms that made it, in
    proportion (DeepLIFT's rescale rule). So the effects and the bias add up to the margin."""
    owners, slots, values = terms
    order, effects = np.argsort(owners, kind="stable"), np.zeros((len(slots), classes))
    starts = np.searchsorted(owners[order], np.arange(owners.max() + 2))
    rows = layer.row_of[slots]
    values = values.clip(-LARGEST_VALUE, LARGEST_VALUE).astype(np.float32) * (rows > 0)
    _share_units(layer, (starts, order, rows, values), effects)
    units = np.maximum(layer.weights[:, 0], LEAK * layer.weights[:, 0])
    bias = np.einsum("tcu,tu->c", layer.outputs[:, :classes, 0], units)
    effects[slots == BIAS] = bias + layer.biases[:, :classes, 0].sum(axis=0)
    return effects / len(layer.weights)


@kernel
def _share_units(layer: Layer, terms: tuple[np.ndarray, ...], effects: np.ndarray) -> None:
    starts, order, rows, values = terms
    for team in range(len(layer.weights)):
        weights, outputs = layer.weights[team], layer.outputs[team]
        for event in range(len(starts) - 1):
            own, before = order[starts[event] : starts[event + 1]], read(weights, 0, TEAM)
            after = before
            for term in own:
                after += read(weights, rows[term] * TEAM, TEAM) * values[term]
            # The slope between two sums is 1 for the share of their span that lies above zero.
            above = max(after, 0.0) + max(before, 0.0)
            slopes = LEAK + (1 - LEAK) * above / (abs(after) + abs(before) + 1e-30)
            for term in own:
                push = read(weights, rows[term] * TEAM, TEAM) * values[term] * slopes
                for column in range(effects.shape[1]):
                    effects[term, column] += added_up(push * read(outputs[column], 0, TEAM))


def of_forest(
    forest: Forest,
    encoder: Encoder,
    terms: Terms,
    examples: Examples | None,
    weights: np.ndarray,
    classes: int,
) -> np.ndarray:
    """Each split on a feature moves the mean of the leaves still in reach, and that is its effect
    (Saabas's rule). The `weights` are those of the STEADY and the QUICK values.

    Without `examples` each row is a probe, of which only one feature is known.
    """
    owners, slots, values = terms
    covers, means = np.empty((TREES, 2 * LEAVES)), np.empty((TREES, 2 * LEAVES, classes))
    _average_nodes(forest, weights, covers, means)
    effects = np.outer(slots == BIAS, means[:, 1].sum(axis=0))
    entries = forest.entries[: forest.counters[FIELDS]]
    if not len(entries) or encoder.options.projection:
        return effects
    own_slots = slots_of(encoder.layout, entries)
    order = np.argsort(own_slots)
    nearest = order[np.searchsorted(own_slots, slots, sorter=order) % len(order)]
    hits = np.flatnonzero(own_slots[nearest] == slots)
    fields = nearest[hits]
    rows, indices = np.unique(owners[hits], return_inverse=True)
    term_of = np.full((len(rows), len(entries)), -1)
    term_of[indices, fields] = hits
    if examples is None:
        table = np.full(term_of.shape, np.nan, np.float32)
        table[indices, fields] = _probed_values(encoder, slots[hits], values[hits])
    else:
        table = _table(forest, examples, encoder.layout.numbers)[rows]
    nodes = forest.fields, forest.thresholds, forest.absent_right, covers, means
    _follow_paths(nodes, table, term_of, np.empty((2 * LEAVES, 2)), effects)
    return effects


@kernel
def _average_nodes(
    forest: Forest, weights: np.ndarray, covers: np.ndarray, means: np.ndarray
) -> None:
    """By tree and node: the events below it, and the mean of their leaves' values."""
    for tree in range(TREES):
        cover, mean = covers[tree], means[tree]
        for leaf in range(LEAVES):
            cover[LEAVES + leaf] = forest.covers[tree, leaf] + 1e-9
            for column in range(mean.shape[1]):
                steady, quick = forest.values[column, tree, leaf]
                mean[LEAVES + leaf, column] = steady * weights[STEADY] + quick * weights[QUICK]
        for node in range(LEAVES - 1, 0, -1):
            left, right = 2 * node, 2 * node + 1
            cover[node] = cover[left] + cover[right]
            for column in range(mean.shape[1]):
                gap = mean[right, column] - mean[left, column]
                mean[node, column] = mean[left, column] + gap * cover[right] / cover[node]


def _probed_values(encoder: Encoder, slots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Back from linear terms to the features' own units."""
    values, numbers = values.astype(float), is_number(encoder, slots)
    own, linear = records_of(encoder, slots[numbers]), values[numbers]
    if encoder.layout.slots_per_number > 1:
        linear /= 1 - FLATTENING * np.abs(linear)
    scaled = own["origin"] + linear / own["origin_factor"].clip(1e-200)
    values[numbers] = own_units(scaled, own["log_factor"])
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
    nodes: tuple[np.ndarray, ...],
    table: np.ndarray,
    term_of: np.ndarray,
    queue: np.ndarray,
    effects: np.ndarray,
) -> None:
    """At a value that is not known (NaN), a row goes both ways, as the events did. The queue holds
    the nodes that it reaches, each with the share of it that does."""
    fields, thresholds, absent_right, covers, means = nodes
    for row in range(len(table)):
        for tree in range(TREES):
            queue[0], done, queued = 1, 0, 1
            while queue[done, 0] < LEAVES:
                node, share, done = int(queue[done, 0]), queue[done, 1], done + 1
                value, term = table[row, fields[tree, node]], term_of[row, fields[tree, node]]
                if value != value:
                    for child in range(2 * node, 2 * node + 2):
                        part = share * covers[tree, child] / covers[tree, node]
                        queue[queued, 0], queue[queued, 1], queued = child, part, queued + 1
                    continue
                is_right = value > thresholds[tree, node]
                is_right |= value == ABSENT and absent_right[tree, node] != 0
                child = 2 * node + int(is_right)
                queue[queued, 0], queue[queued, 1], queued = child, share, queued + 1
                for column in range(effects.shape[1] if term >= 0 else 0):
                    change = means[tree, child, column] - means[tree, node, column]
                    effects[term, column] += share * change
