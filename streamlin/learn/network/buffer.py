"""The replay buffer: the latest labelled events, and the test that drops them after a drift."""

import math
from typing import NamedTuple

import numpy as np

from streamlin.learn.losses import LARGEST_SURPRISE
from streamlin.native.compile import as_int, inline
from streamlin.native.text import mix

CAPACITY = 1 << 14
"""Events. They are numbered as they are learned, and event n lies at position n % CAPACITY."""
LEARNED, FIRST, FIRST_DOUBTED, DRAWS = range(4)
"""The counters. No event before FIRST is replayed."""
LOG_WEIGHT, USUAL_SURPRISE, DOUBT = range(3)
"""The running figures."""

WEIGHT_MEMORY, LARGEST_IMPORTANCE = 10_000, 1e3
SURPRISE_MEMORY = 2000
LEAST_SLACK, MOST_SLACK, DOUBT_LIMIT = 0.015, 0.15, 60.0


class Buffer(NamedTuple):
    """The hidden layer and the forest each keep their view of an event, at the same position."""

    labels: np.ndarray
    importances: np.ndarray
    counters: np.ndarray
    figures: np.ndarray

    @classmethod
    def empty(cls) -> "Buffer":
        counters, figures = np.zeros(DRAWS + 1, np.int64), np.zeros(DOUBT + 1)
        return cls(np.zeros(CAPACITY, np.uint8), np.zeros(CAPACITY), counters, figures)


@inline
def position_of(event: int) -> np.uint64:
    return np.uint64(event & (CAPACITY - 1))


@inline
def oldest(buffer: Buffer) -> int:
    return max(buffer.counters[FIRST], buffer.counters[LEARNED] - CAPACITY)


@inline
def age_of_rule(buffer: Buffer) -> int:
    """The events since the last cut."""
    return buffer.counters[LEARNED] - buffer.counters[FIRST]


@inline
def chance(buffer: Buffer) -> float:
    """A random number from 0 up to 1, which depends only on how many were drawn before it."""
    buffer.counters[DRAWS] += 1
    bits = mix(np.uint64(buffer.counters[DRAWS]) * np.uint64(0x9E3779B97F4A7C15))
    return as_int(bits >> np.uint64(11)) * 2.0**-53


@inline
def one_of(buffer: Buffer, start: int, end: int) -> int:
    return start + as_int(chance(buffer) * (end - start))


@inline
def add(buffer: Buffer, label: int, weight: float) -> float:
    """Return the event's importance: its weight over the geometric mean of the latest weights.
    So their unit does not matter, and one huge weight does not silence the rest."""
    event, figures = buffer.counters[LEARNED], buffer.figures
    figures[LOG_WEIGHT] += (math.log(weight) - figures[LOG_WEIGHT]) / min(event + 1, WEIGHT_MEMORY)
    importance = min(weight / math.exp(figures[LOG_WEIGHT]), LARGEST_IMPORTANCE)
    buffer.labels[position_of(event)], buffer.importances[position_of(event)] = label, importance
    buffer.counters[LEARNED] += 1
    return importance


@inline
def cut_if_drifted(buffer: Buffer, surprise: float, importance: float) -> bool:
    """`surprise` is the newest event's loss, as a multiple of the loss of knowing nothing.

    What it has above the usual and a slack adds up to the doubt (a CUSUM test). At the limit the
    rule has changed, and the events from before the doubt began are dropped.
    """
    counters, figures, pace = buffer.counters, buffer.figures, min(importance, 1.0)
    excess = (min(surprise, LARGEST_SURPRISE) - figures[USUAL_SURPRISE]) * pace
    slack = min(figures[USUAL_SURPRISE] / 2 + LEAST_SLACK, MOST_SLACK) * pace
    figures[USUAL_SURPRISE] += excess / min(age_of_rule(buffer), SURPRISE_MEMORY)
    figures[DOUBT] = max(figures[DOUBT] + excess - slack, 0.0)
    if not figures[DOUBT]:
        counters[FIRST_DOUBTED] = counters[LEARNED]
    if figures[DOUBT] <= DOUBT_LIMIT:
        return False
    counters[FIRST], counters[FIRST_DOUBTED] = counters[FIRST_DOUBTED], counters[LEARNED]
    figures[USUAL_SURPRISE], figures[DOUBT] = 1, 0
    return True
