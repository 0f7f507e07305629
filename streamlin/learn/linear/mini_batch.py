"""One step on the mean gradient of several events."""

from typing import Any, NamedTuple

import numpy as np

from streamlin.features.inputs import PLAIN, Inputs, span
from streamlin.learn.linear.state import GATHERED, LAST_GATHERED, LinearState, columns_of, item_of
from streamlin.learn.linear.steps import BIAS, bias_step, descend, section_gradient
from streamlin.native.compile import as_int, inline, routine
from streamlin.native.lanes import like, load, store


class MiniBatch(NamedTuple):
    gathered: np.ndarray
    """By slot, class and lane: the gradients that wait for the next step."""
    links: np.ndarray
    """Chains the slots with gathered gradients: 2 + the slot before, or 0 outside the chain."""


@inline
def _gather(model: LinearState, batch: MiniBatch, term: tuple[int, int, float], width: int) -> None:
    (section, slot, value), counters = term, model.counters
    for column in range(width):
        gradient = section_gradient(model, section, column) * (value / model.params.mini_batch)
        item = slot * columns_of(model) + column
        store(batch.gathered, item, load(batch.gathered, item) + gradient)
    if not batch.links[slot]:
        batch.links[slot], counters[LAST_GATHERED] = counters[LAST_GATHERED] + 1, slot + 1


@routine
def step_in_batch(
    model: LinearState, batch: MiniBatch, event: tuple[Inputs, int], width: int, step: Any
) -> bool:
    """Gather the event's gradients, and return whether that completed a mini-batch."""
    (inputs, row), counters = event, model.counters
    _gather(model, batch, (as_int(PLAIN), as_int(BIAS), 1.0), width)
    for section in range(len(inputs.slots)):
        start, end = span(inputs, row, section)
        for at in range(start, end):
            slot, value = as_int(inputs.slots[section, at]), np.float64(inputs.values[section, at])
            _gather(model, batch, (section, slot, value), width)
    counters[GATHERED] += 1
    if counters[GATHERED] < model.params.mini_batch:
        return False
    while counters[LAST_GATHERED]:
        slot = as_int(counters[LAST_GATHERED]) - 1
        for column in range(width):
            item = slot * columns_of(model) + column
            own_step = bias_step(model, step) if slot == BIAS else step
            descend(model, item_of(model, slot, column), load(batch.gathered, item), own_step)
            store(batch.gathered, item, like(batch.gathered, 0.0))
        counters[LAST_GATHERED], batch.links[slot] = batch.links[slot] - 1, 0
    counters[GATHERED] = 0
    return True
