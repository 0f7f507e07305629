"""From entries and slots back to names that people can read."""

import math
import struct

import numpy as np

from streamlin.features.basis import Inputs, add_knots, linear_term
from streamlin.features.directory import COUNT
from streamlin.features.encoder import Encoder
from streamlin.features.scaler import VARIANCE
from streamlin.features.tokens import CATEGORY, CODE, DIGITS, HOUR, NUMBER, WEEKDAY, WORD
from streamlin.native.compile import kernel

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def entry_name(encoder: Encoder, entry: int) -> str:
    """`amount` for a number, `country=DE` for a category and `note:free` for a word."""
    is_number = entry < encoder.layout.numbers
    table = encoder.numbers if is_number else encoder.categories
    entry -= 0 if is_number else encoder.layout.numbers
    if entry >= table.extent[COUNT]:
        return f"(shared {'number' if is_number else 'category'} {entry})"
    name = table.name(entry)
    kind, field, value = name[0], name[2 : 2 + name[1]].decode(errors="ignore"), name[2 + name[1] :]
    if kind == NUMBER:
        return field
    if kind in (CATEGORY, WORD):
        text = value.decode(errors="ignore")
        return f"{field}={text}" if kind == CATEGORY else f"{field}:{text.lower()}"
    (number,) = struct.unpack("<d", value)
    if kind == WEEKDAY:
        return f"{field} (weekday)={WEEKDAYS[int(number)]}"
    form = {CODE: "{}={}", HOUR: "{} (hour)={}", DIGITS: "{}:({} digits)"}[kind]
    return form.format(field, repr(number).removesuffix(".0"))


def feature_slots(encoder: Encoder, slots: np.ndarray) -> np.ndarray:
    """For each slot, the first slot of its feature. The rbf features count as one."""
    layout, slots = encoder.layout, slots.astype(np.int64)
    starts = slots - (slots - layout.first_number) % layout.slots_per_number
    return np.select(
        [slots < layout.first_number, slots < layout.first_category], [1, starts], slots
    )


def slot_name(encoder: Encoder, slot: int) -> str:
    layout = encoder.layout

    def factor(entry: int) -> str:
        return f"(projection {entry})" if layout.projection else entry_name(encoder, entry)

    if slot < layout.first_number:
        return "(rbf features)"
    if slot < layout.first_category:
        return factor((slot - layout.first_number) // layout.slots_per_number)
    if slot < layout.first_product:
        return factor(layout.numbers + slot - layout.first_category)
    if slot - layout.first_product >= encoder.products.extent[COUNT]:
        return "(shared product)"
    pair = struct.unpack("<II", encoder.products.name(slot - layout.first_product))
    return " * ".join(sorted(map(factor, pair)))


def named_slots(encoder: Encoder) -> np.ndarray:
    """The first slot of every feature that has a weight of its own."""
    layout = encoder.layout
    numbers = layout.projection or encoder.numbers.extent[COUNT]
    categories = 0 if layout.projection else encoder.categories.extent[COUNT]
    return np.concatenate(
        [
            layout.first_number + layout.slots_per_number * np.arange(numbers),
            layout.first_category + np.arange(categories),
            layout.first_product + np.arange(encoder.products.extent[COUNT]),
        ]
    )


def probes(encoder: Encoder, slots: np.ndarray) -> Inputs:
    """A row for each feature, whose margin, less the bias, is the feature's weight.

    A spline has many weights, so it gives its mean slope within a deviation of the mean; or, for
    a number that has never varied, what its presence adds.
    """
    layout, reaches = encoder.layout, np.full(len(slots), math.nan)
    if layout.slots_per_number > 1:
        splines = slots < layout.first_category
        entries = (slots[splines] - layout.first_number) // layout.slots_per_number
        varies = encoder.space.statistics[entries, VARIANCE] > 0
        reaches[splines] = varies | bool(layout.projection or not layout.scale)
    inputs = Inputs.empty(len(slots), 5 * len(slots))
    _fill_probes(slots, reaches, inputs)
    return inputs


@kernel
def _fill_probes(slots: np.ndarray, reaches: np.ndarray, inputs: Inputs) -> None:
    at = 0
    for row, slot in enumerate(slots):
        reach = reaches[row]
        inputs.slots[at], inputs.values[at] = slot, 1.0 if math.isnan(reach) else linear_term(reach)
        at += 1
        for side in range(-1, -1 if math.isnan(reach) else 2, 2):
            at = add_knots(inputs, at, slot, side * reach)
            for knot in (at - 2, at - 1):
                inputs.values[knot] *= side / 2 if reach else 0.5
        inputs.starts[row + 1] = at
