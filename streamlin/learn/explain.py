"""Which features matter to a linear model: overall, and in one event."""

import numpy as np

from streamlin.features.basis import Inputs
from streamlin.features.encoder import Encoder
from streamlin.features.naming import feature_slots, probes
from streamlin.learn.linear.model import Linear

Effects = list[tuple[int, int, float]]
"""A feature's first slot, the column of a class, and the effect on its margin; largest first."""


def largest_weights(model: Linear, encoder: Encoder, slots: np.ndarray, count: int) -> Effects:
    return _largest(slots, model.shares(probes(encoder, slots)), count)


def contributions(
    model: Linear, encoder: Encoder, event: tuple[Inputs, int], column: int, count: int
) -> Effects:
    """What each feature adds to one margin of one row of inputs."""
    inputs, row = event
    items = slice(inputs.starts[row], inputs.starts[row + 1])
    features = feature_slots(encoder, inputs.slots[items])
    order = np.argsort(features, kind="stable")
    slots, starts = np.unique(features[order], return_index=True)
    grouped = Inputs(
        np.append(starts, len(order)),
        starts,
        inputs.slots[items][order],
        inputs.values[items][order],
    )
    effects = _largest(slots, model.shares(grouped)[:, column : column + 1], count)
    return [(slot, column, effect) for slot, _, effect in effects]


def _largest(slots: np.ndarray, effects: np.ndarray, count: int) -> Effects:
    sizes, columns = np.abs(effects).ravel(), effects.shape[1]
    best = np.argpartition(-sizes, count)[:count] if count < len(sizes) else np.arange(len(sizes))
    ranked = sorted(best.tolist(), key=lambda at: (-sizes[at], at))
    return [
        (int(slots[at // columns]), at % columns, float(effects.flat[at]))
        for at in ranked
        if sizes[at]
    ]
