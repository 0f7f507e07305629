"""Adds the codes to an event, and keeps what codes and missing fields need up to date."""

import numpy as np

from streamlin.events.examples import UNKNOWN, Examples
from streamlin.features import missing
from streamlin.features.codes import find_code, is_whole, judge_field, weigh_codes
from streamlin.features.directory import derived_from, field_key
from streamlin.features.inputs import DERIVED, NUMBERS, Inputs
from streamlin.features.scaler import scaled
from streamlin.features.space import CODED_COLUMNS, BlockFacts, Space
from streamlin.native.compile import as_int, inline, routine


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
def sample_event(space: Space, count: int, label: int, inputs: Inputs, at: int) -> None:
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
def derive(
    space: Space, block: tuple[Examples, int, BlockFacts], count: int, has_numbers: bool, label: int
) -> tuple[int, bool]:
    """Add the codes to the event in hand, and mark its fields. Return how many features it has
    now, and whether it lacks a usual field. The facts are blank unless the row was added whole."""
    (examples, row, facts), event, averages = block, space.event, space.averages
    end = count
    for column in space.block_indices[CODED_COLUMNS, : facts.coded_columns]:
        entry = as_int(examples.block_entries[column])
        end = _keep_code(space, end, entry, examples.block[row, column], label)
    for item in range(np.uint64(count * has_numbers)):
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
