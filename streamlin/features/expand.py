"""Examples to the inputs of the models: scaling, mixing and the basis."""

import math
from typing import Any

import numpy as np

from streamlin.events.examples import UNKNOWN, Examples
from streamlin.features import missing
from streamlin.features.derived import derive, sample_event
from streamlin.features.inputs import LINEAR, LOWER_KNOT, PLAIN, Inputs, Layout, slot_of
from streamlin.features.mixing import LARGEST_INPUT, Mixer, mix_in, most_terms
from streamlin.features.moments import longest_stride_due, observe
from streamlin.features.scaler import Scaler, deviations, is_ordinary, logarithm, scaled
from streamlin.features.space import (
    CENTRE,
    CODED_COLUMNS,
    FACTOR,
    HIGHEST,
    LIMIT,
    LOG_FACTOR,
    LOGARITHMS,
    LOWEST,
    ODD_COLUMNS,
    SLOTS,
    BlockFacts,
    Space,
    mark_regions,
)
from streamlin.features.splines import add_knots
from streamlin.native.compile import as_int, clip, inline, kernel, prefetch, routine

LOOK_AHEAD = np.uint64(48)
Ends = tuple[int, int]
"""Where the PLAIN terms end in the inputs, and where those of numbers do."""


@inline
def _add_term(
    layout: Layout, feature: tuple[int, float, float], inputs: Inputs, ends: Ends
) -> Ends:
    """`feature` is an entry, and what its linear term and its knots see."""
    (entry, value, deviation), (plain, numbers) = feature, ends
    if entry >= layout.numbers:
        at = np.uint64(plain)
        inputs.slots[PLAIN, at], inputs.values[PLAIN, at] = slot_of(layout, entry), deviation
        return plain + 1, numbers
    at = np.uint64(numbers)
    inputs.slots[LINEAR, at], inputs.values[LINEAR, at] = slot_of(layout, entry), value
    if len(inputs.slots) > LOWER_KNOT:
        inputs.values[LOWER_KNOT, at] = deviation
    return plain, numbers + 1


@inline
def _add_terms(space: Space, first: int, end: int, inputs: Inputs, ends: Ends) -> Ends:
    """Of some features of the event in hand."""
    event = space.event
    for item in range(np.uint64(first), np.uint64(end)):
        feature = event.entries[item], event.values[item], event.deviations[item]
        ends = _add_term(space.layout, feature, inputs, ends)
    return ends


@inline
def _keep(space: Space, count: int, entry: int, raw: float, learns: bool) -> Any:
    """Put one feature into the event in hand, and return it as `_add_term` takes it."""
    event, at, value, deviation = space.event, np.uint64(count), raw, 1.0
    if entry < space.layout.numbers:
        event.raw[at] = raw
        if space.scale:
            value, deviation = scaled(space.scaler, entry, raw)
            if learns:
                own = space.scaler.records[np.uint64(entry)]
                own.lowest, own.highest = min(own.lowest, raw), max(own.highest, raw)
        else:
            value = deviation = clip(raw, LARGEST_INPUT)
    event.entries[at], event.values[at], event.deviations[at] = entry, value, deviation
    return entry, value, deviation


@inline
def _add_event(
    space: Space, example: tuple[Examples, int, bool], learns: bool, inputs: Inputs, ends: Ends
) -> tuple[int, Ends]:
    """Make an example the event in hand, and add its terms. Return how many features it has.

    `example` is the examples, the row, and whether to take its block too.
    """
    (examples, row, with_block), layout = example, space.layout
    count, last = 0, np.uint64(examples.starts[-1] - 1)
    for column in range(np.uint64(len(examples.block_entries) if with_block else 0)):
        entry, value = as_int(examples.block_entries[column]), examples.block[row, column]
        if entry != UNKNOWN and value == value:
            ends = _add_term(layout, _keep(space, count, entry, value, learns), inputs, ends)
            count += 1
    for item in range(np.uint64(examples.starts[row]), np.uint64(examples.starts[row + 1])):
        coming = examples.entries[min(item + LOOK_AHEAD, last)]
        prefetch(space.averages.field_of, as_int(coming))
        if len(examples.sides):
            space.event.sides[count] = examples.sides[item]
        # An unknown feature is written as a category and then taken back, which spares a branch.
        is_unknown = examples.entries[item] == UNKNOWN
        entry = examples.entries[item] + is_unknown * (layout.numbers - UNKNOWN)
        feature = _keep(space, count, entry, examples.values[item], learns)
        plain, numbers = _add_term(layout, feature, inputs, ends)
        count, ends = count + 1 - is_unknown, (plain - is_unknown, numbers)
    return count, ends


@routine
def _gather_scales(space: Space, entries: np.ndarray) -> BlockFacts:
    """Line up the scales of a block's columns."""
    scales, averages = space.block_scales, space.averages
    stride, has_logarithms, coded, odd, usual = math.inf, False, 0, 0, 0
    for column in range(len(entries)):
        entry = as_int(entries[column])
        own = space.scaler.records[entry]
        if entry == UNKNOWN or (space.scale and not own.stride):
            return BlockFacts(0.0, False, as_int(0), as_int(0), as_int(0))
        space.block_indices[SLOTS, column] = slot_of(space.layout, entry)
        space.block_indices[CODED_COLUMNS, coded], coded = column, coded + (own.code_value > 0)
        space.block_indices[ODD_COLUMNS, odd] = column
        odd += space.scale and not is_ordinary(own)
        scale = (own.centre, own.factor, own.limit) if space.scale else (0.0, 1.0, LARGEST_INPUT)
        scales[CENTRE, column], scales[FACTOR, column], scales[LIMIT, column] = scale
        ends = (own.lowest, own.highest) if space.scale else (-math.inf, math.inf)
        scales[LOWEST, column], scales[HIGHEST, column] = ends
        scales[LOG_FACTOR, column] = own.log_factor
        stride, has_logarithms = min(stride, own.stride), has_logarithms or own.log_factor > 0
        usual += averages.usual[averages.field_of[entry]] > 0
    return BlockFacts(stride if space.scale else math.inf, has_logarithms, coded, odd, usual)


@inline
def _add_block_row(
    space: Space,
    block: tuple[np.ndarray, np.ndarray, BlockFacts],
    learns: bool,
    inputs: Inputs,
    at: int,
) -> bool:
    """Scale a whole row with vector instructions. Return False if it has a gap.

    `block` is the entries, the row and the facts.
    """
    (entries, raw, facts), scales = block, space.block_scales
    has_logarithms = facts.has_logarithms
    numbers, log_factors = scales[LOGARITHMS] if has_logarithms else raw, scales[LOG_FACTOR]
    width, outside, own_slots = np.uint64(len(raw)), 0, space.block_indices[SLOTS]
    for column in range(width if has_logarithms else np.uint64(0)):
        numbers[column] = logarithm(raw[column], log_factors[column])
    centres, factors, limits = scales[CENTRE], scales[FACTOR], scales[LIMIT]
    lowest, highest = scales[LOWEST], scales[HIGHEST]
    slots, linear = inputs.slots[LINEAR, at:], inputs.values[LINEAR, at:]
    for column in range(width):
        outside += not ((lowest[column] <= raw[column]) & (raw[column] <= highest[column]))
        linear[column] = deviations(
            numbers[column], centres[column], factors[column], limits[column]
        )
    for column in range(width):
        slots[column] = own_slots[column]
    if len(inputs.slots) > LOWER_KNOT:
        knots = inputs.values[LOWER_KNOT, at:]
        for column in range(width):
            knots[column] = linear[column]
    for column in range(width if outside else np.uint64(0)):
        value = raw[column]
        if value != value:
            return False
        if learns and not lowest[column] <= value <= highest[column]:
            own = space.scaler.records[entries[column]]
            own.lowest = lowest[column] = min(own.lowest, value)
            own.highest = highest[column] = max(own.highest, value)
    for column in space.block_indices[ODD_COLUMNS, : facts.odd_columns]:
        linear[column], deviation = scaled(space.scaler, as_int(entries[column]), raw[column])
        if len(inputs.slots) > LOWER_KNOT:
            inputs.values[LOWER_KNOT, at + column] = deviation
    return True


@routine
def _observe_event(scaler: Scaler, examples: Examples, row: int, due: float) -> None:
    for column in range(np.uint64(len(examples.block_entries))):
        entry, value = as_int(examples.block_entries[column]), examples.block[row, column]
        if entry != UNKNOWN and value == value and scaler.records[entry].stride <= due:
            observe(scaler, entry, value)
    for item in range(np.uint64(examples.starts[row]), np.uint64(examples.starts[row + 1])):
        entry = as_int(examples.entries[item])
        if UNKNOWN < entry < len(scaler.records) and scaler.records[entry].stride <= due:
            observe(scaler, entry, examples.values[item])


@kernel
def expand(space: Space, mixer: Mixer | None, examples: Examples, inputs: Inputs) -> int:
    """Fill the inputs with as many examples as fit, and return how many that is."""
    width, done, plain, numbers, with_knots = len(examples.block_entries), 0, 0, 0, 0
    blank = facts = BlockFacts(0.0, False, as_int(0), as_int(0), as_int(0))
    is_stale, averages = width > 0, space.averages
    for row in range(min(len(examples.labels), len(inputs.starts) - 1)):
        size = most = examples.starts[row + 1] - examples.starts[row] + width
        if mixer is not None:
            size, most = size + mixer.projection, most_terms(mixer, size)
        most += averages.counters[missing.MOST_TERMS]
        if max(plain, numbers) + most > inputs.slots.shape[1] or size > len(space.event.raw) // 2:
            break
        if is_stale:
            facts, is_stale = _gather_scales(space, examples.block_entries), False
        learns = examples.labels[row] >= 0 and examples.weights[row] > 0
        label, first_number = as_int(examples.labels[row]) if learns else -1, numbers
        due = longest_stride_due(space.scaler) if learns and space.scale else -1.0
        is_sampled = space.derives and due >= missing.stride(averages, space.scaler.events[0])
        # 1. Scale the numbers, a whole row of the block at once if that can be done.
        block = examples.block_entries, examples.block[row], facts
        is_whole_row = facts.stride > 0 and not is_sampled
        is_whole_row = is_whole_row and _add_block_row(space, block, learns, inputs, numbers)
        before, is_lacking = (plain, numbers + width * is_whole_row), False
        count, ends = _add_event(space, (examples, row, not is_whole_row), learns, inputs, before)
        # 2. Add what is derived from the features. Mixed terms come first, and may replace them.
        if mixer is not None:
            plain, count = mix_in(mixer, space.layout, (space.event, count, learns), inputs, plain)
            ends = _add_terms(space, 0, count, inputs, (plain, before[1]))
        if space.derives:
            own, first_code = (examples, row, facts if is_whole_row else blank), count
            count, is_lacking = derive(space, own, count, ends[1] > before[1], label)
            ends = _add_terms(space, first_code, count, inputs, ends)
        plain, numbers = ends
        if is_lacking or is_sampled:
            add_knots(inputs, with_knots, numbers)
            if is_lacking:
                plain, numbers = missing.add_averages(averages, space.layout, label, inputs, ends)
            with_knots = numbers
        inputs.starts[row + 1, PLAIN], inputs.starts[row + 1, LINEAR] = plain, numbers
        # 3. Learn the averages and the scales.
        if is_sampled:
            sample_event(space, count, label, inputs, first_number)
        if due >= facts.stride:
            _observe_event(space.scaler, examples, row, due)
        is_stale = width > 0 and (is_sampled or due >= facts.stride)
        space.scaler.events[0], done = space.scaler.events[0] + (due >= 0), row + 1
    add_knots(inputs, with_knots, numbers)
    mark_regions(space, as_int(0) if mixer is None else mixer.projection)
    return done
