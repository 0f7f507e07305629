"""Each loss and its gradient, for one margin or one a class. Margins may be Lanes."""

import math
from typing import Any

import numpy as np

from streamlin.native.compile import clip, inline
from streamlin.native.lanes import like, load, store

LOSSES = ("logistic", "perceptron", "hinge", "least-squares", "least-absolute")
LOGISTIC, PERCEPTRON, HINGE, LEAST_SQUARES, LEAST_ABSOLUTE = range(5)

FAR = 30.0
"""Past this margin the exponential adds nothing but denormal numbers, which are slow."""
LARGEST_ERROR = 1e5
NO_RIVAL = -1e30


@inline
def _against_sign(loss: int, margin: Any, sign: float) -> tuple[Any, Any]:
    """The loss of a margin whose target is +1 or -1, and its derivative."""
    shortfall = margin * -sign
    if loss == LOGISTIC:
        small = math.exp(-min(abs(margin), FAR))
        slope = max(small, (shortfall > 0) * 1.0) / (1 + small)
        return max(shortfall, 0.0) + math.log(1 + small), slope * -sign
    if loss == PERCEPTRON or loss == HINGE:  # noqa: SIM109
        shortfall += 1.0 if loss == HINGE else 0.0
        return max(shortfall, 0.0), (shortfall >= 0) * -sign
    error = clip(margin - sign, LARGEST_ERROR)
    if loss == LEAST_SQUARES:
        return error * error / 2, error
    return abs(error), (error > 0) * 1.0 - (-error > 0) * 1.0


@inline
def _softmax(margins: np.ndarray, label: int, gradients: np.ndarray, classes: int) -> Any:
    highest, mass = load(margins, 0), like(margins, 0.0)
    for index in range(1, classes):
        highest = max(highest, load(margins, index))
    for index in range(classes):
        store(gradients, index, math.exp(max(load(margins, index) - highest, -FAR)))
        mass += load(gradients, index)
    for index in range(classes):
        store(gradients, index, load(gradients, index) / mass - (index == label))
    return math.log(mass) + highest - load(margins, label)


@inline
def _against_rival(
    loss: int, margins: np.ndarray, label: int, gradients: np.ndarray, classes: int
) -> Any:
    """The multiclass perceptron and hinge: the true class against the best of the others."""
    rival = like(margins, NO_RIVAL)
    for index in range(classes):
        if index != label:
            rival = max(rival, load(margins, index))
    value, slope = _against_sign(loss, load(margins, label) - rival, 1.0)
    store(gradients, label, slope)
    for index in range(classes):
        if index != label:
            taken = slope * (load(margins, index) >= rival)
            store(gradients, index, -taken)
            slope -= taken
    return value


@inline
def evaluate(
    loss: int, margins: np.ndarray, label: int, gradients: np.ndarray, classes: int
) -> Any:
    """Return the loss, and write its gradient by each margin. A binary task has 0 `classes`."""
    if classes and loss == LOGISTIC:
        return _softmax(margins, label, gradients, classes)
    if classes and loss <= HINGE:
        return _against_rival(loss, margins, label, gradients, classes)
    value = like(margins, 0.0)
    for index in range(max(classes, 1)):
        sign = 1.0 if label == (index if classes else 1) else -1.0
        part, slope = _against_sign(loss, load(margins, index), sign)
        store(gradients, index, slope)
        value += part
    return value


@inline
def loss_of_ignorance(loss: int, classes: int) -> float:
    """The loss when every margin is 0. The adaptive perceptron comes here as the hinge."""
    if loss == LOGISTIC:
        return math.log(max(classes, 2))
    return 1.0 if loss <= HINGE else max(classes, 1) * (0.5 if loss == LEAST_SQUARES else 1.0)
