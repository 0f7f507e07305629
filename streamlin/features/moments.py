"""A running mean and deviation for each number, which outliers and sentinels cannot spoil.

Each number keeps a random sample of its values. The distinct ones among them set a fence, and
what lies outside it can move the mean and the deviation only a little. A sentinel such as -9999
is one distinct value however common it is, so it cannot move the fence.
"""

import math
from typing import Any

import numpy as np

from streamlin.features.scaler import (
    CONSTANT_FACTOR,
    LARGEST_WORD_WEIGHT,
    NOWHERE,
    RESULT_DEVIATIONS,
    SAMPLE,
    Scaler,
    logarithm,
    rough,
)
from streamlin.native.compile import as_int, clip, inline, routine
from streamlin.native.text import mix

INPUT_DEVIATIONS = 16.0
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
TAIL_RATIO, FEWEST_FOR_TAIL, TAIL_UNTIL = 5.0, 16, 256
"""A long tail is judged from so many distinct sizes, and only while the number has so few values:
taking the logarithm moves every knot."""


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
    value = logarithm(value, own.log_factor)
    if not own.stride:
        own.lowest = own.highest = value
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
    index, own.seen = own.seen, own.seen + 1
    if index >= SAMPLE:
        has_moved = own.far_run >= MOVE_RUN and not _holds(scaler.samples[entry], value)
        chance = SAMPLE if has_moved else min(own.seen, MEMORY / LONGEST_STRIDE)
        index = as_int(mix(np.uint64(own.seen)) >> np.uint64(11)) / 2.0**53 * chance
    if index < SAMPLE:
        may_move_fence = is_far or (
            own.reach == NOWHERE and not _holds(scaler.samples[entry], value)
        )
        scaler.samples[entry, as_int(index)] = value
        own.changes += FENCE_CHANGES / 2 if may_move_fence else 1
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
def _sort_distinct(values: np.ndarray, of_sizes: bool, ordered: np.ndarray) -> int:
    """Write the distinct values, or sizes other than 0, in rising order. Return how many."""
    ordered[:] = math.nan
    for value in values:
        rank, key = 0, abs(value) if of_sizes else value
        for index in range(np.uint64(len(values))):
            rank += (abs(values[index]) if of_sizes else values[index]) < key
        ordered[rank] = key
    distinct = 0
    for value in ordered:
        if value == value and (value or not of_sizes):
            ordered[distinct], distinct = value, distinct + 1
    return distinct


@routine
def _take_logarithm(own: Any, sample: np.ndarray, sizes: np.ndarray) -> bool:
    """Do so if the sizes spread over orders of magnitude, from their middle to their very end.
    Outliers and bounded shares do not, and a smaller sample must spread further."""
    count = _sort_distinct(sample, True, sizes)
    if count < FEWEST_FOR_TAIL:
        return False
    top = sizes[7 * count // 8] / sizes[count // 2]
    middle = sizes[3 * count // 4] / sizes[count // 4]
    end = sizes[count - 1] / sizes[7 * count // 8]
    if min(top, middle, end**2) < TAIL_RATIO ** ((SAMPLE / count) ** 0.25):
        return False
    own.log_factor = 2.0 ** -math.floor(math.log2(max(sizes[count // 16], 1e-200)))
    own.floor, own.ceiling = -NOWHERE, NOWHERE
    for index in range(len(sample)):
        sample[index] = logarithm(sample[index], own.log_factor)
    return True


@routine
def _set_fence(own: Any, sample: np.ndarray, ordered: np.ndarray) -> None:
    """The bulk is the narrowest range that holds three quarters of the distinct values."""
    distinct = _sort_distinct(sample, False, ordered)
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
    is_young = max(own.seen, own.count) <= TAIL_UNTIL and not own.log_factor
    has_new_logarithm = has_new_fence and is_young and _take_logarithm(own, sample, scaler.ordered)
    if has_new_fence:
        _set_fence(own, sample, scaler.ordered)
    is_outside = not own.low - own.reach <= own.mean <= own.high + own.reach
    is_spoiled = is_outside or math.sqrt(own.variance) > own.reach
    # A sentinel may have got in before the fence knew it.
    is_spoiled |= has_new_sentinel and _is_swollen(own)
    if is_spoiled or has_new_logarithm or (has_new_fence and is_whole):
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
    _set_scale(own)


@inline
def _is_swollen(own: Any) -> bool:
    return own.variance > (own.high - own.low) ** 2


@inline
def _block_size(own: Any) -> float:
    return min(1 + own.count // 16, LONGEST_BLOCK)


@inline
def _set_scale(own: Any) -> None:
    """A small number that most events lack is like a word's weight in a text: its absence is a
    zero, and centring it would throw its presence away. So is one that never varies."""
    deviation = math.sqrt(max(own.variance, 1e-200))
    # The centre of a constant is an event's value, which must not stay once it varies.
    has_varied = own.variance > 1e-200 and own.factor < CONSTANT_FACTOR
    slack = SLACK * min(own.count / SLACK_FROM, 1) ** 2 * has_varied
    own.centre = own.mean + clip(own.centre - own.mean, slack * deviation)
    own.factor = min(max(own.factor, 1 / deviation / (1 + slack)), (1 + slack) / deviation)
    own.factor = own.factor if own.variance else CONSTANT_FACTOR
    # No value of a sample lies further from its mean than the root of its size.
    own.limit = min(math.sqrt(own.count), RESULT_DEVIATIONS)
    centring = min(max(2 - own.gap / 2, 0), 1) if abs(own.mean) <= LARGEST_WORD_WEIGHT else 1.0
    own.origin = own.centre * (centring if own.variance or own.gap < 1.1 else 0.0)
    own.origin_factor = own.factor
    if own.origin != own.centre:
        factor = 1 / math.sqrt(own.factor**-2 + (own.centre - own.origin) ** 2)
        own.origin_factor = factor if own.variance else rough(factor)
