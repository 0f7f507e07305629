"""Compares a verdict with its label. The result is an outcome: a cell of a tally, and a loss.

A tally is a confusion matrix with a third axis: [label, 1 + prediction, bin]. Column 0 counts the
events that got no prediction. Only the models of a binary task have several bins, which make a
histogram of their margins.
"""

import math

import numpy as np

from streamlin.events.limits import MAX_CLASSES
from streamlin.learn.decisions import SMALLEST_PROBABILITY, logistic
from streamlin.native.compile import kernel

BINS, BIN_SPREAD = 512, 4.0
UNTRAINED_BIN = BINS // 2 - 1
"""It holds the margin 0, which a model gives until it has learned a label."""
BINARY_MODEL, BINARY_GUESS = (2, 3, BINS), (2, 3, 1)
MULTICLASS = (MAX_CLASSES, MAX_CLASSES + 1, 1)
"""The shapes of tallies. Memory is only taken for the cells that are used."""

OUTCOME = np.dtype([("cell", "<i4"), ("loss", "<u4")])
UNSCORED = -1
"""The cell of a step without a label, or without a verdict."""
LOSS_GRAIN = float(1 << 24)
"""Losses are whole multiples of 1 / this, so that a window takes them back exactly."""
LARGEST_LOSS = -math.log(SMALLEST_PROBABILITY)


def bin_margins(positions: np.ndarray) -> np.ndarray:
    """The margins at these positions in the histogram, where bin i covers (i, i + 1]."""
    squashed = positions / (BINS / 2) - 1
    return BIN_SPREAD * squashed / (1 - np.abs(squashed))


BIN_CENTRES = bin_margins(np.arange(BINS) + 0.5)
BIN_PROBABILITIES = logistic(BIN_CENTRES)


def _loss_series() -> np.ndarray:
    """Each bin's centre, and the Taylor series there of a negative's loss, log(1 + exp(margin)).

    Four terms give it to 1e-8, in a fraction of the time that exp and log take.
    """
    p, q = BIN_PROBABILITIES, logistic(-BIN_CENTRES)
    terms = np.logaddexp(0, BIN_CENTRES), p, p * q / 2, p * q * (q - p) / 6
    return np.stack([BIN_CENTRES, *terms], axis=1)


LOSS_SERIES = _loss_series()


@kernel
def judge_margins(
    margins: np.ndarray,
    decisions: np.ndarray,
    cut: float,
    labels: np.ndarray,
    arrives: np.ndarray,
    outcomes: np.ndarray,
    arrivals: np.ndarray,
) -> int:
    """For a binary model. Return how many of the late labels find a margin of 0.

    An event that has waited since before the model had decisions gets one now, from `cut`.
    For each event that arrives now, `arrivals` gets its cell in [decision, bin], where only an
    exact 0 goes to the UNTRAINED_BIN. Other steps get UNSCORED.
    """
    untrained = 0
    for step in range(len(labels)):
        margin, label, decision = margins[step], labels[step], decisions[step]
        if math.isnan(margin):
            outcomes[step].cell = arrivals[step] = UNSCORED
            continue
        if math.isnan(decision):
            decisions[step] = decision = 1.0 if margin > cut else 0.0
        margin = min(max(margin, -1e6), 1e6)
        from_top = (1 - margin / (abs(margin) + BIN_SPREAD)) * (BINS / 2)
        index, side = BINS - 1 - np.int32(from_top), np.int32(decision)
        is_near_zero = (index == UNTRAINED_BIN) & (margin != 0)
        arrivals[step] = side * BINS + index - is_near_zero if arrives[step] else UNSCORED
        if label < 0:
            outcomes[step].cell = UNSCORED
            continue
        series = LOSS_SERIES[np.uint32(index)]
        offset = margin - series[0]
        loss = series[1] + offset * (series[2] + offset * (series[3] + offset * series[4]))
        outcomes[step].loss = np.int32(min(loss - label * margin, LARGEST_LOSS) * LOSS_GRAIN + 0.5)
        outcomes[step].cell = (3 * label + 1 + side) * BINS + index
        untrained += margin == 0 and not arrives[step]
    return untrained


@kernel
def judge_classes(classes: np.ndarray, labels: np.ndarray, size: int, outcomes: np.ndarray) -> None:
    """For a verdict that names one of `size` classes."""
    for step, label in enumerate(labels):
        outcomes[step].cell, outcomes[step].loss = UNSCORED, 0
        if label >= 0 and not math.isnan(classes[step]):
            outcomes[step].cell = label * (size + 1) + 1 + np.int32(classes[step])


@kernel
def add_losses(probabilities: np.ndarray, labels: np.ndarray, outcomes: np.ndarray) -> None:
    """For a multiclass model, after `judge_classes`."""
    for step, label in enumerate(labels):
        if label < 0 or math.isnan(probabilities[step, 0]):
            outcomes[step].cell = UNSCORED
            continue
        probability = max(probabilities[step, label], SMALLEST_PROBABILITY)
        outcomes[step].loss = 0.5 - math.log(probability) * LOSS_GRAIN
