"""Each number's scale: what it is, what it does to a value, and what of it a replica gets.

`moments` learns it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamlin.native.compile import clip, inline
from streamlin.native.memory import aligned_zeros

PUBLISHED = (
    *("centre", "factor"),  # A value is (value - centre) * factor deviations off,
    "limit",  # but no further than this.
    *("origin", "origin_factor"),  # The same for the linear term.
    *("floor", "ceiling"),  # Values from these outwards are sentinels.
    "stride",  # One value in so many is observed. 0 before the first.
    "count",
    "log_factor",  # Not 0 for a long tail: the scale is then that of its `logarithm`.
    *("code_key", "code_value"),  # The hash of its `codes`, and the value of their terms.
    "fingerprint",  # On a replica, of a number that has had only one value.
)
PRIVATE = (
    *("lowest", "highest"),  # Of all the values learned, as they came.
    *("low", "high", "reach"),  # The fence lies `reach` beyond the bulk of the sample.
    *("mean", "variance"),
    *("sum", "squares", "gathered", "room"),  # Distances that wait to be merged.
    *("seen", "changes"),  # Values offered to the sample, and changes since the fence was set.
    *("below", "above"),  # The last far value on each side,
    *("repeats_below", "repeats_above"),  # and how many in a row were like it.
    "far_run",  # Far values since the last that was not.
    *("gap", "merged_at"),  # Events for each value, and the event of the last merge.
    *("code_prior", "code_drift", "code_sum", "code_squares", "codes_spent"),
)
RECORD = np.dtype([(name, "<f8") for name in PUBLISHED + PRIVATE])
SAMPLE = 64
RESULT_DEVIATIONS = 6.0
LARGEST_WORD_WEIGHT, SPREAD_FROM = 10.0, 200.0
NOWHERE = 1e300
CONSTANT_FACTOR = 1e100
"""The factor of a number that has never varied."""
ONE_BITS, OCTAVE = 127 << 23, 1 << 23
"""A float32 read as an integer is this at 1, and grows by this each time that it doubles."""


class Scaler(NamedTuple):
    records: np.ndarray
    samples: np.ndarray
    ordered: np.ndarray
    """Working memory."""
    events: np.ndarray
    """One item: the events learned so far."""

    @classmethod
    def empty(cls, numbers: int) -> "Scaler":
        records = aligned_zeros((numbers,), RECORD)
        samples = aligned_zeros((numbers, SAMPLE), np.float64)
        return cls(records, samples, np.empty(SAMPLE), np.zeros(1, np.int64))

    def freeze(self, numbers: int) -> dict[str, Any]:
        return {
            "records": _matrix(self.records[:numbers]),
            "samples": self.samples[:numbers].copy(),
        }

    def published(self, numbers: int) -> dict[str, Any]:
        """The mean of a number that has never varied is an event's value. So a replica gets only
        its rough size, and a short hash by which to tell it from other values."""
        own = self.records[:numbers].copy()
        at = np.flatnonzero((own["factor"] >= CONSTANT_FACTOR) & (own["centre"] != 0))
        at = at[own["fingerprint"][at] == 0]
        centres = own["centre"][at]
        own["fingerprint"][at] = fingerprint.py_func(centres)
        # No round number, which another value might equal.
        own["centre"][at] = rough.py_func(centres) * math.pi / 3
        is_centred = own["origin"][at] == centres
        own["origin"][at[is_centred]] = own["centre"][at[is_centred]]
        own["origin_factor"][at[~is_centred]] = rough.py_func(own["origin_factor"][at[~is_centred]])
        return {"records": _matrix(own, len(PUBLISHED)), "events": int(self.events[0])}

    def restore(self, state: dict[str, Any]) -> None:
        """From `published`, and then, but for a replica, from `freeze`."""
        numbers, columns = state["records"].shape
        self.records.view(np.float64).reshape(len(self.records), -1)[:numbers, :columns] = state[
            "records"
        ]
        self.samples[:numbers] = state.get("samples", 0)
        self.events[0] = state.get("events", self.events[0])


def _matrix(records: np.ndarray, columns: int | None = None) -> np.ndarray:
    return records.view(np.float64).reshape(-1, RECORD.itemsize // 8)[:, :columns].copy()


@inline
def rough(value: Any) -> Any:
    """With four significant bits."""
    return np.int64(np.float64(value).view(np.int64) >> 49 << 49).view(np.float64)


@inline
def fingerprint(value: Any) -> Any:
    """From 1 to 65,536."""
    spread = np.float64(value).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return 1.0 + (spread >> np.uint64(48))


@inline
def logarithm(value: float, log_factor: float) -> float:
    """About log2(1 + |value| * log_factor), with the value's sign: straight between powers of two,
    which is as good for a curve and costs next to nothing. A factor of 0 changes nothing."""
    size = np.float32(min(1 + abs(value) * log_factor, 1e38)).view(np.int32)
    return math.copysign((size - ONE_BITS) * (1 / OCTAVE), value) if log_factor else value


def own_units(values: np.ndarray, log_factor: Any) -> np.ndarray:
    """Undoes `logarithm`."""
    octaves, rest = np.divmod(np.minimum(np.abs(values), 126), 1)
    sizes = (2**octaves * (1 + rest) - 1) / np.where(log_factor, log_factor, 1)
    return np.where(log_factor, np.copysign(sizes, values), values)


@inline
def deviations(value: float, centre: float, factor: float, limit: float) -> float:
    return clip((value - centre) * factor, limit)


@inline
def knot_spread(origin: Any, centre: Any, count: Any) -> Any:
    """A word's first few values would scatter over its knots, so they start out in the middle."""
    return np.minimum(count / SPREAD_FROM + (origin == centre), 1.0)


@inline
def scaled(scaler: Scaler, entry: int, value: float) -> tuple[float, float]:
    """What the linear term sees of a value, and what the knots see."""
    own = scaler.records[np.uint64(entry)]
    if not own.stride:  # Earlier events lacked it, so what counts is that it is there.
        return math.copysign(1.0, value) if value and scaler.events[0] else 0.0, 0.0
    value = logarithm(value, own.log_factor) if own.log_factor else value
    if not own.floor < value < own.ceiling:
        return 0.0, RESULT_DEVIATIONS if value >= own.ceiling else -RESULT_DEVIATIONS
    linear = deviations(value, own.origin, own.origin_factor, own.limit)
    if own.fingerprint and own.fingerprint == fingerprint(value):
        return 0.0 if own.origin == own.centre else linear, 0.0
    return linear, knot_spread(own.origin, own.centre, own.count) * deviations(
        value, own.centre, own.factor, own.limit
    )


@inline
def is_ordinary(own: Any) -> bool:
    """Whether `scaled` gives the `deviations` of every value's `logarithm`, twice."""
    is_centred = own.origin == own.centre and own.origin_factor == own.factor
    has_no_sentinel = own.floor == -NOWHERE and own.ceiling == NOWHERE
    return own.stride > 0 and is_centred and has_no_sentinel and not own.fingerprint
