"""A running mean and deviation for each number, which outliers and sentinels cannot spoil.

Each number keeps a random sample of its values. The distinct ones among them set a fence, and
what lies outside it can move the mean and the deviation only a little. A sentinel such as -9999
is one distinct value however common it is, so it cannot move the fence.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamlin.native.compile import as_int, clip, inline, routine
from streamlin.native.memory import aligned_zeros
from streamlin.native.text import mix

SAMPLE = 64
RECORD = np.dtype(
    [
        (name, "<f8")
        for name in (
            *("centre", "factor"),  # A value is (value - centre) * factor deviations off,
            "limit",  # but no further than this.
            *("origin", "origin_factor"),  # The same for the linear term.
            *("floor", "ceiling"),  # Values from these outwards are sentinels.
            "stride",  # One value in so many is observed. 0 before the first.
            *("low", "high", "reach"),  # The fence lies `reach` beyond the bulk of the sample.
            *("count", "mean", "variance"),
            *("sum", "squares", "gathered", "room"),  # Distances that wait to be merged.
            *("seen", "changes"),  # The sample's source, and its news since the fence was set.
            *("below", "above"),  # The last far value on each side,
            *("repeats_below", "repeats_above"),  # and how many in a row were like it.
            "far_run",  # Far values since the last that was not.
            *("gap", "merged_at"),  # Events for each value, and the event of the last merge.
        )
    ]
)
RESULT_DEVIATIONS, INPUT_DEVIATIONS = 6.0, 16.0
MEMORY = 30_000.0
"""Values older than about this many fade, so that the scale follows a drifting number."""
LONGEST_STRIDE, LONGEST_BLOCK, VALUES_PER_STRIDE = 32.0, 16.0, 256.0
REACH, FULL_BULK = 4.0, 16.0
"""The fence's reach, in widths of the bulk. A smaller bulk tells less, and reaches further."""
FENCE_CHANGES = 16
"""The fence is set anew after so many changes to the sample, or after two that may move it."""
SENTINEL_REPEATS, MOVE_RUN = 3, 4
"""So many alike far values make a sentinel. After so many in a row, the number may have moved."""
SLACK, SLACK_FROM = 0.2, 1000.0
"""Once a number has this many values, its scale stays put while it is right within this share.
Each move of the scale shifts the knots under what they have learned."""
LARGEST_WORD_WEIGHT, SPREAD_FROM = 10.0, 200.0
NOWHERE = 1e300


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
            "records": self.records[:numbers]
            .view(np.float64)
            .reshape(-1, RECORD.itemsize // 8)
            .copy(),
            "samples": self.samples[:numbers].copy(),
            "events": int(self.events[0]),
        }

    def restore(self, state: dict[str, Any]) -> None:
        numbers = len(state["records"])
        self.records[:numbers] = state["records"].view(RECORD)[:, 0]
        self.samples[:numbers], self.events[0] = state["samples"], state["events"]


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
    if not own.stride:  # Earlier events lacked it, so its presence is the news.
        return math.copysign(1.0, value) if value and scaler.events[0] else 0.0, 0.0
    if not own.floor < value < own.ceiling:
        return 0.0, RESULT_DEVIATIONS if value >= own.ceiling else -RESULT_DEVIATIONS
    linear = deviations(value, own.origin, own.origin_factor, own.limit)
    return linear, knot_spread(own.origin, own.centre, own.count) * deviations(
        value, own.centre, own.factor, own.limit
    )


@inline
def is_ordinary(own: Any) -> bool:
    """Whether `scaled` gives every value's `deviations` from the centre, twice."""
    is_centred = own.origin == own.centre and own.origin_factor == own.factor
    return own.stride > 0 and is_centred and own.floor == -NOWHERE and own.ceiling == NOWHERE


@inline
def longest_stride_due(scaler: Scaler) -> float:
    """Numbers with a stride up to this observe the event in hand. Steps of the golden ratio
    choose events evenly, and keep clear of any cycle in the stream."""
    return 2.0**53 / (
        1 + as_int(np.uint64(scaler.events[0]) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(11))
    )


@routine
def observe(scaler: Scaler, entry: int, value: float) -> None:
    own = scaler.records[entry]
    if not own.stride:
        own.floor, own.ceiling, own.reach = -NOWHERE, NOWHERE, NOWHERE
        own.stride, own.room, own.mean = 1, 1, value
        own.merged_at = scaler.events[0] - 1 - min(scaler.events[0], 8)
    is_far = _is_far(own, value)
    own.far_run = own.far_run + 1 if is_far else 0
    has_new_sentinel = is_far and own.floor < value < own.ceiling and _note_far(own, value)
    # A long tail may widen the scale, so that the knots cover more of it, but not without bound.
    is_tail = own.variance > 0 and not _is_swollen(own) and own.floor < value < own.ceiling
    if is_tail or not is_far:
        distance = value - own.mean
        if own.variance > 0:
            distance = clip(distance, INPUT_DEVIATIONS / own.factor)
        own.sum, own.squares = own.sum + distance, own.squares + distance * distance
        own.gathered += 1
    place, own.seen = own.seen, own.seen + 1
    if place >= SAMPLE:
        has_moved = own.far_run >= MOVE_RUN and not _holds(scaler.samples[entry], value)
        chance = SAMPLE if has_moved else min(own.seen, MEMORY / LONGEST_STRIDE)
        place = as_int(mix(np.uint64(own.seen)) >> np.uint64(11)) / 2.0**53 * chance
    if place < SAMPLE:
        is_telling = is_far or (own.reach == NOWHERE and not _holds(scaler.samples[entry], value))
        scaler.samples[entry, as_int(place)] = value
        own.changes += FENCE_CHANGES / 2 if is_telling else 1
    own.room -= 1
    if own.room <= 0 or has_new_sentinel:
        _merge(scaler, entry, has_new_sentinel)


@inline
def _is_far(own: Any, value: float) -> bool:
    is_inside = own.low - own.reach <= value <= own.high + own.reach
    return not (is_inside and own.floor < value < own.ceiling)


@inline
def _holds(sample: np.ndarray, value: float) -> bool:
    found = False
    for index in range(SAMPLE):
        found |= sample[index] == value
    return found


@inline
def _note_far(own: Any, value: float) -> bool:
    """Return whether the value is now a sentinel. Codes such as -9998 and -9999 count as alike."""
    margin = abs(value - own.low) / 50
    if value < own.low:
        own.repeats_below = 1 + own.repeats_below * (abs(value - own.below) <= margin)
        own.below = value
        own.floor = value + margin if own.repeats_below >= SENTINEL_REPEATS else own.floor
    else:
        own.repeats_above = 1 + own.repeats_above * (abs(value - own.above) <= margin)
        own.above = value
        own.ceiling = value - margin if own.repeats_above >= SENTINEL_REPEATS else own.ceiling
    return not own.floor < value < own.ceiling


@routine
def _set_fence(own: Any, sample: np.ndarray, ordered: np.ndarray) -> None:
    """The bulk is the narrowest range that holds three quarters of the distinct values."""
    ordered[:] = math.nan
    for value in sample:
        rank = 0
        for index in range(np.uint64(len(sample))):
            rank += sample[index] < value
        ordered[rank] = value
    distinct = 0
    for value in ordered:
        if value == value:
            ordered[distinct], distinct = value, distinct + 1
    own.changes, own.reach = 0, NOWHERE
    if distinct < 3:
        return
    held = max(distinct - max(distinct // 4, 2), 2)
    own.low, own.high = ordered[0], ordered[held - 1]
    for first in range(1, distinct - held + 1):
        if ordered[first + held - 1] - ordered[first] < own.high - own.low:
            own.low, own.high = ordered[first], ordered[first + held - 1]
    doubt = max(FULL_BULK / held, 1.0) ** 1.25
    own.reach = (own.high - own.low) * REACH * doubt
    if own.floor >= own.low - own.reach / 2:
        own.floor = -NOWHERE
    if own.ceiling <= own.high + own.reach / 2:
        own.ceiling = NOWHERE


@inline
def _start_afresh(own: Any, sample: np.ndarray) -> None:
    """Take the mean and the variance from the sample's values inside the fence."""
    own.sum = own.squares = own.gathered = own.count = own.variance = 0
    for value in sample:
        if not _is_far(own, value):
            own.mean = own.mean if own.gathered else value
            distance, own.gathered = value - own.mean, own.gathered + 1
            own.sum, own.squares = own.sum + distance, own.squares + distance * distance


@routine
def _merge(scaler: Scaler, entry: int, has_new_sentinel: bool) -> None:
    """Square roots and divisions are slow, so settled statistics are brought up to date rarely."""
    own, now = scaler.records[entry], scaler.events[0]
    sample = scaler.samples[entry, : min(as_int(own.seen), SAMPLE)]
    values, weight = (_block_size(own) - own.room) * own.stride, own.stride
    own.gap += ((now - own.merged_at) - own.gap * values) / min(own.seen * own.stride, MEMORY)
    is_whole = own.count <= own.seen <= SAMPLE  # The sample holds every value so far.
    has_new_fence = own.changes >= (len(sample) / 4 if is_whole else FENCE_CHANGES)
    has_new_fence &= is_whole or len(sample) >= SAMPLE // 2
    if has_new_fence:
        _set_fence(own, sample, scaler.ordered)
    is_outside = not own.low - own.reach <= own.mean <= own.high + own.reach
    is_spoiled = is_outside or math.sqrt(own.variance) > own.reach
    # A sentinel may have got in before the fence knew it.
    is_spoiled |= has_new_sentinel and _is_swollen(own)
    if is_spoiled or (has_new_fence and is_whole):
        _start_afresh(own, sample)
        weight = 1.0
    total = own.count + own.gathered * weight
    if total:
        shift = own.sum * weight / total
        variance = (own.variance * own.count + own.squares * weight) / total - shift * shift
        own.mean, own.variance, own.count = own.mean + shift, max(variance, 0), min(total, MEMORY)
    own.sum = own.squares = own.gathered = 0
    own.stride = min(max(own.count / VALUES_PER_STRIDE, 1), LONGEST_STRIDE)
    own.merged_at, own.room = now, _block_size(own)
    _publish(own)


@inline
def _is_swollen(own: Any) -> bool:
    return own.variance > (own.high - own.low) ** 2


@inline
def _block_size(own: Any) -> float:
    return min(1 + own.count // 16, LONGEST_BLOCK)


@inline
def _publish(own: Any) -> None:
    """A small number that most events lack is like a word's weight in a text: its absence is a
    zero, and centring it would throw its presence away. So is one that never varies."""
    deviation = math.sqrt(max(own.variance, 1e-200))
    slack = SLACK * min(own.count / SLACK_FROM, 1) ** 2
    own.centre = own.mean + clip(own.centre - own.mean, slack * deviation * (own.variance > 0))
    own.factor = min(max(own.factor, 1 / deviation / (1 + slack)), (1 + slack) / deviation)
    # No value of a sample lies further from its mean than the root of its size.
    own.limit = min(math.sqrt(own.count), RESULT_DEVIATIONS)
    centring = min(max(2 - own.gap / 2, 0), 1) if abs(own.mean) <= LARGEST_WORD_WEIGHT else 1.0
    own.origin = own.centre * (centring if own.variance or own.gap < 1.1 else 0.0)
    own.origin_factor = own.factor
    if own.origin != own.centre:
        own.origin_factor = 1 / math.sqrt(own.factor**-2 + (own.centre - own.origin) ** 2)
