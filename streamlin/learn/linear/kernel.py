"""The one loop of every linear model: for each event, find the margins, then take a step."""

import math
from typing import Any

import numpy as np

from streamlin.features.inputs import LINEAR, LOWER_KNOT, PLAIN, UPPER_KNOT, Inputs, span
from streamlin.learn import blend, drift, judging, voids
from streamlin.learn.blend import FRESH
from streamlin.learn.horizon import Horizon
from streamlin.learn.linear import penalties, race
from streamlin.learn.linear.earlier import Earlier, learn_from_copy
from streamlin.learn.linear.mini_batch import MiniBatch, step_in_batch
from streamlin.learn.linear.penalties import weight_now
from streamlin.learn.linear.state import (
    CLASSES,
    GRADIENTS,
    LAST_FACTOR,
    LOST,
    MARGINS,
    MIXED,
    MIXED_GRADIENTS,
    NEGATIVES,
    NEXT_RESTART,
    PENALTY_CLOCK,
    POSITIVES,
    RARITY,
    UPDATES,
    LinearState,
    columns_of,
    item_of,
    scheduled_rate,
)
from streamlin.learn.linear.steps import BIAS, safe_importance, step_now
from streamlin.learn.losses import HINGE, PERCEPTRON, evaluate, loss_of_ignorance
from streamlin.native.compile import as_int, clip, inline, kernel, prefetch
from streamlin.native.lanes import LANES, has_lanes, least, like, load, multiply_add, store, total
from streamlin.native.pairs import with_lanes
from streamlin.native.vectors import added_up, read, zeros

USUAL_NORM = 20.0
"""The adaptive rates are for inputs whose squares sum to this. Wider events take smaller steps."""
LARGEST_GRADIENT, LARGEST_RACE_WEIGHT = 1e5, 1e3
RESTART_LIMIT, RESTART_SPACING = 50.0, 500
RARE_SHARE, LABEL_MEMORY = 0.1, 0.9999


@inline
def _margin(
    model: LinearState, stamps: np.ndarray | None, inputs: Inputs, row: int, column: int
) -> Any:
    """One class's margin in every lane. Each section has its own sum, so that the processor can
    work on all at once. A sum goes in order, so an unknown feature cannot change its rounding."""
    slots, values = inputs.slots, inputs.values
    plain = linear = lower = upper = like(model.weights, 0.0)
    start, end = span(inputs, row, as_int(PLAIN))
    for at in range(start, end):
        weight = weight_now(model, stamps, as_int(slots[PLAIN, at]), column)
        plain = multiply_add(weight, values[PLAIN, at], plain)
    start, end = span(inputs, row, as_int(LINEAR))
    for at in range(start, end):
        weight = weight_now(model, stamps, as_int(slots[LINEAR, at]), column)
        linear = multiply_add(weight, values[LINEAR, at], linear)
        if len(slots) > LOWER_KNOT:
            knot = as_int(slots[LOWER_KNOT, at])
            below = weight_now(model, stamps, knot, column)
            above = weight_now(model, stamps, knot + 1, column)
            lower = multiply_add(below, values[LOWER_KNOT, at], lower)
            upper = multiply_add(above, values[UPPER_KNOT, at], upper)
    bias = load(model.weights, item_of(model, as_int(BIAS), column))
    return (bias + plain) + (linear + (lower + upper))


@inline
def _squared_norm(inputs: Inputs, row: int, floats: np.ndarray | None) -> float:
    """Of the row's values, and the bias's 1. `floats` are the values if they are float32."""
    values, sums, norm = inputs.values, zeros(LANES), inputs.values.dtype.type(1)
    for section in range(len(values)):
        at, end = span(inputs, row, section)
        if floats is not None:
            while at + np.uint64(LANES) <= end:
                some = read(floats, section * values.shape[1] + as_int(at), LANES)
                sums, at = multiply_add(some, some, sums), at + np.uint64(LANES)
        for rest in range(at, end):
            norm += values[section, rest] * values[section, rest]
    return norm + added_up(sums)


@inline
def _weigh_labels(counters: np.ndarray, label: int, importance: float) -> None:
    """Where one label is rare, memories must fade slowly enough to span many of it."""
    kept = 1 - (1 - LABEL_MEMORY) * min(importance, 1.0)
    negatives = counters[NEGATIVES] = counters[NEGATIVES] * kept + importance * (label == 0)
    positives = counters[POSITIVES] = counters[POSITIVES] * kept + importance * (label == 1)
    rarer_share = (min(negatives, positives) + 1) / (negatives + positives + 2)
    counters[RARITY] = max(1 - rarer_share / RARE_SHARE, 0.0)


@inline
def _judge_lanes(model: LinearState, loss: int, event: tuple[int, int, float], losses: Any) -> Any:
    """Update the race. Return the event's surprise, and whether the mixture had any loss."""
    (label, classes, importance), work, counters = event, model.work, model.counters
    importance = min(importance, LARGEST_RACE_WEIGHT)
    mixed_loss = evaluate(loss, work[MIXED], label, work[MIXED_GRADIENTS], classes)
    gradient = like(model.race, 0.0)
    for column in range(max(classes, 1)):
        gradient += load(work[MARGINS], column) * load(work[MIXED_GRADIENTS], column)
    race.correct(model.race, gradient * importance)
    surprise = total(losses * load(model.race, race.SHARE)) / loss_of_ignorance(loss, classes)
    if not classes:
        _weigh_labels(counters, label, importance)
    pace = min(importance, 1) * (1 - counters[RARITY])
    race.rank(model.race, min(losses, 1e6), importance, pace, classes)
    counters[LOST] = drift.lost_after(counters[LOST], surprise, importance)
    if counters[LOST] > RESTART_LIMIT:
        counters[LOST] = 0
        if counters[UPDATES] >= counters[NEXT_RESTART]:
            counters[NEXT_RESTART] = counters[UPDATES] + RESTART_SPACING
            race.restart(model.race, model.weights, model.regions, columns_of(model))
    return surprise, total(mixed_loss) > 0


@inline
def _prepare_step(
    model: LinearState, inputs: Inputs, row: int, event: tuple[int, int, float]
) -> Any:
    """Leave the gradients by the margins in the working memory. Return the rate and surprise."""
    params, counters, adaptive = model.params, model.counters, has_lanes(model.weights)
    (label, classes, importance), gradients = event, model.work[GRADIENTS]
    loss = HINGE if adaptive and params.loss == PERCEPTRON else params.loss
    losses = evaluate(loss, model.work[MARGINS], label, gradients, classes)
    scale, surprise = like(model.race, importance), 0.0
    if adaptive:
        norm = _squared_norm(inputs, row, with_lanes(inputs.values))
        counters[LAST_FACTOR] = math.sqrt(USUAL_NORM / norm)
        rate = race.rates(model.race, classes) * counters[LAST_FACTOR]
        surprise, has_loss = _judge_lanes(model, loss, event, losses)
        if params.loss == PERCEPTRON:
            scale *= has_loss
    else:
        rate = like(model.race, scheduled_rate(params, counters[UPDATES]))
    if importance > 1 and least(scale) > 1:
        scale = safe_importance(model, inputs, row, rate, (loss, label, classes, importance))
    for column in range(max(classes, 1)):
        store(gradients, column, clip(load(gradients, column) * scale, LARGEST_GRADIENT))
    return rate, surprise


@kernel
def test_then_train(
    model: LinearState,
    stamps: np.ndarray | None,
    batch: MiniBatch | None,
    earlier: Earlier | None,
    examples: tuple[Inputs, np.ndarray, np.ndarray, Horizon],
    margins: np.ndarray,
    earlier_margins: np.ndarray,
) -> None:
    """Write each row's margins, then learn from it if it has a label and a weight.

    A binary task has one margin. A class that has not been learned yet has minus infinity.
    Penalties, mini-batches and the blend are compiled only if their state is given.
    `earlier_margins` has no rows, unless a network needs those of the earlier copy.
    """
    (inputs, labels, weights, horizon), counters = examples, model.counters
    multiclass, adaptive = model.weights.ndim == 3, has_lanes(model.weights)
    for row in range(len(labels)):
        label = as_int(labels[row])
        importance = weights[row] * model.class_weights[label] if label >= 0 else 0.0
        known = as_int(counters[CLASSES]) if multiclass else 0
        classes = max(known, label + 1) if multiclass and importance > 0 else known
        if adaptive and row + 1 < len(labels):
            start, end = span(inputs, row + 1, as_int(PLAIN))
            for at in range(start, end):
                prefetch(model.weights, LANES * item_of(model, inputs.slots[PLAIN, at], as_int(0)))
        width = max(classes, 1)
        for column in range(width):
            margin = _margin(model, stamps, inputs, row, column)
            margins[row, column] = mixed = total(margin * race.mixture(model.race))
            store(model.work[MARGINS], column, margin)
            store(model.work[MIXED], column, like(model.work, mixed))
            if earlier is not None:
                store(earlier.blend.candidates, column, margin)
                earlier.blend.candidates[column, FRESH] = mixed
        if multiclass:
            margins[row, known:] = -math.inf
        if earlier is not None:
            blend.serve(earlier.blend, horizon, margins, row, label < 0)
            if voids.is_voided(horizon, row, weights[row]):
                voids.hand_on(earlier.blend, voids.stratum_of(earlier.blend, margins[row], known))
            elif earlier.blend.counters[0].has_voids and importance > 0:
                stratum = voids.stratum_of(earlier.blend, margins[row], known)
                importance *= voids.claim(earlier.blend, stratum)
        if importance <= 0:
            continue
        event = label, classes, importance
        if earlier is not None:
            judging.learn_live(earlier.blend, horizon, row, event)
            learn_from_copy(model, stamps, earlier, (inputs, row, earlier_margins), event)
        # Read before the race updates it, so that the processor can work on both at once.
        kept = load(model.race, race.FORGET)
        rate, surprise = _prepare_step(model, inputs, row, event)
        step, counters[CLASSES] = (rate, model.params.min_rate, kept), classes
        if earlier is not None:
            drift.watch(earlier.blend, label, surprise, importance)
        if stamps is not None:
            penalties.pay(model, stamps, inputs, row, width)
        if batch is None:
            step_now(model, inputs, row, width, step)
        elif not step_in_batch(model, batch, (inputs, row), width, step):
            continue
        counters[UPDATES] += 1
        counters[PENALTY_CLOCK] += counters[LAST_FACTOR] if adaptive else total(rate)


@kernel
def mixed_weights(
    model: LinearState,
    stamps: np.ndarray | None,
    mixture: np.ndarray,
    slots: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Write what a value of 1 in each slot adds to each margin, in a mixture of the lanes."""
    for index, slot in enumerate(slots):
        for column in range(weights.shape[1]):
            weight = load(model.weights, item_of(model, slot, column))
            weight = weight if slot == BIAS else weight_now(model, stamps, slot, column)
            weights[index, column] = total(weight * load(mixture, 0))
