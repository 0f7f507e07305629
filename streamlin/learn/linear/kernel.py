"""The one loop of every linear model: for each event, find the margins, then take a step."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamlin.events.examples import Examples
from streamlin.features.basis import Inputs
from streamlin.learn.linear import race
from streamlin.learn.losses import HINGE, PERCEPTRON, evaluate, loss_of_ignorance
from streamlin.native.compile import as_int, clip, inline, kernel, prefetch, routine
from streamlin.native.lanes import LANES, has_lanes, inverse_root, least, like, load, store, total

SCHEDULES = ("adaptive", "inverse-sqrt", "inverse", "exponential", "constant")
ADAPTIVE, INVERSE_SQRT, INVERSE, EXPONENTIAL, CONSTANT = range(5)

UPDATES, CLASSES, PENALTY_CLOCK, GATHERED, LAST_GATHERED, LAST_FACTOR, LOST, NEXT_RESTART = range(8)
"""A model's counters."""

USUAL_NORM = 20.0
"""The adaptive rates are for inputs whose squares sum to this. Wider events take smaller steps."""
LARGEST_GRADIENT, LARGEST_RACE_WEIGHT = 1e5, 1e3
LOST_SLACK, LOST_CAP, LOST_LIMIT = 1.25, 4.5, 50.0
"""The model is lost when its losses, as multiples of the loss of knowing nothing, capped and less
the slack, add up to the limit."""
RESTART_SPACING = 500


class Plan(NamedTuple):
    """A model's settings, as plain numbers."""

    loss: int
    schedule: int
    rate: float
    decay: float
    min_rate: float
    l1: float
    l2: float
    bias_rate: float
    """Negative if the bias follows the schedule, and 0 if there is no bias."""
    mini_batch: int


class Model(NamedTuple):
    plan: Plan
    weights: np.ndarray
    """By slot, class and lane. With lanes, a weight's sum of squared gradients follows it."""
    extents: np.ndarray
    """The slots in use, which the directory keeps up to date."""
    stamps: np.ndarray
    """With a penalty: the PENALTY_CLOCK up to which each slot has paid."""
    gathered: np.ndarray
    """With mini-batches: the gradients that wait for the next step."""
    links: np.ndarray
    """Chains the slots with gathered gradients: 2 + the slot before, or 0 outside the chain."""
    race: np.ndarray
    counters: np.ndarray
    class_weights: np.ndarray
    work: np.ndarray
    """Each lane's margins, and their gradients."""
    mixed_gradients: np.ndarray


@inline
def scheduled_rate(plan: Plan, updates: float) -> float:
    rate = plan.rate
    if plan.schedule == INVERSE_SQRT:
        rate /= math.sqrt(updates + 1)
    elif plan.schedule == INVERSE:
        rate /= 1 + plan.decay * updates
    elif plan.schedule == EXPONENTIAL:
        rate *= math.exp(-plan.decay * updates)
    return max(rate, plan.min_rate)


@inline
def _columns(model: Model) -> int:
    """A binary task's weights have no axis for classes, so its loops over them compile away."""
    return model.weights.shape[1] if model.weights.ndim == 3 else 1


@inline
def _cell(model: Model, slot: int, index: int) -> int:
    cell = np.int64(slot) * _columns(model) + index
    return 2 * cell if has_lanes(model.weights) else cell


@inline
def _rate_at(model: Model, cell: int, rate: Any, floor: float) -> Any:
    if has_lanes(model.weights):
        return max(rate * inverse_root(1 + load(model.weights, cell + 1)), floor)
    return max(rate, floor)


@inline
def _penalised(model: Model, slot: int, cell: int) -> Any:
    """A weight less the penalties that have fallen due since its slot was last touched."""
    plan = model.plan
    rate = load(model.race, race.RATE) if has_lanes(model.weights) else like(model.race, 1.0)
    due = _rate_at(model, cell, rate, 0.0) * (model.counters[PENALTY_CLOCK] - model.stamps[slot])
    weight = load(model.weights, cell) * math.exp(max(due * -plan.l2, -60.0))
    return weight - min(max(weight, due * -plan.l1), due * plan.l1)


@inline
def _dot(model: Model, inputs: Inputs, start: Any, end: Any, index: int) -> tuple[Any, float]:
    result, norm = like(model.weights, 0.0), 0.0
    for at in range(start, end):
        slot, value = inputs.slots[at], inputs.values[at]
        cell = _cell(model, slot, index)
        weight = _penalised(model, slot, cell) if len(model.stamps) else load(model.weights, cell)
        result, norm = result + weight * value, norm + value * value
    return result, norm


@inline
def _margin(model: Model, inputs: Inputs, row: int, index: int) -> tuple[Any, float]:
    """The margin of one class in every lane, and the sum of the squared inputs."""
    start, knots = np.uint64(inputs.starts[row]), np.uint64(inputs.knots[row])
    # Two sums, so that the processor can work on both at once.
    plain, plain_norm = _dot(model, inputs, start, knots, index)
    curved, curved_norm = _dot(model, inputs, knots, np.uint64(inputs.starts[row + 1]), index)
    return load(
        model.weights, _cell(model, 0, index)
    ) + curved + plain, 1 + plain_norm + curved_norm


@inline
def _descend(model: Model, cell: int, gradient: Any, step: tuple[Any, float, Any]) -> None:
    """Move one weight. `step` is the rate, its floor, and what is kept of the squares."""
    rate, floor, forget = step
    weight = load(model.weights, cell)
    if has_lanes(model.weights):
        # The two bounds keep the sum clear of denormal numbers and of infinity.
        squares = load(model.weights, cell + 1) * forget + (gradient * gradient + 1e-20)
        store(model.weights, cell + 1, min(squares, 1e30))
        rate = _rate_at(model, cell, rate, floor)
    store(model.weights, cell, weight - rate * gradient)


@inline
def _bias_step(model: Model, step: tuple[Any, float, Any]) -> tuple[Any, float, Any]:
    fixed = model.plan.bias_rate
    if fixed < 0:
        return step
    rate = like(model.weights, 0.0 if has_lanes(model.weights) else fixed)
    return rate, fixed, step[2]


@inline
def _step_now(model: Model, inputs: Inputs, row: int, width: int, step: Any) -> None:
    start, knots = np.uint64(inputs.starts[row]), np.uint64(inputs.knots[row])
    for index in range(width):
        gradient = load(model.work[1], index)
        if total(abs(gradient)) == 0:
            continue
        _descend(model, _cell(model, 0, index), gradient, _bias_step(model, step))
        for at in range(start, knots):
            _descend(
                model, _cell(model, inputs.slots[at], index), gradient * inputs.values[at], step
            )
        gradient *= load(model.race, race.KNOT_USE)
        for at in range(knots, np.uint64(inputs.starts[row + 1])):
            _descend(
                model, _cell(model, inputs.slots[at], index), gradient * inputs.values[at], step
            )


@routine
def _step_in_batch(model: Model, inputs: Inputs, row: int, width: int, step: Any) -> bool:
    """Gather the event's gradients, and return whether that completed a mini-batch."""
    counters, columns = model.counters, _columns(model)
    for at in range(inputs.starts[row] - 1, inputs.starts[row + 1]):
        is_bias = at < inputs.starts[row]
        slot, value = (0, 1.0) if is_bias else (np.int64(inputs.slots[at]), inputs.values[at])
        use = load(model.race, race.KNOT_USE) if at >= inputs.knots[row] else like(model.race, 1.0)
        for index in range(width):
            gradient = load(model.work[1], index) * use * (value / model.plan.mini_batch)
            cell = slot * columns + index
            store(model.gathered, cell, load(model.gathered, cell) + gradient)
        if not model.links[slot]:
            model.links[slot], counters[LAST_GATHERED] = counters[LAST_GATHERED] + 1, slot + 1
    counters[GATHERED] += 1
    if counters[GATHERED] < model.plan.mini_batch:
        return False
    while counters[LAST_GATHERED]:
        slot = np.int64(counters[LAST_GATHERED]) - 1
        for index in range(width):
            gradient = load(model.gathered, slot * columns + index)
            own_step = step if slot else _bias_step(model, step)
            _descend(model, _cell(model, slot, index), gradient, own_step)
            store(model.gathered, slot * columns + index, like(model.gathered, 0.0))
        counters[LAST_GATHERED], model.links[slot] = model.links[slot] - 1, 0
    counters[GATHERED] = 0
    return True


@routine
def _pay_penalties(model: Model, inputs: Inputs, row: int, width: int) -> None:
    for slot in inputs.slots[inputs.starts[row] : inputs.starts[row + 1]]:
        for index in range(width):
            cell = _cell(model, slot, index)
            store(model.weights, cell, _penalised(model, slot, cell))
        model.stamps[slot] = model.counters[PENALTY_CLOCK]


@routine
def _safe_importance(model: Model, inputs: Inputs, row: int, rate: Any, event: Any) -> Any:
    """An importance above 1, cut to where the step would take the linearised loss to zero."""
    (loss, label, classes, importance), fall = event, like(model.weights, 1e-30)
    losses, width = evaluate(loss, model.work[0], label, model.work[1], classes), max(classes, 1)
    for index in range(width):
        reach = _rate_at(model, _cell(model, 0, index), rate, model.plan.min_rate)
        for at in range(inputs.starts[row], inputs.starts[row + 1]):
            cell, value = _cell(model, inputs.slots[at], index), inputs.values[at]
            reach += _rate_at(model, cell, rate, model.plan.min_rate) * value * value
        gradient = load(model.work[1], index)
        fall += min(reach, 1e20) * gradient * gradient
    return min(max(losses / fall, 1.0), importance)


@inline
def _judge_lanes(
    model: Model, loss: int, mixed: np.ndarray, event: tuple[int, int, float], losses: Any
) -> bool:
    """Update the race, and return whether the mixture had any loss."""
    label, classes, importance = event
    importance = min(importance, LARGEST_RACE_WEIGHT)
    mixed_loss = evaluate(loss, mixed, label, model.mixed_gradients, classes)
    gradient = like(model.race, 0.0)
    for index in range(max(classes, 1)):
        gradient += load(model.work[0], index) * model.mixed_gradients[index]
    race.stack(model.race, gradient * importance)
    counters, believed_loss = model.counters, total(losses * load(model.race, race.SHARE))
    race.rank(model.race, min(losses, 1e6), importance)
    surprise = min(believed_loss / loss_of_ignorance(loss, classes), LOST_CAP)
    counters[LOST] = max(counters[LOST] + (surprise - LOST_SLACK) * min(importance, 1), 0)
    if counters[LOST] > LOST_LIMIT:
        counters[LOST] = 0
        if counters[UPDATES] >= counters[NEXT_RESTART]:
            counters[NEXT_RESTART] = counters[UPDATES] + RESTART_SPACING
            race.restart(model.race, model.weights, model.extents, _columns(model))
    return mixed_loss > 0


@inline
def _learn(
    model: Model, inputs: Inputs, row: int, mixed: np.ndarray, event: Any, norm: float
) -> None:
    plan, counters, adaptive = model.plan, model.counters, has_lanes(model.weights)
    label, classes, importance = event
    width, loss = max(classes, 1), HINGE if adaptive and plan.loss == PERCEPTRON else plan.loss
    losses = evaluate(loss, model.work[0], label, model.work[1], classes)
    scale = like(model.race, importance)
    if adaptive:
        has_loss = _judge_lanes(model, loss, mixed, event, losses)
        scale *= has_loss or plan.loss != PERCEPTRON
        counters[LAST_FACTOR] = math.sqrt(USUAL_NORM / norm)
        rate = load(model.race, race.RATE) * counters[LAST_FACTOR]
    else:
        rate = like(model.race, scheduled_rate(plan, counters[UPDATES]))
    if least(scale) > 1:
        scale = _safe_importance(model, inputs, row, rate, (loss, label, classes, importance))
    for index in range(width):
        store(model.work[1], index, clip(load(model.work[1], index) * scale, LARGEST_GRADIENT))
    if len(model.stamps):
        _pay_penalties(model, inputs, row, width)
    step = (rate, plan.min_rate, load(model.race, race.FORGET))
    if plan.mini_batch == 1:
        _step_now(model, inputs, row, width, step)
    elif not _step_in_batch(model, inputs, row, width, step):
        return
    counters[UPDATES] += 1
    counters[PENALTY_CLOCK] += counters[LAST_FACTOR] if adaptive else total(rate)


@kernel
def test_then_train(model: Model, examples: Examples, inputs: Inputs, margins: np.ndarray) -> None:
    """Write each example's margins, then learn from it if it has a label and a weight.

    A binary task has one margin. A class that has not been learned yet has minus infinity.
    """
    multiclass = model.weights.ndim == 3
    for row in range(len(examples.labels)):
        label, mixed = as_int(examples.labels[row]), margins[row]
        importance = examples.weights[row] * model.class_weights[label] if label >= 0 else 0.0
        known = np.int64(model.counters[CLASSES]) if multiclass else 0
        classes = max(known, label + 1) if multiclass and importance > 0 else known
        norm = 1.0
        if has_lanes(model.weights) and row + 1 < len(examples.labels):
            for at in range(np.uint64(inputs.starts[row + 1]), np.uint64(inputs.knots[row + 1])):
                prefetch(model.weights, LANES * _cell(model, inputs.slots[at], 0))
        for index in range(max(classes, 1)):
            margin, norm = _margin(model, inputs, row, index)
            store(model.work[0], index, margin)
            mixed[index] = total(margin * race.mixture(model.race))
        if importance > 0:
            _learn(model, inputs, row, mixed, (label, classes, importance), norm)
            model.counters[CLASSES] = classes
        if multiclass:
            mixed[known:] = -math.inf
