"""Examples to the inputs of the models: scaling, mixing and the basis."""

import math
from typing import NamedTuple

import numpy as np

from streamlin.events.examples import UNKNOWN, Examples
from streamlin.features.inputs import (
    CATEGORIES,
    LINEAR,
    LOWER_KNOT,
    NUMBERS,
    PLAIN,
    PRODUCTS,
    Inputs,
    Layout,
    folded,
)
from streamlin.features.mixing import LARGEST_INPUT, Event, Mixer, mix_in, most_terms
from streamlin.features.scaler import (
    Scaler,
    deviations,
    is_ordinary,
    longest_stride_due,
    observe,
    scaled,
)
from streamlin.features.splines import add_knots
from streamlin.native.compile import as_int, clip, inline, kernel, routine

CENTRE, FACTOR, LIMIT = range(3)


class Space(NamedTuple):
    """The state that `expand` reads and learns."""

    layout: Layout
    scale: bool
    scaler: Scaler
    counts: np.ndarray
    """For each region: the directory's keys. A projection has its own numbers in their place."""
    regions: np.ndarray
    """For each region: the start and the end of the slots that may have been used."""
    event: Event
    block_scales: np.ndarray
    block_slots: np.ndarray
    """These two are working memory, by column of the block."""


@kernel
def mark_regions(space: Space, projection: int) -> None:
    layout = space.layout
    for region in range(PRODUCTS + 1):
        capacity = layout.numbers if region == NUMBERS else layout.weights
        room, used = capacity >> layout.folds, space.counts[region]
        used = room if used and used >= room * 3 // 4 else used
        if projection and region != PRODUCTS:
            used = projection if region == NUMBERS else 0
        if region == NUMBERS:
            space.regions[region, 1] = layout.first_number + used * layout.slots_per_number
        else:
            first = layout.first_category if region == CATEGORIES else layout.first_product
            space.regions[region, 0], space.regions[region, 1] = first, first + used


@inline
def _keep(space: Space, count: int, entry: int, value: float) -> int:
    """Add one feature to the event in hand."""
    event, at, deviation = space.event, np.uint64(count), 1.0
    if entry < space.layout.numbers:
        if space.scale:
            value, deviation = scaled(space.scaler, entry, value)
        else:
            value = deviation = clip(value, LARGEST_INPUT)
    event.entries[at], event.values[at], event.deviations[at] = entry, value, deviation
    return count + 1


@inline
def _scale_event(space: Space, examples: Examples, row: int, with_block: bool) -> int:
    count = 0
    for column in range(np.uint64(len(examples.block_entries) if with_block else 0)):
        entry, value = as_int(examples.block_entries[column]), examples.block[row, column]
        if entry != UNKNOWN and value == value:
            count = _keep(space, count, entry, value)
    for item in range(np.uint64(examples.starts[row]), np.uint64(examples.starts[row + 1])):
        if examples.entries[item] != UNKNOWN:
            if len(examples.sides):
                space.event.sides[count] = examples.sides[item]
            count = _keep(space, count, as_int(examples.entries[item]), examples.values[item])
    return count


@inline
def _add_terms(space: Space, count: int, inputs: Inputs, ends: tuple[int, int]) -> tuple[int, int]:
    layout, event, (plain, numbers) = space.layout, space.event, ends
    for item in range(np.uint64(count)):
        entry = event.entries[item]
        if entry >= layout.numbers:
            slot = layout.first_category + folded(
                entry - layout.numbers, layout.weights, layout.folds
            )
            inputs.slots[PLAIN, np.uint64(plain)], inputs.values[PLAIN, np.uint64(plain)] = slot, 1
            plain += 1
        else:
            at, numbers = np.uint64(numbers), numbers + 1
            inputs.slots[LINEAR, at] = _number_slot(layout, entry)
            inputs.values[LINEAR, at] = event.values[item]
            if len(inputs.slots) > LOWER_KNOT:
                inputs.values[LOWER_KNOT, at] = event.deviations[item]
    return plain, numbers


@inline
def _number_slot(layout: Layout, entry: int) -> int:
    place = folded(entry, layout.numbers, layout.folds)
    return layout.first_number + place * layout.slots_per_number


@routine
def _gather_scales(space: Space, entries: np.ndarray) -> float:
    """Line up the scales. Return the shortest stride, or 0 if a column is not ordinary."""
    scales, stride = space.block_scales, math.inf
    for column in range(len(entries)):
        entry = as_int(entries[column])
        own = space.scaler.records[entry]
        if entry == UNKNOWN or (space.scale and not is_ordinary(own)):
            return 0.0
        space.block_slots[column] = _number_slot(space.layout, entry)
        scale = (own.centre, own.factor, own.limit) if space.scale else (0.0, 1.0, LARGEST_INPUT)
        scales[CENTRE, column], scales[FACTOR, column], scales[LIMIT, column] = scale
        stride = min(stride, own.stride)
    return stride if space.scale else math.inf


@inline
def _add_block_row(space: Space, numbers: np.ndarray, inputs: Inputs, at: int) -> bool:
    """Scale a whole row with vector instructions. Return False if it has a gap."""
    scales, width, gaps = space.block_scales, np.uint64(len(numbers)), 0
    centres, factors, limits = scales[CENTRE], scales[FACTOR], scales[LIMIT]
    slots, linear = inputs.slots[LINEAR, at:], inputs.values[LINEAR, at:]
    for column in range(width):
        gaps += numbers[column] != numbers[column]
        linear[column] = deviations(
            numbers[column], centres[column], factors[column], limits[column]
        )
        slots[column] = space.block_slots[column]
    if len(inputs.slots) > LOWER_KNOT:
        knots = inputs.values[LOWER_KNOT, at:]
        for column in range(width):
            knots[column] = linear[column]
    return not gaps


@routine
def _observe_event(space: Space, examples: Examples, row: int, due: float) -> None:
    scaler = space.scaler
    for column in range(np.uint64(len(examples.block_entries))):
        entry, value = as_int(examples.block_entries[column]), examples.block[row, column]
        if entry != UNKNOWN and value == value and scaler.records[entry].stride <= due:
            observe(scaler, entry, value)
    for item in range(np.uint64(examples.starts[row]), np.uint64(examples.starts[row + 1])):
        entry = as_int(examples.entries[item])
        if UNKNOWN < entry < space.layout.numbers and scaler.records[entry].stride <= due:
            observe(scaler, entry, examples.values[item])


@kernel
def expand(space: Space, mixer: Mixer | None, examples: Examples, inputs: Inputs) -> int:
    """Fill the inputs with as many examples as fit, and return how many that is."""
    width, done, plain, numbers = len(examples.block_entries), 0, 0, 0
    stride, is_stale = 0.0, width > 0
    for row in range(min(len(examples.labels), len(inputs.starts) - 1)):
        size = most = examples.starts[row + 1] - examples.starts[row] + width
        if mixer is not None:
            size, most = size + mixer.projection, most_terms(mixer, size)
        if max(plain, numbers) + most > inputs.slots.shape[1] or size > len(space.event.entries):
            break
        if is_stale:
            stride, is_stale = _gather_scales(space, examples.block_entries), False
        is_added = stride > 0 and _add_block_row(space, examples.block[row], inputs, numbers)
        count = _scale_event(space, examples, row, not is_added)
        learns = examples.labels[row] >= 0 and examples.weights[row] > 0
        if mixer is not None:
            plain, count = mix_in(mixer, space.layout, (space.event, count, learns), inputs, plain)
        plain, numbers = _add_terms(space, count, inputs, (plain, numbers + width * is_added))
        inputs.starts[row + 1, PLAIN], inputs.starts[row + 1, LINEAR], done = (
            plain,
            numbers,
            row + 1,
        )
        if learns and space.scale:
            due = longest_stride_due(space.scaler)
            if due >= stride:
                _observe_event(space, examples, row, due)
                is_stale = width > 0
            space.scaler.events[0] += 1
    if len(inputs.slots) > LOWER_KNOT:
        add_knots(inputs, numbers)
    mark_regions(space, as_int(0) if mixer is None else mixer.projection)
    return done
