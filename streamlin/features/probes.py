"""Made-up inputs of one feature each, with which to read what a model has learned of it."""

import numpy as np

from streamlin.features.encoder import Encoder
from streamlin.features.inputs import LINEAR, LOWER_KNOT, PLAIN, SPLINE_SLOTS, Inputs
from streamlin.features.moments import INPUT_DEVIATIONS
from streamlin.features.scaler import CONSTANT_FACTOR, SAMPLE, knot_spread, logarithm, own_units
from streamlin.features.splines import KNOT_DEVIATIONS, add_knots

CURVE_POINTS = 33


def is_number(encoder: Encoder, slots: np.ndarray) -> np.ndarray:
    return (encoder.layout.first_number <= slots) & (slots < encoder.layout.first_category)


def _entries(encoder: Encoder, slots: np.ndarray) -> np.ndarray:
    return (slots - encoder.layout.first_number) // encoder.layout.slots_per_number


def varies(records: np.ndarray) -> np.ndarray:
    return (records["stride"] > 0) & (records["factor"] < CONSTANT_FACTOR)


def records_of(encoder: Encoder, slots: np.ndarray) -> np.ndarray:
    """The scaler's records of some numbers. Unscaled ones have a mean of 0 and a deviation of 1."""
    records = encoder.space.scaler.records[_entries(encoder, slots)]
    if encoder.options.projection or not encoder.options.scale:
        records[:] = 0
        records["stride"] = records["factor"] = records["origin_factor"] = 1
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
            add_knots(inputs, 0, len(slots))
    return inputs


def knot_shares(encoder: Encoder, slots: np.ndarray) -> np.ndarray:
    """For each number: how its values spread over the knots. Unless counted, as a bell does."""
    averages = encoder.space.averages
    counts = averages.fields["counts"][averages.field_of[_entries(encoder, slots)], 1:SPLINE_SLOTS]
    bell = np.exp(-(KNOT_DEVIATIONS**2) / 2) * np.gradient(KNOT_DEVIATIONS)
    counts = counts + 1e-6 * bell
    return counts / counts.sum(axis=1, keepdims=True)


def usual_values(encoder: Encoder, slot: int) -> tuple[np.ndarray, np.ndarray]:
    """Points from a number's lowest value to its highest: in its own units, and in deviations.

    Sentinels and wild outliers are left out. A replica knows no values, only the scale.
    """
    slots = np.array([slot])
    (own,), (sample,) = (
        records_of(encoder, slots),
        encoder.space.scaler.samples[_entries(encoder, slots)],
    )
    ends = [logarithm.py_func(own[end], own["log_factor"]) for end in ("lowest", "highest")]
    seen = np.append(sample[: min(int(own["seen"]), SAMPLE)], ends)
    seen = seen[(own["floor"] < seen) & (seen < own["ceiling"])]
    low, high = own["centre"] + np.array([-1, 1]) * INPUT_DEVIATIONS / own["factor"]
    seen = np.unique(seen.clip(low, high))
    if not (is_known := len(seen) > 1):
        seen = own["centre"] + np.array([-3, 3]) / own["factor"]
    if seen[-1] - seen[0] < CURVE_POINTS and (seen % 1 == 0).all() and is_known:
        points = np.arange(seen[0], seen[-1] + 1)
    else:
        knots = (own["centre"] + KNOT_DEVIATIONS / own["factor"]).clip(seen[0], seen[-1])
        points = np.union1d(np.linspace(seen[0], seen[-1], CURVE_POINTS), knots)
    values = own_units(points, own["log_factor"])
    values = values.clip(own["lowest"], own["highest"]) if is_known else values
    return values, (points - own["centre"]) * own["factor"]
