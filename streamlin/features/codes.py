"""A whole number may be a code, such as a shop's id or a zip code, and no curve can learn those.

So once a field of whole numbers has shown one of 16 or more, each value is also a category. It
counts for little, until the values show that they tell more than the curve does. Among more than a
dozen whole numbers it counts for nothing until then, so a table of pixels or counts stays fast.
"""

from typing import Any

import numpy as np

from streamlin.events.examples import UNKNOWN
from streamlin.features.directory import CODED, Directory, field_key, find, name_derived
from streamlin.native.compile import as_int, inline
from streamlin.native.text import extend, mix

SMALLEST_CODE, FEW_WHOLE_NUMBERS = 16, 12
"""The knots tell smaller numbers apart."""
TRIAL_CELLS, CODE_RATE, CURVE_RATE = 1 << 16, 1 / 8, 1 / 64
UNDECIDED, UNLIKELY, LIKELY, IN_ARRAY = range(4)
"""What a field looks like before any evidence. By each of these: the value of its codes' terms,
and the z-score from which that rises."""
FIRST_VALUES, RISES_FROM = (0.0, 0.0, 0.25, 1.0), (5.5, 5.5, 1.5, 0.0)
Z_PER_UNIT, LARGEST_VALUE, LEAST_SQUARES = 2.0, 1.3, 0.003
FIRST_CODES, CODES_PER_REPEAT, CODES_PER_VALUE = 4096, 32, 1 / 64
"""A field may bring so many new codes, and more as it goes. Row numbers and times never repeat,
and would otherwise fill the directory."""


@inline
def is_whole(value: float) -> bool:
    return bool(value == np.floor(value))


@inline
def code_key(field: float, value: float) -> np.uint64:
    return mix(np.uint64(field) + mix(np.float64(value + 0.0).view(np.uint64)))


@inline
def find_code(
    table: Directory, own: Any, number: tuple[int, float], learned: np.ndarray, learns: bool
) -> int:
    """The code's entry among the derived features, or UNKNOWN.

    `learned` flags those entries. After a rollback the directory holds others too.
    """
    may_add = learns and own.codes_spent < FIRST_CODES
    entry, is_new = find(table, code_key(own.code_key, number[1]), may_add)
    if is_new:
        name_derived(table, entry, (number[0], as_int(CODED)), number[1])
    is_repeat = entry != UNKNOWN and learned[entry] > 0
    if learns:
        own.codes_spent += (-CODES_PER_REPEAT if is_repeat else as_int(may_add)) - CODES_PER_VALUE
    return entry if is_repeat or may_add else UNKNOWN


@inline
def judge_field(
    own: Any, numbers: Directory, number: tuple[int, float], whole_numbers: int
) -> None:
    """By an entry's value, and how many whole numbers its event has."""
    entry, value = number
    if not is_whole(value):
        own.code_prior = UNLIKELY
        _set_value(own)
    elif abs(value) >= SMALLEST_CODE and entry < len(numbers.keys):
        if not own.code_key:  # The items of an array share their codes, in whatever order.
            own.code_key = field_key(numbers, entry, True) >> np.uint64(12)
        if own.code_prior == UNDECIDED and whole_numbers <= FEW_WHOLE_NUMBERS:
            is_item = field_key(numbers, entry, True) != field_key(numbers, entry, False)
            own.code_prior = IN_ARRAY if is_item else LIKELY


@inline
def weigh_codes(own: Any, trial: np.ndarray, value: float, deviations: float, label: int) -> None:
    """Test whether the error of the field's curve follows its earlier errors at the same value.

    The `trial` holds hashed running means: of the label along each curve, and of those errors.
    """
    mask = np.uint64(TRIAL_CELLS - 1)
    curve = mix(extend(np.uint64(own.code_key), as_int(4 * deviations + 32))) & mask
    code = code_key(own.code_key, value) & mask
    # A drifting share of labels would make any value that comes in runs look like a code.
    target = (label & 1) - 0.5 - own.code_drift
    error, own.code_drift = target - trial[curve], own.code_drift + CURVE_RATE * target
    product = error * trial[code]
    own.code_sum, own.code_squares = own.code_sum + product, own.code_squares + product**2
    trial[curve] += CURVE_RATE * error
    trial[code] += CODE_RATE * (error - trial[code])
    _set_value(own)


@inline
def _set_value(own: Any) -> None:
    prior, z = as_int(own.code_prior), own.code_sum / np.sqrt(own.code_squares + LEAST_SQUARES)
    earned = (z - RISES_FROM[prior]) / Z_PER_UNIT
    own.code_value = min(max(earned, FIRST_VALUES[prior]), LARGEST_VALUE)
