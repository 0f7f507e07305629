"""From margins to a class, a probability and a score."""

import math

import numpy as np

from streamlin.native.compile import inline, kernel

SMALLEST_PROBABILITY = 1e-15
NO_CLASS = -1
"""The prediction of a multiclass model that has learned no class yet."""


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


@inline
def decide(margins: np.ndarray, cut: float) -> int:
    """One margin is positive above the cut; among several the first of the highest wins."""
    if len(margins) == 1:
        return 1 if margins[0] > cut else 0
    best = 0
    for index in range(1, len(margins)):
        best = index if margins[index] > margins[best] else best
    return NO_CLASS if margins[best] == -math.inf else best


@inline
def probability_of(margins: np.ndarray, label: int) -> float:
    if len(margins) == 1:
        return 1 / (1 + math.exp(-margins[0] if label else margins[0]))
    if margins[label] == -math.inf:
        return 0.0
    mass = 0.0
    for margin in margins:
        mass += math.exp(margin - margins[label])
    return 1 / mass


@kernel
def _decide_all(margins: np.ndarray, cut: float, classes: np.ndarray) -> None:
    for row in range(len(margins)):
        classes[row] = decide(margins[row], cut)


def decisions(margins: np.ndarray, threshold: float) -> np.ndarray:
    classes = np.empty(len(margins), np.int32)
    _decide_all(margins, logit(threshold), classes)
    return classes


@kernel
def _to_probabilities(margins: np.ndarray) -> None:
    for row in margins:
        if len(row) == 1:
            row[0] = probability_of(row, 1)
            continue
        best = max(decide(row, 0.0), 0)
        top, highest = probability_of(row, best), row[best]
        for index, margin in enumerate(row):
            row[index] = top * math.exp(margin - highest) if top else 0.0


def activate(margins: np.ndarray, activation: str = "logistic") -> np.ndarray:
    """Turn margins into scores, in place. The logistic activation gives probabilities."""
    if activation == "logistic":
        _to_probabilities(margins)
        return margins
    if activation == "relu":
        return np.maximum(margins, 0, out=margins)
    return (np.sign if activation == "sign" else np.tanh)(margins, out=margins)
