"""The network's loop: for each event, stack the parts' margins, then let every part learn."""

import math
from typing import NamedTuple

import numpy as np

from streamlin.events.examples import Examples
from streamlin.features.inputs import Inputs
from streamlin.learn import blend, drift, judging, voids
from streamlin.learn.horizon import Horizon
from streamlin.learn.losses import LOGISTIC, evaluate, loss_of_ignorance
from streamlin.learn.network import buffer, earlier, forest, growth, hidden, stack, stand_ins
from streamlin.learn.network.stack import HIDDEN_PART, LINEAR_PART, QUICK_PART, STEADY_PART
from streamlin.native.compile import as_int, inline, kernel

CANDIDATES = np.array([[1, 0, 0, 0], [0.5, 0.25, 0.25, 0], [0, 0.5, 0.5, 0]])
"""The blend's candidates beside the stack: sums of the parts, with no quick leaves. The first is
the logistic model."""


class NetworkState(NamedTuple):
    buffer: buffer.Buffer
    layer: hidden.Layer
    forest: forest.Forest
    workspace: growth.Workspace
    stack: stack.Stack
    blend: blend.Blend
    earlier: earlier.Earlier
    class_weights: np.ndarray
    replay_steps: int
    first_category: int
    """Among the directory's entries."""


@inline
def _teach_forest(
    network: NetworkState, position: np.uint64, label: int, classes: int, importance: float
) -> None:
    """The steady values learn from the buffer alone, so their loss tells when it is out of date."""
    parts, gradients = network.stack.parts, network.workspace.gradients[position]
    width = max(classes, 1)
    for column in range(width):
        network.forest.margins[position, column] = parts[STEADY_PART, column]
        parts[QUICK_PART, column] += parts[STEADY_PART, column]
    network.forest.margins[position, width:] = 0
    evaluate(LOGISTIC, parts[QUICK_PART], label, gradients, classes)
    forest.follow(network.forest, position, gradients, importance, width)
    loss = evaluate(LOGISTIC, parts[STEADY_PART], label, gradients, classes)
    surprise = loss / loss_of_ignorance(LOGISTIC, classes)
    if buffer.cut_if_drifted(network.buffer, surprise, importance):
        forest.forget(network.forest)
        hidden.forget(network.layer)
    growth.grow_if_due(network.forest, network.buffer, network.workspace, classes)


@inline
def _learn_from_copy(
    network: NetworkState,
    example: tuple[tuple[int, int], np.uint64, np.ndarray],
    event: tuple[int, int, float],
) -> None:
    """The example is its terms, its position, and the margins of the logistic model's own copy."""
    copy, layer, trees = network.earlier, network.layer, network.forest
    stands_for = judging.sample_weight(network.blend, event[0], event[1])
    if stands_for:
        earlier.predict(copy, layer, trees, example, max(event[1], 1))
        for column in range(max(event[1], 1)):
            margin = 0.0
            for part in range(stack.PARTS):
                margin += copy.stack[part] * copy.parts[part, column]
            _offer(network.blend, copy.parts, column, margin)
        judging.learn_lasting(network.blend, event, stands_for)
    if judging.starts_copy(network.blend):
        earlier.copy(copy, layer, trees, network.stack)


@inline
def _offer(own: blend.Blend, parts: np.ndarray, column: int, stacked: float) -> None:
    for candidate in range(blend.FRESH):
        margin = 0.0
        for part in range(stack.PARTS):
            margin += CANDIDATES[candidate, part] * parts[part, column]
        own.candidates[column, candidate] = margin
    own.candidates[column, blend.FRESH] = stacked


@kernel
def test_then_train(
    network: NetworkState,
    columns: int | None,
    examples: Examples,
    inputs: Inputs,
    horizon: Horizon,
    margins: np.ndarray,
    earlier_margins: np.ndarray,
) -> None:
    """Replace the logistic model's margins by the network's, and learn as that model did.

    A binary task has no `columns`, so that its loops over classes compile away.
    `earlier_margins` are those of the logistic model's earlier copy.
    """
    parts = network.stack.parts
    for row in range(len(examples.labels)):
        label, known, classes = as_int(examples.labels[row]), 0, 0
        weight = examples.weights[row] * network.class_weights[label] if label >= 0 else 0.0
        if columns is not None:
            while known < columns and margins[row, known] > -math.inf:
                known += 1
            classes = max(known, label + 1) if weight > 0 else known
        width, position = max(classes, 1), np.uint64(forest.SCRATCH)
        if weight > 0:
            stand_ins.keep(network.buffer, network.layer)
            position = buffer.position_of(network.buffer.counters[buffer.LEARNED])
        start, end, has_new_slots = hidden.gather(network.layer, inputs, row, weight > 0)
        hidden.predict(network.layer, (start, end), parts[HIDDEN_PART], width)
        has_gaps = forest.write_event(
            network.forest, position, examples, row, network.first_category
        )
        forest.predict(network.forest, position, parts[STEADY_PART:], width, has_gaps)
        for column in range(1 if columns is None else known):
            parts[LINEAR_PART, column] = margins[row, column]
            margins[row, column] = stack.mixed(network.stack, column)
            _offer(network.blend, parts, column, margins[row, column])
        blend.serve(network.blend, horizon, margins, row, label < 0)
        stratum = voids.stratum_of(network.blend, margins[row], known)
        is_voided = voids.is_voided(horizon, row, examples.weights[row])
        if is_voided and voids.hand_on(network.blend, stratum):
            stand_ins.want(network.buffer, stratum)
        if weight <= 0:
            continue
        weight *= voids.claim(network.blend, stratum)
        if classes > known:
            network.blend.candidates[known:classes] = 0
        event = label, classes, weight
        judging.learn_live(network.blend, horizon, row, event)
        # Both models draw the same sample, unless only one of them has seen the rule change.
        linear = parts[LINEAR_PART] if math.isnan(earlier_margins[row, 0]) else earlier_margins[row]
        _learn_from_copy(network, ((start, end), position, linear), event)
        importance = buffer.add(network.buffer, label, weight, stratum)
        surprise = 1.0
        if classes == known:
            loss = stack.learn(network.stack, label, classes, importance)
            surprise = loss / loss_of_ignorance(LOGISTIC, classes)
        drift.watch(network.blend, label, surprise, importance)
        _teach_forest(network, position, label, classes, importance)
        if has_new_slots:
            hidden.admit(network.layer, network.buffer, inputs, row)
            start, end, _ = hidden.gather(network.layer, inputs, row, weight > 0)
        hidden.keep(network.layer, network.buffer, end - start)
        hidden.learn(
            network.layer, network.buffer, network.replay_steps, classes, not has_new_slots
        )
