"""How weights move against a gradient.

A `step` is the rate, its floor, and the share of the squared gradients that is kept.
"""

from typing import Any

from streamlin.features.inputs import LOWER_KNOT, Inputs, span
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
from streamlin.native.groups import gather, group_size, group_values, scatter
from streamlin.native.lanes import has_lanes, like, load, store, total

BIAS = 0
"""Its slot."""
RARE_BIAS_HASTE = 4.0


@inline
def _descended(weight: Any, squares: Any, gradient: Any, step: tuple[Any, float, Any]) -> Any:
    rate, floor, kept = step
    # The two bounds keep the sum clear of denormal numbers and of infinity.
    squares = min(squares * kept + (gradient * gradient + 1e-20), 1e30)
    return weight - step_size(rate, squares, floor) * gradient, squares


@inline
def descend(model: LinearState, item: int, gradient: Any, step: tuple[Any, float, Any]) -> None:
    """Move one weight."""
    weight, squares = _descended(load(model.weights, item), squares_at(model, item), gradient, step)
    store(model.weights, item, weight)
    if has_lanes(model.weights):
        store(model.weights, item + 1, squares)


@inline
def bias_step(model: LinearState, step: tuple[Any, float, Any]) -> tuple[Any, float, Any]:
    """With a rare label the margins have far to fall. The bias goes ahead, so that a category
    that happens to be current, such as the weekday, does not take the fall for its own."""
    fixed, haste = model.recipe.bias_rate, 1 + RARE_BIAS_HASTE * model.counters[RARITY]
    rate = step[0] * haste if fixed < 0 else like(model.weights, 0.0)
    return rate, step[1] if fixed < 0 else fixed, step[2]


@inline
def section_gradient(model: LinearState, section: int, column: int) -> Any:
    """The gradient by a margin, in the lanes that use a section's terms."""
    gradient = load(model.work[GRADIENTS], column)
    return gradient * load(model.race, race.KNOT_USE) if section >= LOWER_KNOT else gradient


@inline
def step_now(model: LinearState, inputs: Inputs, row: int, width: int, step: Any) -> None:
    weights, size = model.weights, group_size(model.weights)
    for column in range(width):
        if total(abs(load(model.work[GRADIENTS], column))) == 0:
            continue
        first, apart = item_of(model, as_int(BIAS), column), item_of(model, as_int(1), as_int(0))
        descend(model, first, load(model.work[GRADIENTS], column), bias_step(model, step))
        for section in range(len(inputs.slots)):
            (at, end), gradient = (
                span(inputs, row, section),
                section_gradient(model, section, column),
            )
            slots, values = inputs.slots[section], inputs.values[section]
            while at + size <= end:
                old, squares = gather(weights, slots, at, apart, first)
                moved = _descended(old, squares, gradient * group_values(weights, values, at), step)
                scatter(weights, slots, at, apart, first, moved)
                at += size
            for rest in range(at, end):
                descend(model, slots[rest] * apart + first, gradient * values[rest], step)


@routine
def safe_importance(model: LinearState, inputs: Inputs, row: int, rate: Any, event: Any) -> Any:
    """An importance above 1, cut to where the step would take the linearised loss to zero."""
    (loss, label, classes, importance), fall = event, like(model.weights, 1e-30)
    losses = evaluate(loss, model.work[MARGINS], label, model.work[GRADIENTS], classes)
    floor = model.recipe.min_rate
    for column in range(max(classes, 1)):
        reach = step_size(rate, squares_at(model, item_of(model, as_int(BIAS), column)), floor)
        for section in range(len(inputs.slots)):
            start, end = span(inputs, row, section)
            for at in range(start, end):
                item, value = (
                    item_of(model, inputs.slots[section, at], column),
                    inputs.values[section, at],
                )
                reach += step_size(rate, squares_at(model, item), floor) * value * value
        gradient = load(model.work[GRADIENTS], column)
        fall += min(reach, 1e20) * gradient * gradient
    return min(max(losses / fall, 1.0), importance)
