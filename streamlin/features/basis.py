"""Examples to the inputs of the linear models: scaling, projection, bases and crosses."""

import math
from typing import NamedTuple

import numpy as np

from streamlin.events.examples import UNKNOWN, Examples
from streamlin.events.limits import MAX_CROSSED
from streamlin.features.directory import Table, find, write_bits
from streamlin.features.fields import LEFT_SIDES, POLYNOMIAL
from streamlin.features.scaler import RESULT_DEVIATIONS, observe, scaled
from streamlin.native.compile import as_int, clip, inline, kernel, routine
from streamlin.native.text import mix

SPLINE_SLOTS = 16
"""A number's linear term, then its knots."""
LARGEST_INPUT = 1e12
NORMAL_OFFSETS = 1 << 16


class Layout(NamedTuple):
    """Slot 0 is the bias and the rbf features follow it; then numbers, categories and products."""

    first_number: int
    slots_per_number: int
    numbers: int
    first_category: int
    first_product: int
    scale: bool
    projection: int
    rbf_size: int
    rbf_width: float
    crosses: int
    """The left-side flags of the crosses in use."""


class Space(NamedTuple):
    """The state that `expand` reads and learns."""

    layout: Layout
    statistics: np.ndarray
    learned: np.ndarray
    """For rbf and projections: whether each entry has been in a learned example."""
    normals: np.ndarray
    """Fixed draws from the normal distribution. Each entry's direction is a stretch of them."""
    number_sides: np.ndarray
    category_sides: np.ndarray
    products: Table


class Inputs(NamedTuple):
    """Row i has the slots and values starts[i]:starts[i + 1]. Its knots start at knots[i]."""

    starts: np.ndarray
    knots: np.ndarray
    slots: np.ndarray
    values: np.ndarray

    @classmethod
    def empty(cls, rows: int, room: int) -> "Inputs":
        starts, knots = np.zeros(rows + 1, np.int64), np.empty(rows, np.int64)
        return cls(starts, knots, np.empty(room, np.uint32), np.empty(room))


@inline
def _put(inputs: Inputs, at: int, slot: int, value: float) -> int:
    inputs.slots[np.uint64(at)], inputs.values[np.uint64(at)] = slot, value
    return at + 1


@inline
def _scale(space: Space, examples: Examples, row: int, learns: bool, inputs: Inputs) -> int:
    """Write the example's entries, in place of slots, and their scaled values."""
    layout, at = space.layout, inputs.starts[row]
    start, end = np.uint64(examples.starts[row]), np.uint64(examples.starts[row + 1])
    for item in range(start, end):
        entry, value = as_int(examples.entries[item]), examples.values[item]
        if entry >= layout.numbers:
            at = _put(inputs, at, entry, 1.0)
        elif entry != UNKNOWN and layout.scale:
            at = _put(inputs, at, entry, scaled(space.statistics[np.uint64(entry)], value))
        elif entry != UNKNOWN:
            at = _put(inputs, at, entry, clip(value, LARGEST_INPUT))
    for item in range(start, end if learns and layout.scale else start):
        if UNKNOWN < examples.entries[item] < layout.numbers:
            observe(space.statistics[np.uint64(examples.entries[item])], examples.values[item])
    return at


@routine
def _combine(space: Space, inputs: Inputs, span: tuple[int, int], learns: bool, size: int) -> int:
    """Write `size` random combinations of the span's values after it. Return how many took part."""
    (start, end), layout = span, space.layout
    sums, count = inputs.values[end : end + size], 0
    sums[:] = 0
    for at in range(start, end):
        entry = inputs.slots[at]
        known = space.learned[entry]
        space.learned[entry] |= learns
        if known and (entry < layout.numbers or layout.projection):
            offset, count = (
                np.int64(mix(np.uint64(entry) + np.uint64(1)) >> np.uint64(48)),
                count + 1,
            )
            direction, value = space.normals[offset : offset + size], inputs.values[at]
            for index in range(size):
                sums[index] += direction[index] * value
    return max(count, 1)


@routine
def _project(space: Space, inputs: Inputs, span: tuple[int, int], learns: bool) -> int:
    """Replace the span by its projection, whose numbers take the first entries."""
    (start, end), size = span, space.layout.projection
    factor = 1 / math.sqrt(_combine(space, inputs, span, learns, size))
    for index in range(size):
        _put(inputs, start + index, index, clip(inputs.values[end + index] * factor, LARGEST_INPUT))
    return start + size


@routine
def _add_waves(space: Space, inputs: Inputs, span: tuple[int, int], learns: bool) -> int:
    """Random Fourier features of the kernel exp(-mean squared distance / (2 width^2))."""
    end, size = span[1], space.layout.rbf_size
    frequency = 1 / math.sqrt(_combine(space, inputs, span, learns, size)) / space.layout.rbf_width
    for index in range(size):
        # Steps of the golden angle spread the phases evenly.
        angle = inputs.values[end + index] * frequency + 2.399963229728653 * index
        _put(inputs, end + index, 1 + index, math.cos(angle) * math.sqrt(32 / size))
    return end + size


@inline
def _sides(space: Space, entry: int) -> int:
    layout = space.layout
    if layout.projection:
        return POLYNOMIAL
    if entry < layout.numbers:
        return space.number_sides[entry]
    return space.category_sides[entry - layout.numbers]


@routine
def _add_products(
    space: Space, inputs: Inputs, span: tuple[int, int], at: int, learns: bool
) -> int:
    layout, table = space.layout, space.products
    members, count = inputs.slots[-MAX_CROSSED:], 0
    for item in range(span[0], span[1]):
        sides = _sides(space, as_int(inputs.slots[item]))
        if (sides | sides >> 1) & layout.crosses and count < MAX_CROSSED:
            members[count], count = item, count + 1
    for first in range(count):
        left = as_int(inputs.slots[members[first]])
        for second in range(first + (left >= layout.numbers), count):
            right = as_int(inputs.slots[members[second]])
            one, other = _sides(space, np.int64(left)), _sides(space, np.int64(right))
            if (one & other >> 1 | other & one >> 1) & layout.crosses & LEFT_SIDES:
                pair = np.int64(left) | np.int64(right) << 32
                entry, is_new = find(table, mix(np.uint64(pair + 1)), learns)
                if is_new:
                    table.name_offsets[entry + 1] = write_bits(pair, table.names, 8 * entry)
                if entry != UNKNOWN:
                    value = inputs.values[members[first]] * inputs.values[members[second]]
                    at = _put(inputs, at, layout.first_product + entry, clip(value, LARGEST_INPUT))
    return at


@inline
def add_knots(inputs: Inputs, at: int, slot: int, value: float) -> int:
    """The two knots around a value, which lie closest together near the mean."""
    value = clip(value, RESULT_DEVIATIONS)
    place = 7 + 9.33 * value / (2 + abs(value))
    below = np.int64(place)
    at = _put(inputs, at, slot + 1 + below, 1 - (place - below))
    return _put(inputs, at, slot + 2 + below, place - below)


@inline
def linear_term(value: float) -> float:
    """Beside knots, the linear term flattens, and leaves the far ends to them."""
    return value / (1 + 0.15 * abs(value))


@kernel
def expand(space: Space, examples: Examples, inputs: Inputs) -> int:
    """Fill the inputs with as many examples as fit, and return how many that is."""
    layout, rows = space.layout, min(len(examples.labels), len(inputs.knots))
    for row in range(rows):
        start, size = inputs.starts[row], examples.starts[row + 1] - examples.starts[row]
        size += layout.projection
        crossed = min(size, MAX_CROSSED) if layout.crosses else 0
        room = 3 * size + layout.rbf_size + crossed * (crossed + 1) // 2 + MAX_CROSSED
        if start + room > len(inputs.slots):
            return row
        learns = examples.labels[row] >= 0 and examples.weights[row] > 0
        end = _scale(space, examples, row, learns, inputs)
        if layout.projection:
            end = _project(space, inputs, (start, end), learns)
        at = _add_waves(space, inputs, (start, end), learns) if layout.rbf_size else end
        if layout.crosses:
            at = _add_products(space, inputs, (start, end), at, learns)
        inputs.knots[row] = at
        for item in range(np.uint64(start), np.uint64(end)):
            entry = np.int64(inputs.slots[item])
            if entry >= layout.numbers:
                inputs.slots[item] = layout.first_category + entry - layout.numbers
                continue
            inputs.slots[item] = slot = layout.first_number + entry * layout.slots_per_number
            if layout.slots_per_number > 1:
                at = add_knots(inputs, at, slot, inputs.values[item])
                inputs.values[item] = linear_term(inputs.values[item])
        inputs.starts[row + 1] = at
    return rows
