"""How weights move against a gradient.

A `step` is the rate, its floor, and the share of the squared gradients that is kept.
"""

from typing import Any

import numpy as np

from streamlin.features.inputs import LINEAR, LOWER_KNOT, UPPER_KNOT, Inputs, span
from streamlin.learn.linear import race
from streamlin.learn.linear.state import (
    GRADIENTS,
    MARGINS,
    RARITY,
    LinearState,
    item_of,
    squares_at,
    step_size,
)
from streamlin.learn.losses import evaluate
from streamlin.native.compile import as_int, inline, routine
from streamlin.native.lanes import has_lanes, like, load, multiply_add, store, total
from streamlin.native.pairs import load_pair, pair_of, store_pair, with_lanes

BIAS = 0
"""Its slot."""
RARE_BIAS_BOOST = 4.0


@inline
def _descended(weight: Any, squares: Any, gradient: Any, step: tuple[Any, float, Any]) -> Any:
    rate, floor, kept = step
    # The two bounds keep the sum clear of denormal numbers and of infinity.
    squares = min(multiply_add(squares, kept, multiply_add(gradient, gradient, 1e-20)), 1e30)
    return multiply_add(-step_size(rate, squares, floor), gradient, weight), squares


@inline
def descend(model: LinearState, item: int, gradient: Any, step: tuple[Any, float, Any]) -> None:
    """Move one weight."""
    weight, squares = _descended(load(model.weights, item), squares_at(model, item), gradient, step)
    store(model.weights, item, weight)
    if has_lanes(model.weights):
        store(model.weights, item + 1, squares)


@inline
def _descend_two(
    model: LinearState, lanes: Any, terms: tuple[Any, Any], gradient: Any, step: Any
) -> None:
    """Move two weights in one vector operation. `terms` are their items, and their values."""
    (first, second), values = terms
    if lanes is None:
        descend(model, first, gradient * values[0], step)
        descend(model, second, gradient * values[1], step)
    else:
        old, squares = load_pair(lanes, first, second), load_pair(lanes, first + 1, second + 1)
        gradients = gradient * pair_of(lanes, values[0], values[1])
        new, squares = _descended(old, squares, gradients, step)
        store_pair(lanes, first, second, new)
        store_pair(lanes, first + 1, second + 1, squares)


@inline
def bias_step(model: LinearState, step: tuple[Any, float, Any]) -> tuple[Any, float, Any]:
    """With a rare label all margins must become very negative. The bias moves faster, so that a
    category that happens to be current, such as the weekday, does not learn that in its place."""
    fixed, boost = model.params.bias_rate, 1 + RARE_BIAS_BOOST * model.counters[RARITY]
    rate = step[0] * boost if fixed < 0 else like(model.weights, 0.0)
    return rate, step[1] if fixed < 0 else fixed, step[2]


@inline
def section_gradient(model: LinearState, section: int, column: int) -> Any:
    """The gradient by a margin, in the lanes that use a section's terms."""
    gradient = load(model.work[GRADIENTS], column)
    return gradient * load(model.race, race.KNOT_USE) if section >= LOWER_KNOT else gradient


@inline
def step_now(model: LinearState, inputs: Inputs, row: int, width: int, step: Any) -> None:
    """Move the weights of a row's terms, two at a time, for the first `width` classes."""
    lanes, slots, values, one = with_lanes(model.weights), inputs.slots, inputs.values, np.uint64(1)
    for column in range(width):
        gradient = load(model.work[GRADIENTS], column)
        if total(abs(gradient)) == 0:
            continue
        bias, apart = item_of(model, as_int(BIAS), column), item_of(model, as_int(1), as_int(0))
        descend(model, bias, gradient, bias_step(model, step))
        for section in range(LOWER_KNOT):
            at, end = span(inputs, row, section)
            while at + one < end:
                items = slots[section, at] * apart + bias, slots[section, at + one] * apart + bias
                terms = items, (values[section, at], values[section, at + one])
                _descend_two(model, lanes, terms, gradient, step)
                at += one + one
            if at < end:
                last = slots[section, at] * apart + bias
                descend(model, last, gradient * values[section, at], step)
        if len(slots) > LOWER_KNOT:
            start, end = span(inputs, row, as_int(LINEAR))
            gradient = section_gradient(model, as_int(LOWER_KNOT), column)
            for at in range(start, end):
                lower = slots[LOWER_KNOT, at] * apart + bias
                terms = (lower, lower + apart), (values[LOWER_KNOT, at], values[UPPER_KNOT, at])
                _descend_two(model, lanes, terms, gradient, step)


@routine
def safe_importance(model: LinearState, inputs: Inputs, row: int, rate: Any, event: Any) -> Any:
    """An importance above 1, cut to where the step would take the linearised loss to zero."""
    (loss, label, classes, importance), fall = event, like(model.weights, 1e-30)
    losses = evaluate(loss, model.work[MARGINS], label, model.work[GRADIENTS], classes)
    floor = model.params.min_rate
    for column in range(max(classes, 1)):
        reach = step_size(rate, squares_at(model, item_of(model, as_int(BIAS), column)), floor)
        for section in range(len(inputs.slots)):
            start, end = span(inputs, row, section)
            for at in range(start, end):
                item = item_of(model, inputs.slots[section, at], column)
                value = inputs.values[section, at]
                reach += step_size(rate, squares_at(model, item), floor) * value * value
        gradient = load(model.work[GRADIENTS], column)
        fall += min(reach, 1e20) * gradient * gradient
    return min(max(losses / fall, 1.0), importance)
