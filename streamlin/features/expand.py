"""Examples to the inputs of the models: scaling, mixing and the basis."""

import math
from typing import NamedTuple

import numpy as np

from streamlin.events.examples import UNKNOWN, Examples
from streamlin.features import missing
from streamlin.features.codes import find_code, is_whole, judge_field, weigh_codes
from streamlin.features.directory import Directory, derived_from, field_key
from streamlin.features.inputs import (
    CATEGORIES,
    DERIVED,
    LINEAR,
    LOWER_KNOT,
    NUMBERS,
    PLAIN,
    Inputs,
    Layout,
    slot_of,
)
from streamlin.features.mixing import LARGEST_INPUT, Event, Mixer, mix_in, most_terms
from streamlin.features.moments import longest_stride_due, observe
from streamlin.features.scaler import Scaler, deviations, is_ordinary, logarithm, scaled
from streamlin.features.splines import add_knots
from streamlin.native.compile import as_int, clip, inline, kernel, prefetch, routine

CENTRE, FACTOR, LIMIT, LOG_FACTOR, LOWEST, HIGHEST, LOGARITHMS = range(7)
"""The rows of `block_scales`. The last is for the event in hand."""
SLOTS, CODED_COLUMNS, ODD_COLUMNS = range(3)
"""The rows of `block_indices`."""
LOOK_AHEAD = np.uint64(48)


class Space(NamedTuple):
    """The state that `expand` reads and learns."""

    layout: Layout
    scale: bool
    derives: bool
    """Whether there are codes, and averages for missing fields."""
    scaler: Scaler
    averages: missing.Averages
    code_trial: np.ndarray
    tables: tuple[Directory, Directory, Directory]
    regions: np.ndarray
    """For each region: the start and the end of the slots that may have been used."""
    event: Event
    block_scales: np.ndarray
    block_indices: np.ndarray
    """These three are working memory."""


class BlockFacts(NamedTuple):
    """What holds for all rows of a block, until a scale changes."""

    stride: float
    """The shortest, or 0 if a column has no scale yet."""
    has_logarithms: bool
    coded_columns: int
    odd_columns: int
    """Those that are not ordinary, and so are scaled one by one."""
    usual_fields: int


@kernel
def mark_regions(space: Space, projection: int) -> None:
    layout = space.layout
    for region in range(DERIVED + 1):
        capacity = layout.numbers if region == NUMBERS else layout.weights
        room, used = capacity >> layout.folds, space.tables[region].filled[0]
        used = room if used and used >= room * 3 // 4 else used
        if projection and region != DERIVED:
            used = projection if region == NUMBERS else 0
        if region == NUMBERS:
            space.regions[region, 1] = layout.first_number + used * layout.slots_per_number
        else:
            first = layout.first_category if region == CATEGORIES else layout.first_derived
            space.regions[region, 0], space.regions[region, 1] = first, first + used


@inline
def _keep(space: Space, count: int, entry: int, raw: float, learns: bool) -> int:
    """Add one feature to the event in hand."""
    event, at, value, deviation = space.event, np.uint64(count), raw, 1.0
    if entry < space.layout.numbers:
        if space.scale:
            value, deviation = scaled(space.scaler, entry, raw)
            if learns:
                own = space.scaler.records[np.uint64(entry)]
                own.lowest, own.highest = min(own.lowest, raw), max(own.highest, raw)
        else:
            value = deviation = clip(raw, LARGEST_INPUT)
    event.entries[at], event.values[at], event.deviations[at] = entry, value, deviation
    event.raw[at] = raw
    return count + 1


@inline
def _scale_event(space: Space, examples: Examples, row: int, with_block: bool, learns: bool) -> int:
    count, last = 0, np.uint64(examples.starts[-1] - 1)
    for column in range(np.uint64(len(examples.block_entries) if with_block else 0)):
        entry, value = as_int(examples.block_entries[column]), examples.block[row, column]
        if entry != UNKNOWN and value == value:
            count = _keep(space, count, entry, value, learns)
    for item in range(np.uint64(examples.starts[row]), np.uint64(examples.starts[row + 1])):
        entry = as_int(examples.entries[item])
        coming = examples.entries[min(item + LOOK_AHEAD, last)]
        prefetch(space.averages.field_of, as_int(coming))
        if entry != UNKNOWN:
            if len(examples.sides):
                space.event.sides[count] = examples.sides[item]
            count = _keep(space, count, entry, examples.values[item], learns)
    return count


@inline
def _keep_code(space: Space, count: int, entry: int, raw: float, label: int) -> int:
    own, layout = space.scaler.records[np.uint64(entry)], space.layout
    if not (own.code_value and is_whole(raw)):
        return count
    first = layout.numbers + layout.weights
    code = find_code(
        space.tables[DERIVED], own, (entry, raw), space.averages.field_of[first:], label >= 0
    )
    space.event.entries[count] = first + code
    space.event.deviations[count] = own.code_value
    if label >= 0:
        weigh_codes(own, space.code_trial, raw, scaled(space.scaler, entry, raw)[1], label)
    return count + (code != UNKNOWN)


@inline
def _add_terms(space: Space, count: int, inputs: Inputs, ends: tuple[int, int]) -> tuple[int, int]:
    layout, event, (plain, numbers) = space.layout, space.event, ends
    for item in range(np.uint64(count)):
        slot = slot_of(layout, event.entries[item])
        if event.entries[item] >= layout.numbers:
            at, plain = np.uint64(plain), plain + 1
            inputs.slots[PLAIN, at], inputs.values[PLAIN, at] = slot, event.deviations[item]
        else:
            at, numbers = np.uint64(numbers), numbers + 1
            inputs.slots[LINEAR, at], inputs.values[LINEAR, at] = slot, event.values[item]
            if len(inputs.slots) > LOWER_KNOT:
                inputs.values[LOWER_KNOT, at] = event.deviations[item]
    return plain, numbers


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


@inline
def _enrol(space: Space, feature: int) -> None:
    """A code belongs with the other codes of its number. Features that share an entry have no
    field."""
    layout, (numbers, categories, derived), key = space.layout, space.tables, np.uint64(0)
    entry = feature - layout.numbers
    if feature < len(numbers.keys):
        key = ~numbers.keys[feature]
    elif 0 <= entry < len(categories.keys):
        key = field_key(categories, entry, False)
    elif 0 <= entry - layout.weights < len(derived.keys):
        key = np.uint64(
            space.scaler.records[derived_from(derived, entry - layout.weights)].code_key
        )
    missing.enrol(space.averages, feature, key, feature < layout.numbers)


@routine
def _sample_event(space: Space, count: int, label: int, inputs: Inputs, at: int) -> None:
    """Count the event in hand, whose numbers' terms start `at`, for the averages and the codes."""
    event, averages, whole = space.event, space.averages, 0
    for item in range(count):
        whole += event.entries[item] < space.layout.numbers and is_whole(event.raw[item])
    for item in range(count):
        feature, raw = event.entries[item], event.raw[item]
        missing.mark(averages, feature, averages.stamps[missing.NEW])
        is_tracked = averages.field_of[feature] > missing.UNTRACKED
        if feature < space.layout.numbers:
            if is_tracked:
                missing.count_number(averages, feature, inputs, at)
            own, at = space.scaler.records[feature], at + 1
            judge_field(own, space.tables[NUMBERS], (feature, raw), whole)
            if own.code_key and not own.code_value and is_whole(raw):
                weigh_codes(own, space.code_trial, raw, event.deviations[item], label)
        elif is_tracked:
            missing.count_category(averages, feature, event.deviations[item])
    missing.end_sample(averages, space.tables[DERIVED], space.layout)


@inline
def _derive(
    space: Space, block: tuple[Examples, int, BlockFacts], count: int, label: int
) -> tuple[int, bool]:
    """Add the codes to the event in hand, and mark its fields. Return how many features it has
    now, and whether it lacks a usual field. The facts are blank unless the row was added whole."""
    (examples, row, facts), event, averages = block, space.event, space.averages
    end = count
    for column in space.block_indices[CODED_COLUMNS, : facts.coded_columns]:
        entry = as_int(examples.block_entries[column])
        end = _keep_code(space, end, entry, examples.block[row, column], label)
    for item in range(np.uint64(count)):
        if event.entries[item] < space.layout.numbers:
            end = _keep_code(space, end, event.entries[item], event.raw[item], label)
    stamp = averages.stamps[missing.NEW] = averages.stamps[missing.NEW] + 1
    found, has_new = missing.count_usual(averages, event.entries[:count])
    for code in event.entries[count:end]:
        has_new |= averages.field_of[code] == missing.NEW
        found += missing.mark(averages, code, stamp)
    is_lacking = found + facts.usual_fields < averages.counters[missing.USUAL]
    if is_lacking:
        for feature in event.entries[:count]:
            missing.mark(averages, feature, stamp)
        for entry in examples.block_entries[: len(examples.block_entries) * (facts.stride > 0)]:
            missing.mark(averages, as_int(entry), stamp)
    # Only now, so that a feature that is learned here counts as unknown, as in a prediction.
    for item in range(np.uint64(end if label >= 0 and has_new else 0)):
        if averages.field_of[np.uint64(event.entries[item])] == missing.NEW:
            _enrol(space, event.entries[item])
    return end, is_lacking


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
        count, is_lacking = _scale_event(space, examples, row, not is_whole_row, learns), False
        # 2. Add what is derived from the features.
        if mixer is not None:
            plain, count = mix_in(mixer, space.layout, (space.event, count, learns), inputs, plain)
        if space.derives:
            own = examples, row, facts if is_whole_row else blank
            count, is_lacking = _derive(space, own, count, label)
        plain, numbers = _add_terms(space, count, inputs, (plain, numbers + width * is_whole_row))
        if is_lacking or is_sampled:
            add_knots(inputs, with_knots, numbers)
            if is_lacking:
                ends = plain, numbers
                plain, numbers = missing.add_averages(averages, space.layout, label, inputs, ends)
            with_knots = numbers
        inputs.starts[row + 1, PLAIN], inputs.starts[row + 1, LINEAR] = plain, numbers
        # 3. Learn the averages and the scales.
        if is_sampled:
            _sample_event(space, count, label, inputs, first_number)
        if due >= facts.stride:
            _observe_event(space.scaler, examples, row, due)
        is_stale = width > 0 and (is_sampled or due >= facts.stride)
        space.scaler.events[0], done = space.scaler.events[0] + (due >= 0), row + 1
    add_knots(inputs, with_knots, numbers)
    mark_regions(space, as_int(0) if mixer is None else mixer.projection)
    return done
