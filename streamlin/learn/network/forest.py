"""Boosted trees over the values as they came, for the sharp corners that hidden units round off.

Every tree is complete: node 1 is the root, and node n has the children 2n and 2n + 1. A leaf has
two values. The steady one is fitted to the replay buffer when the tree is grown. The quick one
follows the last few events that reached the leaf, which helps while a stream drifts.
"""

from typing import NamedTuple

import numpy as np

from streamlin.events.examples import UNKNOWN, Examples
from streamlin.learn.network.buffer import CAPACITY
from streamlin.native.compile import as_int, clip, inline

TREES, DEPTH = 64, 7
LEAVES = 1 << DEPTH
STEADY, QUICK = range(2)
QUICK_RATE, QUICK_MEMORY = 5.0, 0.95

MOST_FIELDS, MOST_FIELDS_FOR_CATEGORIES = 248, 64
"""A feature gets a field of the table when it is first learned, while it has fewer than this."""
BLOCK = 8
"""The table's width is a multiple of this, the number of splits that are tried at once."""
LARGEST, ABSENT, NO_SPLIT = 1e37, np.float32(-1e38), 3e38
SCRATCH = CAPACITY
"""The position of an event that is not learned."""
FIELDS, GROWN, NEXT_GROWTH = range(3)
"""The counters."""


class Forest(NamedTuple):
    fields: np.ndarray
    thresholds: np.ndarray
    absent_right: np.ndarray
    """These three are by tree and node. An event goes right if its value is above the threshold,
    or if it has none and `absent_right` says so."""
    values: np.ndarray
    """By class, tree, leaf, and STEADY or QUICK."""
    field_of: np.ndarray
    """By entry of the directory: its field plus 1, or 0 if it has none."""
    entries: np.ndarray
    """By field."""
    covers: np.ndarray
    """By tree and leaf: how many events it was fitted to."""
    table: np.ndarray
    leaves: np.ndarray
    margins: np.ndarray
    """These three are by position in the buffer: an event's value in each field, the node of its
    leaf in each tree, and the sum of those leaves' steady values."""
    counters: np.ndarray

    @classmethod
    def empty(cls, entries: int, columns: int) -> "Forest":
        return cls(
            field_of=np.zeros(entries, np.uint8),
            entries=np.zeros(MOST_FIELDS, np.int64),
            fields=np.zeros((TREES, LEAVES), np.uint8),
            thresholds=np.full((TREES, LEAVES), NO_SPLIT, np.float32),
            absent_right=np.zeros((TREES, LEAVES), np.uint8),
            values=np.zeros((columns, TREES, LEAVES, QUICK + 1), np.float32),
            covers=np.zeros((TREES, LEAVES), np.uint16),
            table=np.full((CAPACITY + 1, BLOCK), ABSENT, np.float32),
            leaves=np.zeros((CAPACITY + 1, TREES), np.uint8),
            margins=np.zeros((CAPACITY, columns)),
            counters=np.zeros(NEXT_GROWTH + 1, np.int64),
        )

    def with_room(self, numbers: int, categories: int) -> "Forest":
        """The same forest, with a table wide enough for so many features."""
        needed = min(numbers + min(categories, MOST_FIELDS_FOR_CATEGORIES), MOST_FIELDS)
        if (lacking := needed - self.table.shape[1]) <= 0:
            return self
        margin = (0, 0), (0, lacking + -lacking % BLOCK)
        return self._replace(table=np.pad(self.table, margin, constant_values=ABSENT))


@inline
def _put(forest: Forest, position: np.uint64, entry: int, value: float, most_fields: int) -> None:
    if entry == UNKNOWN or value != value:
        return
    at, used = np.uint64(entry), forest.counters[FIELDS]
    if not forest.field_of[at] and used < most_fields and position != SCRATCH:
        forest.entries[used], forest.field_of[at] = entry, used + 1
        forest.counters[FIELDS] += 1
    if forest.field_of[at]:
        forest.table[position, np.uint64(forest.field_of[at] - 1)] = clip(value, LARGEST)


@inline
def write_event(
    forest: Forest, position: np.uint64, examples: Examples, row: int, first_category: int
) -> bool:
    """Fill a row of the table, and return whether it lacks a number. Numbers come first, as they
    do in an example with a block."""
    forest.table[position] = ABSENT
    for column in range(np.uint64(len(examples.block_entries))):
        entry = as_int(examples.block_entries[column])
        _put(forest, position, entry, examples.block[row, column], as_int(MOST_FIELDS))
    start, end = np.uint64(examples.starts[row]), np.uint64(examples.starts[row + 1])
    for item in range(start, end):
        if examples.entries[item] < first_category:
            entry = as_int(examples.entries[item])
            _put(forest, position, entry, examples.values[item], as_int(MOST_FIELDS))
    for item in range(start, end):
        if examples.entries[item] >= first_category:
            entry = as_int(examples.entries[item])
            _put(forest, position, entry, 1.0, as_int(MOST_FIELDS_FOR_CATEGORIES))
    has_gaps, values = False, forest.table[position]
    for field in range(np.uint64(forest.counters[FIELDS])):
        has_gaps |= (values[field] == ABSENT) & (forest.entries[field] < first_category)
    return has_gaps


@inline
def child_of(
    forest: Forest, tree: int, node: np.uint64, values: np.ndarray, has_gaps: bool
) -> np.uint64:
    """The child to which a row of the table goes. That is quicker if it lacks no number."""
    at = np.uint64(tree * LEAVES) + node
    value = values[forest.fields.flat[at]]
    is_right = value > forest.thresholds.flat[at]
    if has_gaps:
        is_right |= (value == ABSENT) & (forest.absent_right.flat[at] != 0)
    return node + node + np.uint64(is_right)


@inline
def value_at(column: int, tree: int, node: int, kind: int) -> np.uint64:
    """A leaf's index in `values.flat`. With constant strides, this is faster than indexing."""
    return np.uint64(2 * ((column * TREES + tree) * LEAVES + as_int(node) - LEAVES) + kind)


@inline
def predict(
    forest: Forest, position: np.uint64, margins: np.ndarray, width: int, has_gaps: bool
) -> None:
    """Write the sums of the STEADY and of the QUICK values in those rows of the margins. All trees
    go down a level together, so that none waits for its own last comparison."""
    nodes, values = forest.leaves[position], forest.table[position]
    nodes[:] = 1
    for _ in range(DEPTH):
        for tree in range(TREES):
            nodes[tree] = child_of(forest, tree, np.uint64(nodes[tree]), values, has_gaps)
    for column in range(width):
        steady = quick = np.float32(0)
        for tree in range(TREES):
            steady += forest.values.flat[value_at(column, tree, nodes[tree], STEADY)]
            quick += forest.values.flat[value_at(column, tree, nodes[tree], QUICK)]
        margins[STEADY, column], margins[QUICK, column] = steady, quick


@inline
def follow(
    forest: Forest, position: np.uint64, gradients: np.ndarray, importance: float, width: int
) -> None:
    """Step the quick values, given the gradients by the sum of both kinds."""
    nodes, values = forest.leaves[position], forest.values.flat
    for column in range(width):
        step = np.float32(clip(gradients[column] * importance, 1.0) * QUICK_RATE / TREES + 1e-20)
        for tree in range(TREES):
            at = value_at(column, tree, nodes[tree], QUICK)
            values[at] = values[at] * np.float32(QUICK_MEMORY) - step


@inline
def forget(forest: Forest) -> None:
    forest.values[:] = 0
    forest.margins[:] = forest.counters[NEXT_GROWTH] = 0
