"""Keeps a model from forgetting the kinds of event that are blocked, and so get no label.

If every flagged payment is declined, a model meets only the frauds that it missed, and unlearns
the rest. So a voided event hands its weight on to the next labelled events that have a similar
prediction: inverse probability weighting, by strata of the margin. No label is made up, and the
weights never depend on a label.
"""

import math

import numpy as np

from streamlin.learn.blend import EVENTS, STRATA, Blend
from streamlin.learn.horizon import Horizon
from streamlin.native.compile import as_int, inline

SHARE_TAKEN = 1 / 8
"""Of a stratum's unclaimed weight, by each labelled event. So the weights change smoothly."""
MOST_UNCLAIMED = 16.0
"""In voided events. So a weight is at most tripled: more would add more noise than it mends."""


@inline
def stratum_of(blend: Blend, margins: np.ndarray, known: int) -> int:
    """1 unless the commonest label is the one predicted, and else higher as that is surer.

    `known` is the number of classes, or 0 in a binary task.
    """
    counts, commonest, rival = blend.counts[EVENTS], 0, -math.inf
    for label in range(max(known, 2)):
        commonest = label if counts[label] > counts[commonest] else commonest
    for label in range(known):
        rival = rival if label == commonest else max(rival, margins[label])
    lead = margins[commonest] - rival if known else margins[0] * (2 * commonest - 1)
    return 2 + as_int(min(lead, STRATA - 3)) if lead > 0 else 1


@inline
def is_voided(horizon: Horizon, row: int, weight: float) -> bool:
    """A model that does not learn is given weights of 0."""
    return len(horizon.voided) > 0 and horizon.voided[horizon.start + row] and weight > 0


@inline
def hand_on(blend: Blend, stratum: int) -> None:
    blend.unclaimed[stratum] = min(blend.unclaimed[stratum] + 1, MOST_UNCLAIMED)
    blend.counters[0].has_voids = 1


@inline
def claim(blend: Blend, stratum: int) -> float:
    """The factor on a labelled event's importance."""
    taken = blend.unclaimed[stratum] * SHARE_TAKEN
    blend.unclaimed[stratum] -= taken * (taken > 1e-20)  # Clear of denormal numbers.
    return 1 + taken
