"""Made-up inputs of one feature each, with which to read what a model has learned of it."""

import numpy as np

from streamlin.features.encoder import Encoder
from streamlin.features.inputs import LINEAR, LOWER_KNOT, PLAIN, Inputs
from streamlin.features.scaler import RESULT_DEVIATIONS, SAMPLE, knot_spread
from streamlin.features.splines import add_knots

CURVE_POINTS = 33


def is_number(encoder: Encoder, slots: np.ndarray) -> np.ndarray:
    return (encoder.layout.first_number <= slots) & (slots < encoder.layout.first_category)


def records_of(encoder: Encoder, slots: np.ndarray) -> np.ndarray:
    """The scaler's records of some numbers. Unscaled ones have a mean of 0 and a deviation of 1."""
    layout = encoder.layout
    records = encoder.space.scaler.records[(slots - layout.first_number) // layout.slots_per_number]
    if encoder.options.projection or not encoder.options.scale:
        records[:] = 0
        records["variance"] = records["factor"] = records["origin_factor"] = 1
    return records


def probes(encoder: Encoder, slots: np.ndarray, deviations: np.ndarray | None = None) -> Inputs:
    """A row for each feature: a value of 1 in its slot, or a number so far from its mean."""
    inputs = encoder.new_inputs(len(slots), len(slots))
    section = PLAIN if deviations is None else LINEAR
    inputs.starts[:, section] = np.arange(len(slots) + 1)
    inputs.slots[section, : len(slots)], inputs.values[section, : len(slots)] = slots, 1
    if deviations is not None:
        own = records_of(encoder, slots)
        distances = own["centre"] - own["origin"] + deviations / own["factor"].clip(1e-200)
        inputs.values[LINEAR, : len(slots)] = distances * own["origin_factor"]
        if len(inputs.slots) > LOWER_KNOT:
            spread = knot_spread.py_func(own["origin"], own["centre"], own["count"])
            inputs.values[LOWER_KNOT, : len(slots)] = spread * deviations
            add_knots(inputs, len(slots))
    return inputs


def usual_values(encoder: Encoder, slot: int) -> tuple[np.ndarray, np.ndarray]:
    """Points over the range in which a number is seen: in its own units, and in deviations."""
    layout, (own,) = encoder.layout, records_of(encoder, np.array([slot]))
    sample = encoder.space.scaler.samples[(slot - layout.first_number) // layout.slots_per_number]
    seen = np.unique(sample[: min(int(own["seen"]), SAMPLE)])
    seen = seen[np.abs(seen - own["centre"]) * own["factor"] <= RESULT_DEVIATIONS]
    if len(seen) < 2:
        seen = own["centre"] + np.linspace(-3, 3, CURVE_POINTS) / own["factor"]
    values = seen if len(seen) < CURVE_POINTS // 2 else np.linspace(seen[0], seen[-1], CURVE_POINTS)
    return values, (values - own["centre"]) * own["factor"]
