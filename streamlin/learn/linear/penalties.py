"""L1 and L2 penalties, applied lazily: a weight pays what is due when it is next used.

`stamps` holds, for each slot, the PENALTY_CLOCK up to which it has paid.
"""

import math
from typing import Any

import numpy as np

from streamlin.features.inputs import Inputs, span
from streamlin.learn.linear import race
from streamlin.learn.linear.state import (
    PENALTY_CLOCK,
    LinearState,
    columns_of,
    item_of,
    squares_at,
    step_size,
)
from streamlin.native.compile import as_int, inline, kernel, routine
from streamlin.native.lanes import has_lanes, like, load, store


@inline
def weight_now(model: LinearState, stamps: np.ndarray | None, slot: int, column: int) -> Any:
    """A weight less the penalties that have fallen due. With no stamps, those compile away."""
    item = item_of(model, slot, column)
    weight = load(model.weights, item)
    if stamps is not None:
        rate = load(model.race, race.RATE) if has_lanes(model.weights) else like(model.race, 1.0)
        due = step_size(rate, squares_at(model, item), 0.0)
        due *= model.counters[PENALTY_CLOCK] - stamps[slot]
        weight *= math.exp(max(due * -model.params.l2, -60.0))
        weight -= min(max(weight, due * -model.params.l1), due * model.params.l1)
    return weight


@inline
def _pay_slot(model: LinearState, stamps: np.ndarray, slot: int, width: int) -> None:
    for column in range(width):
        store(model.weights, item_of(model, slot, column), weight_now(model, stamps, slot, column))
    stamps[slot] = model.counters[PENALTY_CLOCK]


@routine
def pay(model: LinearState, stamps: np.ndarray, inputs: Inputs, row: int, width: int) -> None:
    for section in range(len(inputs.slots)):
        start, end = span(inputs, row, section)
        for slot in inputs.slots[section, start:end]:
            _pay_slot(model, stamps, as_int(slot), width)


@kernel
def pay_all(model: LinearState, stamps: np.ndarray) -> None:
    """The bias, in the first slot, is exempt."""
    for region in model.regions:
        for slot in range(max(region[0], 1), region[1]):
            _pay_slot(model, stamps, slot, columns_of(model))
