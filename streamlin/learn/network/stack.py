"""How the parts' margins become one.

Each of four lanes is a weighted sum of the parts. The first is the logistic model alone. The others
learn their weights with a Kalman filter, and differ in how fast they expect them to change. The
lanes are averaged by Bayes' rule, from a prior that trusts the first.
"""

import math
from typing import NamedTuple

import numpy as np

from streamlin.learn.losses import LOGISTIC, evaluate
from streamlin.native.compile import clip, inline
from streamlin.native.lanes import LANES, like, load, store, total

PARTS = 4
LINEAR_PART, HIDDEN_PART, STEADY_PART, QUICK_PART = range(PARTS)
FIRST_WEIGHTS, FIRST_VARIANCE, LARGEST_VARIANCE = (0.2, 0.4, 0.4, 0.0), 0.05, 1.0
PRIOR = np.array([0.85, 0.05, 0.05, 0.05], np.float32)
WANDER = np.array([0, 1e-7, 1e-5, 1e-3], np.float32)
"""What each lane adds to the variance of its weights at each event."""
RETURN = 0.003
"""The shares return to the prior by this for each unit of loss, so no lane is ever written off."""
CAUTION = 0.3
"""A confident mistake has next to no curvature, so this much of the squared error is added."""
LARGEST_WEIGHT, LARGEST_SLOPE, LARGEST_LOSS, LEAST_ERROR = 4.0, 100.0, 30.0, 1e-6


class Stack(NamedTuple):
    """The last axis of all but `parts` is the lanes. From `parts` on it is working memory."""

    shares: np.ndarray
    weights: np.ndarray
    covariance: np.ndarray
    parts: np.ndarray
    """The margins by part and class."""
    margins: np.ndarray
    gradients: np.ndarray
    """These two are by class."""
    slopes: np.ndarray
    steps: np.ndarray
    """These two are by part: the gradient by its weight, and that times the covariance."""

    @classmethod
    def empty(cls, columns: int) -> "Stack":
        weights = np.column_stack([np.eye(PARTS)[LINEAR_PART], *[FIRST_WEIGHTS] * (LANES - 1)])
        covariance = np.eye(PARTS)[:, :, None] * FIRST_VARIANCE * (WANDER > 0)
        return cls(
            PRIOR.copy(),
            weights.astype(np.float32),
            covariance.astype(np.float32),
            np.zeros((PARTS, columns)),
            *(np.zeros((size, LANES), np.float32) for size in (columns, columns, PARTS, PARTS)),
        )


@inline
def mixed(stack: Stack, column: int) -> float:
    margin = like(stack.weights, 0.0)
    for part in range(PARTS):
        margin += load(stack.weights, part) * stack.parts[part, column]
    store(stack.margins, column, margin)
    return total(margin * load(stack.shares, 0))


@inline
def learn(stack: Stack, label: int, classes: int, importance: float) -> float:
    """From the event whose margins were last `mixed`. Return the lanes' mean loss on it."""
    losses = evaluate(LOGISTIC, stack.margins, label, stack.gradients, classes)
    shares = load(stack.shares, 0)
    mean_loss, losses = total(losses * shares), min(losses * importance, LARGEST_LOSS)
    back, shares = RETURN * min(total(losses * shares), 1.0), shares * math.exp(-losses)
    store(stack.shares, 0, shares / total(shares) * (1 - back) + load(PRIOR, 0) * back + 1e-20)
    for part in range(PARTS):
        slope, level = like(stack.weights, 0.0), stack.parts[part, label] if classes else 0.0
        for column in range(max(classes, 1)):
            slope += load(stack.gradients, column) * (stack.parts[part, column] - level)
        store(stack.slopes, part, clip(slope, LARGEST_SLOPE))
    error = max(abs(load(stack.gradients, label if classes else 0)), LEAST_ERROR)
    _filter(stack, ((1 - error) / error + CAUTION) * importance, importance)
    return mean_loss


@inline
def _filter(stack: Stack, curvature: float, importance: float) -> None:
    """One step, for a loss whose Hessian is `curvature` times the slopes' outer product."""
    covariance, spread = stack.covariance, like(stack.weights, 0.0)
    for part in range(PARTS):
        variance, step = load(covariance, part * (PARTS + 1)), like(stack.weights, 0.0)
        wander = load(WANDER, 0) * (variance * -1 > -LARGEST_VARIANCE)
        store(covariance, part * (PARTS + 1), variance + wander)
        for other in range(PARTS):
            step += load(covariance, part * PARTS + other) * load(stack.slopes, other)
        store(stack.steps, part, step)
        spread += step * load(stack.slopes, part)
    damping = 1 / (1 + curvature * max(spread, 0.0))
    for part in range(PARTS):
        step = load(stack.steps, part)
        weight = load(stack.weights, part) - step * damping * importance
        store(stack.weights, part, clip(weight, LARGEST_WEIGHT))
        for other in range(PARTS):
            fall = step * load(stack.steps, other) * (curvature * damping)
            store(covariance, part * PARTS + other, load(covariance, part * PARTS + other) - fall)
