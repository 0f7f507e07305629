"""The network's loop: for each event, stack the parts' margins, then let every part learn."""

import math
from typing import NamedTuple

import numpy as np

from streamlin.events.examples import Examples
from streamlin.features.inputs import Inputs
from streamlin.learn.losses import LOGISTIC, evaluate, loss_of_ignorance
from streamlin.learn.network import buffer, forest, growth, hidden, stack
from streamlin.learn.network.stack import HIDDEN_PART, LINEAR_PART, QUICK_PART, STEADY_PART
from streamlin.native.compile import as_int, inline, kernel


class NetworkState(NamedTuple):
    buffer: buffer.Buffer
    layer: hidden.Layer
    forest: forest.Forest
    nursery: growth.Nursery
    stack: stack.Stack
    class_weights: np.ndarray
    replay_steps: int
    first_category: int
    """Among the directory's entries."""


@inline
def _teach_forest(
    network: NetworkState, place: np.uint64, label: int, classes: int, importance: float
) -> None:
    """The steady values learn from the buffer alone, so their loss tells when it is out of date."""
    parts, gradients, width = network.stack.parts, network.nursery.gradients[place], max(classes, 1)
    for column in range(width):
        network.forest.margins[place, column] = parts[STEADY_PART, column]
        parts[QUICK_PART, column] += parts[STEADY_PART, column]
    network.forest.margins[place, width:] = 0
    evaluate(LOGISTIC, parts[QUICK_PART], label, gradients, classes)
    forest.follow(network.forest, place, gradients, importance, width)
    loss = evaluate(LOGISTIC, parts[STEADY_PART], label, gradients, classes)
    surprise = loss / loss_of_ignorance(LOGISTIC, classes)
    if buffer.cut_if_drifted(network.buffer, surprise, importance):
        forest.forget(network.forest)
        hidden.forget(network.layer)
    growth.grow_if_due(network.forest, network.buffer, network.nursery, classes)


@kernel
def test_then_train(
    network: NetworkState,
    columns: int | None,
    examples: Examples,
    inputs: Inputs,
    margins: np.ndarray,
) -> None:
    """Replace the logistic model's margins by the network's, and learn as that model did.

    A binary task has no `columns`, so that its loops over classes compile away.
    """
    parts = network.stack.parts
    for row in range(len(examples.labels)):
        label, known, classes = as_int(examples.labels[row]), 0, 0
        weight = examples.weights[row] * network.class_weights[label] if label >= 0 else 0.0
        if columns is not None:
            while known < columns and margins[row, known] > -math.inf:
                known += 1
            classes = max(known, label + 1) if weight > 0 else known
        width, place = max(classes, 1), np.uint64(forest.IN_HAND)
        if weight > 0:
            place = buffer.place_of(network.buffer.counters[buffer.LEARNED])
        start, end, has_new_slots = hidden.gather(network.layer, inputs, row, weight > 0)
        hidden.predict(network.layer, (start, end), parts[HIDDEN_PART], width)
        forest.write_event(network.forest, place, examples, row, network.first_category)
        forest.predict(network.forest, place, parts[STEADY_PART:], width)
        for column in range(1 if columns is None else known):
            parts[LINEAR_PART, column] = margins[row, column]
            margins[row, column] = stack.mixed(network.stack, column)
        if weight <= 0:
            continue
        importance = buffer.add(network.buffer, label, weight)
        if classes == known:
            stack.learn(network.stack, label, classes, importance)
        _teach_forest(network, place, label, classes, importance)
        if has_new_slots:
            hidden.admit(network.layer, network.buffer, inputs, row)
            start, end, _ = hidden.gather(network.layer, inputs, row, weight > 0)
        hidden.keep(network.layer, network.buffer, end - start)
        hidden.learn(
            network.layer, network.buffer, network.replay_steps, classes, not has_new_slots
        )
