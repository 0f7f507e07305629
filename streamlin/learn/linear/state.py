"""What a linear model holds, and where each weight lies."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamlin.native.compile import as_int, inline
from streamlin.native.lanes import has_lanes, inverse_root, load

SCHEDULES = ("adaptive", "inverse-sqrt", "inverse", "exponential", "constant")
ADAPTIVE, INVERSE_SQRT, INVERSE, EXPONENTIAL, CONSTANT = range(5)

UPDATES, CLASSES, PENALTY_CLOCK, GATHERED, LAST_GATHERED, LAST_FACTOR, LOST, NEXT_RESTART = range(8)
NEGATIVES, POSITIVES, RARITY, COUNTERS = range(8, 12)
"""A model's counters. RARITY rises from 0 towards 1 as one label of a binary task gets rare."""
MARGINS, GRADIENTS, MIXED, MIXED_GRADIENTS = range(4)
"""The rows of a model's working memory: each lane's margins, and their mixture in every lane."""


class Params(NamedTuple):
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


class LinearState(NamedTuple):
    params: Params
    weights: np.ndarray
    """By slot, class and lane. With lanes, a weight's sum of squared gradients follows it."""
    regions: np.ndarray
    """The slots in use, which the features keep up to date."""
    race: np.ndarray
    counters: np.ndarray
    class_weights: np.ndarray
    work: np.ndarray


@inline
def scheduled_rate(params: Params, updates: float) -> float:
    rate = params.rate
    if params.schedule == INVERSE_SQRT:
        rate /= math.sqrt(updates + 1)
    elif params.schedule == INVERSE:
        rate /= 1 + params.decay * updates
    elif params.schedule == EXPONENTIAL:
        rate *= math.exp(-params.decay * updates)
    return max(rate, params.min_rate)


@inline
def columns_of(model: LinearState) -> int:
    """A binary task's weights have no axis for classes, so its loops over them compile away."""
    return model.weights.shape[1] if model.weights.ndim == 3 else 1


@inline
def item_of(model: LinearState, slot: int, column: int) -> int:
    """Where `load` finds a weight."""
    item = as_int(slot) * columns_of(model) + column
    return 2 * item if has_lanes(model.weights) else item


@inline
def squares_at(model: LinearState, item: int) -> Any:
    """Without lanes there are none, and what this gives is never used."""
    return load(model.weights, item + has_lanes(model.weights))


@inline
def step_size(rate: Any, squares: Any, floor: float) -> Any:
    return max(rate * inverse_root(1 + squares), floor)
