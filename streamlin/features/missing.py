"""A field that is usually there, and now is missing or holds nothing known, acts as on average.

Leaving its terms out would not do that: every field's weights carry a share of the bias. So a
mean of the terms that the field has lately had takes their place. Beside it goes a term of its
own, which learns whatever the absence tells. The mean fades out as that term takes over.
"""

from typing import Any, NamedTuple

import numpy as np

from streamlin.events.examples import UNKNOWN
from streamlin.features.directory import ABSENT, Directory, find, name_derived
from streamlin.features.inputs import (
    LINEAR,
    LOWER_KNOT,
    PLAIN,
    SPLINE_SLOTS,
    UPPER_KNOT,
    Inputs,
    Layout,
    slot_of,
)
from streamlin.native.compile import as_int, inline, routine
from streamlin.native.memory import aligned_zeros
from streamlin.native.text import mix

MOST_FIELDS, MOST_NUMBERS, CELLS = 2048, 1536, 64
FIELD = np.dtype(
    [
        ("key", "<u8"),
        *(("first", "<i4"), ("absent", "<i4")),  # Its first feature, and that for its absence.
        ("value", "<f4"),  # Of the term of its latest category.
        ("present", "<f4"),  # In how many of the sampled events.
        *(("flips", "<f4"), ("label", "<f4")),  # Changes of label among the events that lack it.
        # Its categories and their counts. For a number, the sums of the terms in its slots.
        *(("features", "<i4", CELLS), ("counts", "<f4", CELLS)),
    ]
)
NEW, UNTRACKED = range(2)
"""These have no field: features never learned, and those for which there was no room."""
FIELDS, SAMPLES, USUAL, MOST_TERMS = range(4)
"""The counters. The last is of the terms that an event with no fields would get."""
MEMORY, PRIOR_SAMPLES = 1024, 8
USUAL_FROM, USUAL_FULLY = 0.75, 0.9
"""Shares of events. A field that is missing more often soon teaches what that means."""
FIRST_SAMPLES, LONGEST_STRIDE, SAMPLED_FIELDS = 128, 128.0, 8192
"""After the first events, the stride grows with the events times the fields."""
FLIPS_TO_FADE = 1000
"""Not a count of events, as it takes many more of those to learn about a rare label."""


class Averages(NamedTuple):
    field_of: np.ndarray
    """By feature: its index in `fields`."""
    fields: np.ndarray
    usual: np.ndarray
    """By field: from 0 to 1, as it is usually there."""
    usual_fields: np.ndarray
    """Those for which that is above 0."""
    counters: np.ndarray
    stamps: np.ndarray
    """Working memory. By field, the last event that had it; under NEW, the event in hand."""

    @classmethod
    def empty(cls, features: int) -> "Averages":
        return cls(
            aligned_zeros((features,), np.uint16, is_scattered=True),
            aligned_zeros((MOST_FIELDS,), FIELD),
            np.zeros(MOST_FIELDS, np.float32),
            np.zeros(MOST_FIELDS, np.uint16),
            np.array([UNTRACKED + 1, 0, 0, 0], np.int64),
            np.zeros(MOST_FIELDS, np.int64),
        )

    @property
    def tracked(self) -> np.ndarray:
        return self.fields[UNTRACKED + 1 : self.counters[FIELDS]]

    def freeze(self, used: list[slice]) -> dict[str, Any]:
        return {
            "field_of": [self.field_of[features].copy() for features in used],
            "fields": self.fields[: self.counters[FIELDS]].view(np.uint8).copy(),
            "usual": self.usual[: self.counters[FIELDS]].copy(),
            "counters": self.counters.copy(),
        }

    def restore(self, state: dict[str, Any], used: list[slice]) -> None:
        for features, saved in zip(used, state["field_of"], strict=True):
            self.field_of[features][: len(saved)] = saved
        self.counters[:] = state["counters"]
        self.fields[: self.counters[FIELDS]] = state["fields"].view(FIELD)
        self.usual[: self.counters[FIELDS]] = state["usual"]
        self.usual_fields[: self.counters[USUAL]] = np.flatnonzero(self.usual)


@inline
def stride(averages: Averages, events: int) -> float:
    """One event in so many is counted."""
    fields = max(averages.counters[FIELDS], 32) * (events > FIRST_SAMPLES)
    return min(max(events * fields / SAMPLED_FIELDS, 1.0), LONGEST_STRIDE)


@inline
def mark(averages: Averages, feature: int, stamp: int) -> bool:
    """Note that the event in hand has a feature. Return whether that finds a usual field."""
    at, stamps = averages.field_of[np.uint64(feature)], averages.stamps
    is_first, stamps[at] = stamps[at] != stamp, stamp
    return bool(is_first & (averages.usual[at] > 0))


@inline
def count_usual(averages: Averages, features: np.ndarray) -> tuple[int, bool]:
    """How many usual fields some features have, and whether one has never been learned.

    It is quicker than `mark`, but a field's features must be neighbours.
    """
    found, last, has_new = 0, 0, False
    for item in range(np.uint64(len(features))):
        at = averages.field_of[np.uint64(features[item])]
        is_usual = averages.usual[at] > 0
        found, has_new = found + (is_usual & (at != last)), has_new | (at == NEW)
        last = as_int(at) if is_usual else last
    return found, has_new


@routine
def enrol(averages: Averages, feature: int, key: np.uint64, is_number: bool) -> None:
    """Give a feature that is learned for the first time its field. A key of 0 has none."""
    at, count = UNTRACKED + 1, averages.counters[FIELDS]
    if not key or (is_number and count >= MOST_NUMBERS):
        at = UNTRACKED
    elif is_number:
        at = count
    while UNTRACKED < at < count and averages.fields[at].key != key:
        at += 1
    if at == count < MOST_FIELDS:
        field, averages.counters[FIELDS] = averages.fields[at], count + 1
        field.key, field.first, field.absent = key, feature, UNKNOWN
    averages.field_of[feature] = at if at < MOST_FIELDS else UNTRACKED


@inline
def count_category(averages: Averages, feature: int, value: float) -> None:
    """Ting's unbiased space saving: common categories keep a cell, and rare ones share some."""
    field, cell, least = averages.fields[averages.field_of[feature]], 0, 0
    while cell < CELLS and field.counts[cell] and field.features[cell] != feature:
        least, cell = cell if field.counts[cell] < field.counts[least] else least, cell + 1
    cell = cell if cell < CELLS else least
    field.counts[cell], field.value = field.counts[cell] + 1, value
    draw = mix(np.uint64(averages.counters[SAMPLES] * CELLS + cell)) >> np.uint64(11)
    if as_int(draw) / 2.0**53 * field.counts[cell] < 1:
        field.features[cell] = feature


@inline
def count_number(averages: Averages, feature: int, inputs: Inputs, at: int) -> None:
    sums, first = averages.fields[averages.field_of[feature]].counts, inputs.slots[LINEAR, at]
    for section in range(LINEAR, len(inputs.slots)):
        sums[inputs.slots[section, at] - first] += inputs.values[section, at]


@routine
def end_sample(averages: Averages, derived: Directory, layout: Layout) -> None:
    """The event in hand has been counted. Decide anew which fields are usual."""
    counters = averages.counters
    counters[SAMPLES], counters[USUAL], counters[MOST_TERMS] = counters[SAMPLES] + 1, 0, 0
    for at in range(UNTRACKED + 1, counters[FIELDS]):
        field = averages.fields[at]
        field.present += averages.stamps[at] == averages.stamps[NEW]
        share = field.present / (counters[SAMPLES] + PRIOR_SAMPLES)
        averages.usual[at] = min(max((share - USUAL_FROM) / (USUAL_FULLY - USUAL_FROM), 0), 1)
        if averages.usual[at]:
            if field.absent == UNKNOWN:
                entry, is_new = find(derived, mix(~field.key), True)
                if is_new:
                    name_derived(derived, entry, (as_int(field.first), as_int(ABSENT)), 0.0)
                field.absent = layout.numbers + layout.weights + entry
            averages.usual_fields[counters[USUAL]], counters[USUAL] = at, counters[USUAL] + 1
            counters[MOST_TERMS] += SPLINE_SLOTS // 2 if field.first < layout.numbers else CELLS + 1
        if counters[SAMPLES] == MEMORY:
            field.present /= 2
            for cell in range(CELLS):  # A count must not fade into the denormal numbers.
                field.counts[cell] *= 0.5 * (abs(field.counts[cell]) > 1e-6)
    counters[SAMPLES] //= 1 + (counters[SAMPLES] == MEMORY)


@routine
def add_averages(
    averages: Averages, layout: Layout, label: int, inputs: Inputs, ends: tuple[int, int]
) -> tuple[int, int]:
    """Add terms for each usual field that is not marked. `label` is negative unless it is learned.

    The `ends` are those of the PLAIN terms and of the numbers, before and after.
    """
    (plain, numbers), slots, values = ends, inputs.slots, inputs.values
    for at in averages.usual_fields[: averages.counters[USUAL]]:
        if averages.stamps[at] == averages.stamps[NEW]:
            continue
        field, usual = averages.fields[at], averages.usual[at]
        slots[PLAIN, plain], values[PLAIN, plain] = slot_of(layout, field.absent), usual
        plain, share = plain + 1, usual * (1 - field.flips / FLIPS_TO_FADE) / field.present
        if label >= 0 and label != field.label:
            field.flips, field.label = min(field.flips + 1, FLIPS_TO_FADE), label
        if share and field.first < layout.numbers:
            numbers = _add_curve(field.counts, share, slot_of(layout, field.first), inputs, numbers)
        elif share:
            for cell in range(CELLS):
                slots[PLAIN, plain] = slot_of(layout, field.features[cell])
                values[PLAIN, plain] = share * field.value * field.counts[cell]
                plain += field.counts[cell] > 0
    return plain, numbers


@inline
def _add_curve(sums: np.ndarray, share: float, first: int, inputs: Inputs, at: int) -> int:
    """Knots come in pairs, so it takes several numbers to give each knot its share."""
    slots, values, last = inputs.slots, inputs.values, SPLINE_SLOTS - 1
    for knot in range(1, last + 1 if len(slots) > LOWER_KNOT else 2, 2):
        slots[LINEAR, at], values[LINEAR, at] = first, share * sums[0] * (knot == 1)
        if len(slots) > LOWER_KNOT:
            lower = min(knot, last - 1)
            slots[LOWER_KNOT, at], slots[UPPER_KNOT, at] = first + lower, first + lower + 1
            values[LOWER_KNOT, at] = share * sums[lower] * (lower == knot)
            values[UPPER_KNOT, at] = share * sums[lower + 1]
        at += 1
    return at
