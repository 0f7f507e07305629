"""A number as a piecewise-linear curve: a linear term, and its shares of the two nearest knots."""

import numpy as np

from streamlin.features.inputs import LINEAR, LOWER_KNOT, UPPER_KNOT, Inputs
from streamlin.features.scaler import RESULT_DEVIATIONS
from streamlin.native.compile import clip, kernel

FLATTENING, MIDDLE_KNOT, KNOT_SPREAD, KNOT_CROWDING = map(np.float32, (0.15, 7, 9.33, 2))
ONE, FURTHEST = np.float32(1), np.float32(RESULT_DEVIATIONS)


@kernel
def add_knots(inputs: Inputs, count: int) -> None:
    """Finish the first numbers. On entry, LOWER_KNOT holds the deviations that the knots see.

    The knots lie closest together near the mean. Beside them the linear term flattens, and leaves
    the far ends to them. Each loop is plain enough to become vector instructions.
    """
    linear, lower, upper = (
        inputs.values[LINEAR],
        inputs.values[LOWER_KNOT],
        inputs.values[UPPER_KNOT],
    )
    slots, below, above = inputs.slots[LINEAR], inputs.slots[LOWER_KNOT], inputs.slots[UPPER_KNOT]
    for at in range(np.uint64(count)):
        linear[at] /= ONE + FLATTENING * abs(linear[at])
        near = clip(lower[at], FURTHEST)
        place = MIDDLE_KNOT + KNOT_SPREAD * near / (KNOT_CROWDING + abs(near))
        knot = np.int32(place)
        share = place - np.float32(knot)
        lower[at], upper[at] = ONE - share, share
        below[at] = np.uint32(slots[at] + np.uint32(knot + 1))
        above[at] = np.uint32(slots[at] + np.uint32(knot + 2))
