"""The race between the adaptive schedule's four lanes: their shares, and when they restart."""

import math
from typing import Any

import numpy as np

from streamlin.native.compile import clip, inline, routine
from streamlin.native.lanes import LANES, least, like, load, store, total

RATE, KNOT_USE, FULL_MEMORY, RECENT, SHARE, CORRECTION, CORRECTION_SQUARES, FORGET = range(8)
"""The rows of a model's race, each with an item a lane."""

RATES = (0.25, 0.125, 0.15, 0.6)
KNOT_USES = (0, 1, 1, 1)
"""The first lane ignores the knots. It wins while data is scarce, or when the truth is linear.
The second never forgets, and so gives the predictions that last."""
FULL_MEMORIES = (1, 1, 0, 0)
SHORT_MEMORY = 0.985
"""At each update, the other lanes multiply a weight's sum of squared gradients by this."""
CATCH_UP_MEMORY = 0.99

SHARPNESS, DISCOUNT = 0.2, 0.999
LONGEST_LEAD, CATCH_UP_LEAD = 40.0, 20.0
CORRECTION_RATE, CORRECTION_MEMORY, LARGEST_CORRECTION = 0.02, 0.9999, 0.5


def new_race(rate: float, adaptive: bool) -> np.ndarray:
    if not adaptive:
        race = np.zeros((FORGET + 1, 1))
        race[[KNOT_USE, SHARE]] = 1
        return race
    race = np.zeros((FORGET + 1, LANES), np.float32)
    race[RATE], race[SHARE] = np.multiply(RATES, rate), 1 / LANES
    race[KNOT_USE], race[FULL_MEMORY] = KNOT_USES, FULL_MEMORIES
    return race


@inline
def mixture(race: np.ndarray) -> Any:
    """What each lane's margin counts for: its share by recent loss, and a learned correction."""
    return load(race, SHARE) + load(race, CORRECTION)


@inline
def rates(race: np.ndarray, classes: int) -> Any:
    """With many classes the true one's margin must rise further, and a word or category is seen
    with each class less often. So the first lane is faster. The others stay safe for noisy data."""
    if classes <= 2:
        return load(race, RATE)
    return load(race, RATE) * (1 + (1 - load(race, KNOT_USE)) * (math.sqrt(math.log2(classes)) - 1))


@inline
def rank(race: np.ndarray, losses: Any, importance: float, pace: float, classes: int) -> None:
    """Set the lanes' shares by their recent losses. `pace`, from 0 to 1, scales all fading."""
    recent = load(race, RECENT) * (1 - (1 - DISCOUNT) * pace) + losses * importance
    recent = min(recent - least(recent), LONGEST_LEAD)
    belief = math.exp(recent * -SHARPNESS)
    store(race, RECENT, recent)
    store(race, SHARE, belief / total(belief))
    # A first lane that falls behind the fast ones has seen a drift, and forgets until it is level.
    full = load(race, FULL_MEMORY)
    behind = recent - least(recent + full * LONGEST_LEAD) > CATCH_UP_LEAD
    catching_up = (1 - load(race, KNOT_USE)) * behind * (2 / max(classes, 2))
    fading = catching_up * (1 - CATCH_UP_MEMORY) + (1 - full) * (1 - SHORT_MEMORY)
    store(race, FORGET, 1 - fading * pace)


@inline
def correct(race: np.ndarray, gradient: Any) -> None:
    """One step on the correction, given the gradient of the mixed margin's loss by it."""
    gradient = clip(gradient, 1e6)
    squares = load(race, CORRECTION_SQUARES) * CORRECTION_MEMORY + gradient * gradient + 1e-20
    store(race, CORRECTION_SQUARES, squares)
    step = CORRECTION_RATE * gradient / math.sqrt(2 + squares)
    store(race, CORRECTION, clip(load(race, CORRECTION) - step, LARGEST_CORRECTION))


@routine
def restart(race: np.ndarray, weights: np.ndarray, regions: np.ndarray, columns: int) -> None:
    """Wipe the fast lanes and hand them the lead. The slow lanes keep what they know.

    After a long calm the weights are large, and a changed rule would take long to wear them down.
    """
    full, items = load(race, FULL_MEMORY), 2 * columns
    for region in range(len(regions)):
        for item in range(regions[region, 0] * items, regions[region, 1] * items):
            store(weights, item, load(weights, item) * full)
    store(race, RECENT, full * LONGEST_LEAD)
    store(race, CORRECTION, like(race, 0.0))
