"""An earlier copy of the adaptive weights, by which a model finds out which predictions last."""

from typing import NamedTuple

import numpy as np

from streamlin.features.inputs import Inputs, span
from streamlin.learn import judging
from streamlin.learn.blend import FRESH, Blend, blended
from streamlin.learn.horizon import LASTING
from streamlin.learn.linear import race
from streamlin.learn.linear.penalties import weight_now
from streamlin.learn.linear.state import LinearState, columns_of
from streamlin.learn.linear.steps import BIAS
from streamlin.native.compile import as_int, inline, routine
from streamlin.native.lanes import LANES, load, store, total
from streamlin.native.memory import aligned_zeros

WEIGHTS_COPIED = 1 << 18
"""In each region of slots. Later features are rare, and their present weights stand in."""


class Earlier(NamedTuple):
    blend: Blend
    weights: np.ndarray
    """By region, slot in the region, class and lane."""
    mixture: np.ndarray

    @classmethod
    def empty(cls, blend: Blend, regions: int) -> "Earlier":
        shape = regions, WEIGHTS_COPIED // len(blend.base), len(blend.base), LANES
        return cls(blend, aligned_zeros(shape, np.float32), np.zeros(LANES, np.float32))


@inline
def _item(earlier: Earlier, region: int, index: int, column: int) -> int:
    return (region * earlier.weights.shape[1] + index) * earlier.weights.shape[2] + column


@routine
def _copy(model: LinearState, stamps: np.ndarray | None, earlier: Earlier) -> None:
    store(earlier.mixture, 0, race.mixture(model.race))
    for region in range(len(model.regions)):
        first, end = model.regions[region, 0], model.regions[region, 1]
        for slot in range(first, min(end, first + earlier.weights.shape[1])):
            for column in range(columns_of(model)):
                weight = weight_now(model, stamps, slot, column)
                if slot == BIAS:  # It pays no penalty.
                    weight = weight_now(model, None, slot, column)
                store(earlier.weights, _item(earlier, region, slot - first, column), weight)


@routine
def _predict(
    model: LinearState, stamps: np.ndarray | None, earlier: Earlier, inputs: Inputs, row: int
) -> None:
    """Leave the copy's candidates in the blend."""
    candidates, regions = earlier.blend.candidates, model.regions
    for column in range(columns_of(model)):
        store(candidates, column, load(earlier.weights, column))
    for section in range(len(inputs.slots)):
        start, end = span(inputs, row, section)
        for at in range(start, end):
            slot, value = as_int(inputs.slots[section, at]), inputs.values[section, at]
            region = as_int(slot >= regions[1, 0]) + as_int(slot >= regions[2, 0])
            index = slot - regions[region, 0]
            for column in range(columns_of(model)):
                if index < earlier.weights.shape[1]:
                    weight = load(earlier.weights, _item(earlier, region, index, column))
                else:
                    weight = weight_now(model, stamps, slot, column)
                store(candidates, column, load(candidates, column) + weight * value)
    for column in range(columns_of(model)):
        candidates[column, FRESH] = total(load(candidates, column) * load(earlier.mixture, 0))


@inline
def learn_from_copy(
    model: LinearState,
    stamps: np.ndarray | None,
    earlier: Earlier,
    example: tuple[Inputs, int, np.ndarray],
    event: tuple[int, int, float],
) -> None:
    """Test the copy on an example if it is sampled, and replace the copy when that is due.

    The example is the inputs, a row, and a matrix that gets the copy's margins if it has rows.
    """
    inputs, row, margins = example
    stands_for = judging.sample_weight(earlier.blend, event[0], event[1])
    if stands_for:
        _predict(model, stamps, earlier, inputs, row)
        for column in range(columns_of(model) if len(margins) else 0):
            margins[row, column] = blended(earlier.blend, as_int(LASTING), column)
        judging.learn_lasting(earlier.blend, event, stands_for)
    if judging.starts_copy(earlier.blend):
        _copy(model, stamps, earlier)
