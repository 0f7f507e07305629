"""A number as a piecewise-linear curve: a linear term, and its shares of the two nearest knots."""

import numpy as np

from streamlin.features.inputs import LINEAR, LOWER_KNOT, UPPER_KNOT, Inputs
from streamlin.features.scaler import RESULT_DEVIATIONS
from streamlin.native.compile import clip, kernel

FLATTENING, MIDDLE_KNOT, KNOT_SPREAD, KNOT_CROWDING = map(np.float32, (0.15, 7, 9.33, 2))
ONE, FURTHEST = np.float32(1), np.float32(RESULT_DEVIATIONS)
_STEPS = np.arange(-MIDDLE_KNOT, MIDDLE_KNOT + 1)
KNOT_DEVIATIONS = KNOT_CROWDING * _STEPS / (KNOT_SPREAD - abs(_STEPS))
"""Where the knots lie."""


@kernel
def add_knots(inputs: Inputs, start: int, end: int) -> None:
    """Finish some numbers. On entry, LOWER_KNOT holds the deviations that the knots see.

    The knots lie closest together near the mean. Beside them the linear term flattens, and leaves
    the far ends to them. Each loop is plain enough to become vector instructions.
    """
    values = inputs.values
    if len(values) <= LOWER_KNOT:
        return
    linear, lower, upper = values[LINEAR], values[LOWER_KNOT], values[UPPER_KNOT]
    slots, below, above = inputs.slots[LINEAR], inputs.slots[LOWER_KNOT], inputs.slots[UPPER_KNOT]
    for at in range(np.uint64(start), np.uint64(end)):
        linear[at] /= ONE + FLATTENING * abs(linear[at])
        near = clip(lower[at], FURTHEST)
        position = MIDDLE_KNOT + KNOT_SPREAD * near / (KNOT_CROWDING + abs(near))
        knot = np.int32(position)
        share = position - np.float32(knot)
        lower[at], upper[at] = ONE - share, share
        below[at] = np.uint32(slots[at] + np.uint32(knot + 1))
        above[at] = np.uint32(slots[at] + np.uint32(knot + 2))
