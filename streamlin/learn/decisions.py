"""From margins to a class, a probability and a score."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamlin.native.compile import inline, kernel

SMALLEST_PROBABILITY = 1e-15
NO_CLASS = -1
"""The prediction of a multiclass model that has learned no class yet."""


class Answers(NamedTuple):
    """What one model says of some events: little enough to keep, whatever the number of classes."""

    classes: np.ndarray
    margins: np.ndarray
    """The one margin of a binary task, or else the highest."""
    probabilities: np.ndarray | None = None
    """Of the class predicted. In a binary task the margin tells it."""

    def select(self, rows: np.ndarray) -> "Answers":
        return Answers._make(None if column is None else column[rows] for column in self)


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def logistic(margins: Any) -> Any:
    """Of an array, or of a float."""
    least = min if type(margins) is float else np.minimum
    return 1 / (1 + np.exp(least(-margins, 700.0)))


@inline
def _highest(margins: np.ndarray) -> int:
    """The first of the highest."""
    best = 0
    for index in range(1, len(margins)):
        best = index if margins[index] > margins[best] else best
    return best


@kernel
def _choose(margins: np.ndarray, probabilities: np.ndarray, answers: np.ndarray) -> None:
    for row in range(len(margins)):
        best, shares, mass = _highest(margins[row]), probabilities[row], 0.0
        top = margins[row, best]
        for column, margin in enumerate(margins[row]):
            shares[column] = 0.0 if margin == -math.inf else math.exp(margin - top)
            mass += shares[column]
        scale = 1 / mass if mass else 0.0
        for column in range(len(shares)):
            shares[column] *= scale
        answers[0, row], answers[1, row], answers[2, row] = best if mass else NO_CLASS, top, scale


def choose_classes(margins: np.ndarray) -> tuple[Answers, np.ndarray]:
    """The answers of a multiclass model, and its probability of every class."""
    probabilities, answers = np.empty(margins.shape), np.empty((3, len(margins)))
    _choose(margins, probabilities, answers)
    return Answers(*answers), probabilities


def answers_of(margins: np.ndarray, cut: float) -> Answers:
    """A binary model predicts positive where its margin is above `cut`."""
    if margins.shape[1] > 1:
        return choose_classes(margins)[0]
    return Answers((margins[:, 0] > cut).astype(float), margins[:, 0])


def decisions(margins: np.ndarray, threshold: float) -> np.ndarray:
    return answers_of(margins, logit(threshold)).classes.astype(np.int32)


def activate(margins: np.ndarray, activation: str = "logistic") -> np.ndarray:
    """Turn margins into scores. The logistic activation gives probabilities."""
    if activation == "logistic":
        return logistic(margins) if margins.shape[1] == 1 else choose_classes(margins)[1]
    if activation == "relu":
        return np.maximum(margins, 0)
    return (np.sign if activation == "sign" else np.tanh)(margins)
