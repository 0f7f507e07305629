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
TRIAL_CELLS, CODE_RATE, CURVE_RATE = 1 << 16, 1 / 8, 1 / 32
UNDECIDED, UNLIKELY, LIKELY, IN_ARRAY = range(4)
"""What a field looks like before any evidence. By each of these: the value of its codes' terms,
and the evidence from which that rises."""
FIRST_VALUES, RISES_FROM = (0.0, 0.0, 0.25, 1.0), (8.0, 8.0, 1.0, 0.0)
EVIDENCE_PER_UNIT, LARGEST_VALUE, MOST_EVIDENCE = 2.5, 1.5, 32.0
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
def try_as_code(
    own: Any, numbers: Directory, trial: np.ndarray, number: tuple[int, float, float], event: Any
) -> None:
    """`number` is an entry, a value and its deviations; `event` a label and how many whole numbers
    came with it.

    The `trial` holds hashed running means: of the label along each curve, and of what that leaves
    over for each value. The evidence is the squared error that the latter would have saved.
    """
    (entry, value, deviations), (label, whole_numbers) = number, event
    if not is_whole(value):
        own.code_prior = UNLIKELY
    elif abs(value) >= SMALLEST_CODE and entry < len(numbers.keys):
        if not own.code_key:  # The items of an array share their codes, in whatever order.
            own.code_key = field_key(numbers, entry, True) >> np.uint64(12)
        if own.code_prior == UNDECIDED and whole_numbers <= FEW_WHOLE_NUMBERS:
            is_item = field_key(numbers, entry, True) != field_key(numbers, entry, False)
            own.code_prior = IN_ARRAY if is_item else LIKELY
        mask = np.uint64(TRIAL_CELLS - 1)
        curve = mix(extend(np.uint64(own.code_key), as_int(4 * deviations + 32))) & mask
        code = code_key(own.code_key, value) & mask
        # A drifting share of labels would make any value that comes in runs look telling.
        target = (label & 1) - 0.5 - own.code_drift
        error, own.code_drift = target - trial[curve], own.code_drift + CURVE_RATE * target
        saved = error**2 - (error - trial[code]) ** 2
        own.code_evidence = min(max(own.code_evidence + saved, 0), MOST_EVIDENCE)
        trial[curve] += CURVE_RATE * error
        trial[code] += CODE_RATE * (error - trial[code])
    prior = as_int(own.code_prior)
    earned = (own.code_evidence - RISES_FROM[prior]) / EVIDENCE_PER_UNIT
    own.code_value = min(max(earned, FIRST_VALUES[prior]), LARGEST_VALUE)
