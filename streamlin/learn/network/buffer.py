"""The replay buffer: the latest labelled events, and the test that drops them after a drift."""

import math
from typing import NamedTuple

import numpy as np

from streamlin.learn.blend import STRATA
from streamlin.learn.drift import EXCESS_LIMIT, cusum
from streamlin.native.compile import as_int, inline
from streamlin.native.text import mix

CAPACITY = 1 << 14
"""Events. They are numbered as they are learned, and event n lies at position n % CAPACITY."""
LEARNED, FIRST, EXCESS_START, DRAWS = range(4)
"""The counters. No event before FIRST is replayed. At EXCESS_START the drift test's sum was 0."""
LOG_WEIGHT, USUAL_SURPRISE, EXCESS = range(3)
"""The running figures: the mean logarithm of the weights, and those of `drift.cusum`."""
WEIGHT_MEMORY, LARGEST_IMPORTANCE = 10_000, 1e3


class Buffer(NamedTuple):
    """The hidden layer and the forest each keep their view of an event, at the same position."""

    labels: np.ndarray
    importances: np.ndarray
    strata: np.ndarray
    """For `stand_ins`. An event of stratum 0 never stays."""
    wanted: np.ndarray
    """By stratum: how many more events are to stay."""
    counters: np.ndarray
    figures: np.ndarray

    @classmethod
    def empty(cls) -> "Buffer":
        return cls(
            labels=np.zeros(CAPACITY, np.uint8),
            importances=np.zeros(CAPACITY),
            strata=np.zeros(CAPACITY, np.uint8),
            wanted=np.zeros(STRATA, np.int64),
            counters=np.zeros(DRAWS + 1, np.int64),
            figures=np.zeros(EXCESS + 1),
        )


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
def draw(buffer: Buffer) -> float:
    """A random number from 0 up to 1, which depends only on how many were drawn before it."""
    buffer.counters[DRAWS] += 1
    bits = mix(np.uint64(buffer.counters[DRAWS]) * np.uint64(0x9E3779B97F4A7C15))
    return as_int(bits >> np.uint64(11)) * 2.0**-53


@inline
def one_of(buffer: Buffer, start: int, end: int) -> int:
    return start + as_int(draw(buffer) * (end - start))


@inline
def add(buffer: Buffer, label: int, weight: float, stratum: int) -> float:
    """Return the event's importance: its weight over the geometric mean of the latest weights.
    So their unit does not matter, and one huge weight does not silence the rest."""
    event, figures = buffer.counters[LEARNED], buffer.figures
    figures[LOG_WEIGHT] += (math.log(weight) - figures[LOG_WEIGHT]) / min(event + 1, WEIGHT_MEMORY)
    importance = min(weight / math.exp(figures[LOG_WEIGHT]), LARGEST_IMPORTANCE)
    buffer.labels[position_of(event)], buffer.importances[position_of(event)] = label, importance
    buffer.strata[position_of(event)] = stratum
    buffer.counters[LEARNED] += 1
    return importance


@inline
def cut_if_drifted(buffer: Buffer, surprise: float, importance: float) -> bool:
    """On an alarm, drop the events from before the surprises began to rise."""
    counters, figures = buffer.counters, buffer.figures
    figures[USUAL_SURPRISE], figures[EXCESS] = cusum(
        figures[USUAL_SURPRISE], figures[EXCESS], surprise, importance, age_of_rule(buffer)
    )
    has_drifted = figures[EXCESS] > EXCESS_LIMIT
    if has_drifted:
        counters[FIRST], figures[USUAL_SURPRISE], figures[EXCESS] = counters[EXCESS_START], 1, 0
        buffer.strata[:] = 0  # Some of the newest may be old events that stayed on.
    if not figures[EXCESS]:
        counters[EXCESS_START] = counters[LEARNED]
    return has_drifted
