"""Streams of numbers whose true rule is known."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from streamlin.native.arrow import strings_of
from streamlin.simulators import parts

WIDTH = 10
GAP = 0.25
DRIFT_EVENTS = 5000
CLASSES = ("red", "green", "blue", "amber", "violet")


def separable(random: Generator) -> Iterator[pa.Table]:
    """Ten numbers that a plane separates, with a gap around it."""
    rule = parts.direction(random, WIDTH)
    for numbers in parts.blocks():
        x = parts.normal(random, WIDTH)
        y = parts.weighted_sum(rule, x) > 0
        x = (x + np.outer(rule, np.where(y, GAP, -GAP))).round(4)
        yield parts.events(numbers, parts.numbered(x), y)


def noisy(random: Generator) -> Iterator[pa.Table]:
    """Ten numbers and a steady logistic rule; about one label in five goes against it."""
    rule = parts.direction(random, WIDTH)
    for numbers in parts.blocks():
        x = parts.normal(random, WIDTH)
        y = parts.chance(random, 2.2 * parts.weighted_sum(rule, x))
        yield parts.events(numbers, parts.numbered(x), y)


def sudden_drift(random: Generator) -> Iterator[pa.Table]:
    """A new rule every 5,000 events."""
    return _turning(random, lambda periods: 2.0 * np.floor(periods))


def gradual_drift(random: Generator) -> Iterator[pa.Table]:
    """A rule that turns steadily, by a right angle every 5,000 events."""
    return _turning(random, lambda periods: np.pi / 2 * periods)


def recurring_drift(random: Generator) -> Iterator[pa.Table]:
    """Two rules that take turns, each for 5,000 events."""
    return _turning(random, lambda periods: 2.0 * (np.floor(periods) % 2))


def _turning(random: Generator, angle: Callable[[np.ndarray], np.ndarray]) -> Iterator[pa.Table]:
    """The rule's weights turn in a plane, to an angle in radians that depends on the time."""
    first, second = parts.direction(random, WIDTH), parts.direction(random, WIDTH)
    second -= first * (first @ second)
    plane = np.stack([first, second / np.linalg.norm(second)])
    for numbers in parts.blocks():
        x, angles = parts.normal(random, WIDTH), angle(numbers / DRIFT_EVENTS)
        along, across = parts.weighted_sum(plane, x)
        y = parts.chance(random, 12 * (np.cos(angles) * along + np.sin(angles) * across))
        yield parts.events(numbers, parts.numbered(x), y)


def multiclass(random: Generator) -> Iterator[pa.Table]:
    """Five overlapping clouds; the fifth class first appears after 5,000 events."""
    centres, names = random.standard_normal((WIDTH, len(CLASSES))), strings_of(CLASSES)
    for numbers in parts.blocks():
        classes = random.integers(len(CLASSES) - (numbers < DRIFT_EVENTS))
        x = (parts.normal(random, WIDTH) + centres[:, classes]).round(4)
        yield parts.events(numbers, parts.numbered(x), parts.pick(names, classes))


def non_linear(random: Generator) -> Iterator[pa.Table]:
    """Positive where two numbers have the same sign, which no sum of curves can tell."""
    for numbers in parts.blocks():
        x = parts.normal(random, 2)
        yield parts.events(numbers, parts.numbered(x), parts.chance(random, 30 * x[0] * x[1]))
