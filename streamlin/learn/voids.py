"""Keeps a model from forgetting the kinds of event that are blocked, and so get no label.

If every flagged payment is declined, a model meets only the frauds that it missed, and unlearns
the rest. So a voided event hands its weight on to the next labelled events that have a similar
prediction: inverse probability weighting, by strata of the margin. No label is made up, and the
weights never depend on a label. Voids that have nothing to do with the predictions change nothing.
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
BIASED_FROM = 24.0
"""The bias gains 1 for a void in a lower stratum than the last labelled event's, and loses 2 for a
higher one. By chance it gets this far about once in 100,000 tries."""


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
def hand_on(blend: Blend, stratum: int) -> bool:
    """Count a void. Return whether voids follow the predictions, and so hand on their weight."""
    own = blend.counters[0]
    step = (stratum < own.last_stratum) - 2 * (stratum > own.last_stratum)
    own.has_voids, own.void_bias = 1, min(max(own.void_bias + step, 0), 2 * BIASED_FROM)
    is_biased = own.void_bias >= BIASED_FROM
    blend.unclaimed[stratum] = min(blend.unclaimed[stratum] + is_biased, MOST_UNCLAIMED)
    return is_biased


@inline
def claim(blend: Blend, stratum: int) -> float:
    """The factor on a labelled event's importance."""
    taken, blend.counters[0].last_stratum = blend.unclaimed[stratum] * SHARE_TAKEN, stratum
    blend.unclaimed[stratum] -= taken * (taken > 1e-20)  # Clear of denormal numbers.
    return 1 + taken
