"""How the oldest tree is replaced by one that corrects the others' errors on the replay buffer.

The splits are chosen on a sample that favours large errors. A threshold is tried halfway between
two of its events, so thresholds need no bins or scale, and crowd where the errors are. The best is
then moved into the gap between the nearest values, so that a published model holds no event's.
"""

from typing import Any, NamedTuple

import numpy as np

from streamlin.learn.losses import LOGISTIC, evaluate
from streamlin.learn.network.buffer import (
    CAPACITY,
    LEARNED,
    Buffer,
    age_of_rule,
    draw,
    oldest,
    one_of,
    position_of,
)
from streamlin.learn.network.forest import (
    ABSENT,
    BLOCK,
    DEPTH,
    FIELDS,
    GROWN,
    LEAVES,
    NEXT_GROWTH,
    NO_SPLIT,
    STEADY,
    TREES,
    Forest,
    child_of,
    value_at,
)
from streamlin.native.compile import as_int, clip, inline
from streamlin.native.vectors import read, write, zeros

SHRINKAGE, RIDGE, LARGEST_STEP = 0.15, 2.0, 4.0
SAMPLE, SAMPLED_SHARE, FEWEST_TO_SPLIT, LEAST_CURVATURE = 4096, 0.5, 4, 0.01
FEWEST_BLOCKS, MOST_BLOCKS = 4, 12
"""Of splits that are tried at a node."""
PACE, SHORTEST_WAIT, LONGEST_WAIT, CLASSES_PER_WAIT = 128, 2, 4096, 16
"""When the rule is n events old, a tree is grown every n / PACE events, within these limits. A
tree costs more for many classes, and then comes less often."""
GAP_SHARE = 0.4771
"""How far into its gap a threshold lies. Not half: between 1 and 3, that is another event's 2."""
GAINS, THRESHOLDS = range(2)
"""The rows of the trials."""


class Workspace(NamedTuple):
    """Working memory."""

    gradients: np.ndarray
    """By position in the buffer, and class."""
    scales: np.ndarray
    """By position: what an event of the sample counts for."""
    sample: np.ndarray
    """Positions, with those of each node together."""
    bounds: np.ndarray
    """By node: its part of the sample."""
    derivatives: np.ndarray
    """By item of the sample: the first and the second, for one class."""
    trials: np.ndarray
    sums: np.ndarray
    """The same two derivatives by leaf and class."""

    @classmethod
    def empty(cls, columns: int) -> "Workspace":
        return cls(
            gradients=np.zeros((CAPACITY, columns)),
            scales=np.zeros(CAPACITY),
            sample=np.zeros(SAMPLE + 2, np.uint16),
            bounds=np.zeros((2 * LEAVES, 2), np.int64),
            derivatives=np.zeros((SAMPLE + 2, 2), np.float32),
            trials=np.zeros((THRESHOLDS + 1, BLOCK), np.float32),
            sums=np.zeros((LEAVES, columns, 2)),
        )


@inline
def _curvature(gradient: float) -> float:
    """The log loss has the gradient p - y, and the second derivative p (1 - p)."""
    return abs(gradient) * (1 - abs(gradient))


@inline
def _remove_tree(
    forest: Forest, buffer: Buffer, workspace: Workspace, tree: int, classes: int
) -> float:
    """Take a tree out of the margins, and find the errors of the rest. Return their sum."""
    errors = 0.0
    for event in range(oldest(buffer), buffer.counters[LEARNED]):
        position = position_of(event)
        margins, label = forest.margins[position], as_int(buffer.labels[position])
        node = forest.leaves[position, tree]
        for column in range(max(classes, 1)):
            margins[column] -= forest.values.flat[value_at(column, tree, node, STEADY)]
        evaluate(LOGISTIC, margins, label, workspace.gradients[position], classes)
        error = abs(workspace.gradients[position, label if classes else 0])
        workspace.scales[position] = error * buffer.importances[position] + 1e-12
        errors += workspace.scales[position]
    return errors


@inline
def _draw_sample(buffer: Buffer, workspace: Workspace, errors: float) -> int:
    """Take events with odds in proportion to their errors. Return how many."""
    first, end = oldest(buffer), buffer.counters[LEARNED]
    factor, credit, size = min(SAMPLE, (end - first) * SAMPLED_SHARE) / errors, draw(buffer), 0
    for event in range(first, end):
        position = position_of(event)
        odds = min(workspace.scales[position] * factor, 1.0)
        credit += odds
        if credit >= 1:
            workspace.sample[size] = position
            workspace.scales[position] = buffer.importances[position] / odds
            credit, size = credit - 1, size + 1
    return size


@inline
def _erring_class(buffer: Buffer, workspace: Workspace, start: int, end: int, classes: int) -> int:
    """A node splits for one class: one that a random event of it is wrong about."""
    gradients = workspace.gradients[workspace.sample[one_of(buffer, start, end)]]
    chosen, most = 0, 0.0
    for column in range(classes):
        error = abs(gradients[column]) * draw(buffer)
        if error > most:
            chosen, most = column, error
    return chosen


@inline
def _pivot(buffer: Buffer, workspace: Workspace, start: int, end: int, column: int) -> int:
    """The position of whichever of two random events has the larger error."""
    one = workspace.sample[one_of(buffer, start, end)]
    other = workspace.sample[one_of(buffer, start, end)]
    is_worse = abs(workspace.gradients[other, column]) > abs(workspace.gradients[one, column])
    return as_int(other if is_worse else one)


@inline
def _gains(
    forest: Forest, workspace: Workspace, node: int, first_field: int, thresholds: Any
) -> Any:
    """For a block of fields: twice the fall in loss if each side takes a Newton step."""
    right = right_curve = whole = whole_curve = zeros(BLOCK)
    for item in range(np.uint64(workspace.bounds[node, 0]), np.uint64(workspace.bounds[node, 1])):
        at = as_int(workspace.sample[item]) * forest.table.shape[1] + first_field
        is_right = read(forest.table, at, BLOCK) > thresholds
        slope, curve = workspace.derivatives[item, 0], workspace.derivatives[item, 1]
        right, right_curve = right + is_right * slope, right_curve + is_right * curve
        whole, whole_curve = whole + slope, whole_curve + curve
    left, left_curve = whole - right, whole_curve - right_curve
    apart = left * left / (left_curve + RIDGE) + right * right / (right_curve + RIDGE)
    gains = apart - whole * whole / (whole_curve + RIDGE)
    return gains * (min(left_curve, right_curve) > LEAST_CURVATURE)


@inline
def _best_split(
    forest: Forest, buffer: Buffer, workspace: Workspace, node: int, classes: int
) -> tuple[int, float]:
    start, end = workspace.bounds[node, 0], workspace.bounds[node, 1]
    column = _erring_class(buffer, workspace, start, end, classes) if classes else 0
    for item in range(np.uint64(start), np.uint64(end)):
        position = workspace.sample[item]
        gradient, scale = workspace.gradients[position, column], workspace.scales[position]
        workspace.derivatives[item, 0] = gradient * scale
        workspace.derivatives[item, 1] = _curvature(gradient) * scale
    blocks = (forest.counters[FIELDS] + BLOCK - 1) // BLOCK
    best, field, threshold, block = 0.0, 0, NO_SPLIT, one_of(buffer, as_int(0), blocks)
    for _ in range(min(max(blocks, FEWEST_BLOCKS), MOST_BLOCKS)):
        block, halfway = block + 1 if block + 1 < blocks else 0, zeros(BLOCK)
        for _ in range(2):
            pivot = _pivot(buffer, workspace, start, end, column)
            halfway += read(forest.table, pivot * forest.table.shape[1] + block * BLOCK, BLOCK) / 2
        gains = _gains(forest, workspace, node, block * BLOCK, halfway)
        write(workspace.trials, GAINS * BLOCK, gains)
        write(workspace.trials, THRESHOLDS * BLOCK, halfway)
        for trial in range(BLOCK):
            if workspace.trials[GAINS, trial] > best:
                best, field = workspace.trials[GAINS, trial], block * BLOCK + trial
                threshold = workspace.trials[THRESHOLDS, trial]
    return field, threshold


@inline
def _set_split(
    forest: Forest, workspace: Workspace, tree: int, node: int, field: int, threshold: float
) -> None:
    """Move the threshold into its gap. If every event here has the field, a later one that lacks
    it goes the way that most of them go."""
    below, above, lowest, right_lead = ABSENT, np.float32(NO_SPLIT), np.float32(NO_SPLIT), 0.0
    for item in range(np.uint64(workspace.bounds[node, 0]), np.uint64(workspace.bounds[node, 1])):
        value = forest.table[workspace.sample[item], np.uint64(field)]
        is_right, lowest = value > threshold, min(lowest, value)
        below = max(below, ABSENT if is_right else value)
        above = min(above, value if is_right else above)
        right_lead += workspace.scales[workspace.sample[item]] * (2 * is_right - 1)
    inside = np.float32(below + GAP_SHARE * (np.float64(above) - below))
    is_split = below < inside < above < np.float32(NO_SPLIT)
    forest.fields[tree, node] = field
    forest.thresholds[tree, node] = inside if is_split else NO_SPLIT
    forest.absent_right[tree, node] = is_split and lowest > ABSENT and right_lead > 0


@inline
def _split_nodes(
    forest: Forest, buffer: Buffer, workspace: Workspace, tree: int, classes: int
) -> None:
    """Split each node, and divide its events between its children."""
    sample, bounds = workspace.sample, workspace.bounds
    for node in range(1, LEAVES):
        start, end, field, threshold = bounds[node, 0], bounds[node, 1], 0, NO_SPLIT
        if end - start >= FEWEST_TO_SPLIT:
            field, threshold = _best_split(forest, buffer, workspace, node, classes)
        _set_split(forest, workspace, tree, node, field, threshold)
        middle, threshold = np.uint64(start), forest.thresholds[tree, node]
        for item in range(np.uint64(start), np.uint64(end)):
            position = sample[item]
            sample[item], sample[middle] = sample[middle], position
            middle += np.uint64(forest.table[position, np.uint64(field)] <= threshold)
        bounds[2 * node, 0], bounds[2 * node + 1, 1] = start, end
        bounds[2 * node, 1] = bounds[2 * node + 1, 0] = middle


@inline
def _fit_leaves(
    forest: Forest, buffer: Buffer, workspace: Workspace, tree: int, width: int
) -> None:
    """Give each leaf a shrunken Newton step on all its events, and add that to their margins."""
    events, sums = range(oldest(buffer), buffer.counters[LEARNED]), workspace.sums
    sums[:] = forest.values[:, tree] = forest.covers[tree] = 0
    for event in events:
        node, values = np.uint64(1), forest.table[position_of(event)]
        for _ in range(DEPTH):
            node = child_of(forest, tree, node, values, True)
        forest.leaves[position_of(event), tree] = node
    for event in events:
        position = position_of(event)
        leaf = np.uint64(forest.leaves[position, tree] - LEAVES)
        importance = buffer.importances[position]
        forest.covers[tree, leaf] += 1
        for column in range(width):
            sums[leaf, column, 0] += workspace.gradients[position, column] * importance
            sums[leaf, column, 1] += _curvature(workspace.gradients[position, column]) * importance
    for column in range(width):
        for index in range(LEAVES):
            step = clip(sums[index, column, 0] / (sums[index, column, 1] + RIDGE), LARGEST_STEP)
            forest.values[column, tree, index, STEADY] = -SHRINKAGE * step
    for event in events:
        margins = forest.margins[position_of(event)]
        reached = forest.leaves[position_of(event), tree]
        for column in range(width):
            margins[column] += forest.values.flat[value_at(column, tree, reached, STEADY)]


@inline
def grow_if_due(forest: Forest, buffer: Buffer, workspace: Workspace, classes: int) -> None:
    counters, learned = forest.counters, buffer.counters[LEARNED]
    if learned < counters[NEXT_GROWTH]:
        return
    wait = min(max(age_of_rule(buffer) // PACE, SHORTEST_WAIT), LONGEST_WAIT)
    counters[NEXT_GROWTH] = learned + wait * max(classes // CLASSES_PER_WAIT, 1)
    tree, counters[GROWN] = counters[GROWN] % TREES, counters[GROWN] + 1
    errors = _remove_tree(forest, buffer, workspace, tree, classes)
    workspace.bounds[1, 1] = _draw_sample(buffer, workspace, errors)
    _split_nodes(forest, buffer, workspace, tree, classes)
    _fit_leaves(forest, buffer, workspace, tree, max(classes, 1))
