"""Features made of several others: random projections, the rbf basis and products."""

import math
from typing import NamedTuple

import numpy as np

from streamlin.events.examples import UNKNOWN
from streamlin.events.limits import MAX_CROSSED
from streamlin.features.directory import Directory, find, name_derived
from streamlin.features.fields import LEFT_SIDES, POLYNOMIAL
from streamlin.features.inputs import PLAIN, Inputs, Layout, slot_of
from streamlin.native.compile import as_int, clip, inline, routine
from streamlin.native.text import mix

LARGEST_INPUT = 1e12
NORMAL_OFFSETS = 1 << 16


class Event(NamedTuple):
    """Working memory for the known features of one example, scaled."""

    entries: np.ndarray
    values: np.ndarray
    deviations: np.ndarray
    """What a number's knots see. For any other feature, the value of its term."""
    raw: np.ndarray
    """A number as it came."""
    sides: np.ndarray

    @classmethod
    def empty(cls, room: int) -> "Event":
        (entries, sides), (values, deviations, raw) = np.empty((2, room), int), np.empty((3, room))
        return cls(entries, values, deviations, raw, sides)


class Mixer(NamedTuple):
    projection: int
    rbf_size: int
    rbf_width: float
    crosses: int
    """The left sides of the crosses in use."""
    learned: np.ndarray
    """For rbf and projections: whether each entry has been in a learned example."""
    normals: np.ndarray
    """Fixed draws from the normal distribution. Each entry's direction is a stretch of them."""
    products: Directory
    sums: np.ndarray
    members: np.ndarray
    """These two are working memory."""


@inline
def most_terms(mixer: Mixer, features: int) -> int:
    features += mixer.projection
    crossed = min(features, MAX_CROSSED) if mixer.crosses else 0
    return features + mixer.rbf_size + crossed * (crossed + 1) // 2


@routine
def _combine(mixer: Mixer, event: Event, count: int, taking: tuple[int, bool], size: int) -> float:
    """Write `size` random combinations of the features below an entry. Return the factor that
    gives them the variance of one feature."""
    (below, learns), sums, taken = taking, mixer.sums[:size], 0
    sums[:] = 0
    for item in range(count):
        entry = event.entries[item]
        known = mixer.learned[entry]
        mixer.learned[entry] |= learns
        if known and entry < below:
            offset = as_int(mix(np.uint64(entry + 1)) >> np.uint64(48))
            direction, value = mixer.normals[offset : offset + size], event.values[item]
            for index in range(size):
                sums[index] += direction[index] * value
            taken += 1
    return 1 / math.sqrt(max(taken, 1))


@routine
def _add_products(
    mixer: Mixer, layout: Layout, example: tuple[Event, int, bool], inputs: Inputs, at: int
) -> int:
    (event, count, learns), members, table, size = example, mixer.members, mixer.products, 0
    for item in range(count):
        if (event.sides[item] | event.sides[item] >> 1) & mixer.crosses and size < MAX_CROSSED:
            members[size], size = item, size + 1
    for rank in range(size):
        left = members[rank]
        for right in members[rank + (event.entries[left] >= layout.numbers) : size]:
            one, other = event.sides[left], event.sides[right]
            if (one & other >> 1 | other & one >> 1) & mixer.crosses & LEFT_SIDES:
                pair = event.entries[left] | event.entries[right] << 32
                entry, is_new = find(table, mix(np.uint64(pair + 1)), learns)
                if is_new:
                    name_derived(table, entry, (event.entries[left], event.entries[right]), 0.0)
                if entry != UNKNOWN:
                    value = clip(event.values[left] * event.values[right], LARGEST_INPUT)
                    slot = slot_of(layout, layout.numbers + layout.weights + entry)
                    inputs.slots[PLAIN, at], inputs.values[PLAIN, at], at = slot, value, at + 1
    return at


@routine
def mix_in(
    mixer: Mixer, layout: Layout, example: tuple[Event, int, bool], inputs: Inputs, at: int
) -> tuple[int, int]:
    """Add PLAIN terms from `at` on. Return where they end, and how many features the event has
    now: a projection replaces them all by its own numbers, which take the first entries."""
    event, count, learns = example
    if mixer.projection:
        factor = _combine(mixer, event, count, (len(mixer.learned), learns), mixer.projection)
        count = mixer.projection
        for item in range(count):
            event.entries[item], event.sides[item] = item, POLYNOMIAL
            event.values[item] = clip(mixer.sums[item] * factor, LARGEST_INPUT)
            event.deviations[item] = event.values[item]
    size = mixer.rbf_size
    if size:
        # Random Fourier features of the kernel exp(-mean squared distance / (2 width^2)).
        frequency = _combine(mixer, event, count, (layout.numbers, learns), size) / mixer.rbf_width
        for index in range(size):
            # Steps of the golden angle spread the phases evenly.
            angle = mixer.sums[index] * frequency + 2.399963229728653 * index
            wave = math.cos(angle) * math.sqrt(32 / size)
            inputs.slots[PLAIN, at], inputs.values[PLAIN, at], at = 1 + index, wave, at + 1
    if mixer.crosses:
        at = _add_products(mixer, layout, (event, count, learns), inputs, at)
    return at, count
