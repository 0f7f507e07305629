"""Which features matter to a model: overall, and in one event."""

from typing import NamedTuple

import numpy as np

from streamlin.features.encoder import Encoder
from streamlin.features.inputs import Inputs
from streamlin.features.naming import feature_slots
from streamlin.features.probes import is_number, probes, records_of
from streamlin.learn.protocol import Model


class Effect(NamedTuple):
    slot: int
    """The feature's first."""
    column: int
    amount: float
    """What it adds to that column's margin."""


def responses(
    model: Model, encoder: Encoder, slots: np.ndarray, deviations: np.ndarray | None = None
) -> np.ndarray:
    """What each of the `probes` adds to each learned class's margin."""
    inputs = probes(encoder, slots, deviations)
    effects = model.effects(inputs, len(slots))
    if effects is None or not effects.size:
        return np.empty((len(slots), 0))
    return effects.reshape(-1, len(slots), effects.shape[1]).sum(axis=0)


def largest_weights(model: Model, encoder: Encoder, slots: np.ndarray, count: int) -> list[Effect]:
    """A spline has many weights, so it gives its mean slope within a deviation of the mean; or,
    for a number that never varies or is mostly absent, what its presence adds."""
    weights = responses(model, encoder, slots)
    splines = np.flatnonzero(is_number(encoder, slots) & (encoder.layout.slots_per_number > 1))
    if len(splines):
        own = records_of(encoder, slots[splines])
        reach = 1.0 * ((own["variance"] > 0) & (own["origin"] == own["centre"]))
        high, low = (responses(model, encoder, slots[splines], side * reach) for side in (1, -1))
        weights[splines] = np.where(reach[:, None], (high - low) / 2, high)
    return _largest(slots, weights, count)


def largest_swings(model: Model, encoder: Encoder, slots: np.ndarray, count: int) -> list[Effect]:
    """The numbers whose value moves a margin most, within two deviations of their mean."""
    slots = slots[is_number(encoder, slots)]
    slots = slots[records_of(encoder, slots)["variance"] > 0]
    found = [responses(model, encoder, slots, np.full(len(slots), at)) for at in range(-2, 3)]
    return _largest(slots, np.std(found, axis=0), count)


def contributions(
    model: Model, encoder: Encoder, inputs: Inputs, columns: np.ndarray, count: int
) -> list[list[Effect]]:
    """For each row of the inputs, the features that add most to the margin of its column."""
    found: list[list[Effect]] = [[] for _ in columns]
    effects = model.effects(inputs, len(columns))
    if effects is None or not effects.size:
        return found
    rows, slots, _ = inputs.terms(len(columns))
    features, places = np.unique(rows << 32 | feature_slots(encoder, slots), return_inverse=True)
    amounts = np.bincount(places, effects[np.arange(len(rows)), columns[rows]])
    order = np.lexsort((-np.abs(amounts), features >> 32))
    rows, slots, amounts = features[order] >> 32, features[order] & 0xFFFFFFFF, amounts[order]
    chosen = (np.arange(len(rows)) - np.searchsorted(rows, rows) < count) & (amounts != 0)
    parts = (array[chosen].tolist() for array in (rows, slots, columns[rows], amounts))
    for row, *effect in zip(*parts, strict=True):
        found[row].append(Effect(*effect))
    return found


def _largest(slots: np.ndarray, amounts: np.ndarray, count: int) -> list[Effect]:
    sizes, columns = np.abs(amounts).ravel(), amounts.shape[1]
    best = np.argpartition(-sizes, count)[:count] if count < len(sizes) else np.arange(len(sizes))
    ranked = sorted(best.tolist(), key=lambda at: (-sizes[at], at))
    return [
        Effect(int(slots[at // columns]), at % columns, float(amounts.flat[at]))
        for at in ranked
        if sizes[at]
    ]
