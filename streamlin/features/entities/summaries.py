"""What an entity's rows hold: how an event or a label changes them, and what features they give.

Every feature is a logarithm to base 2, in whole sixteenths. So it takes two bytes while its event
waits for a label, and a count that has almost faded away is exactly that of no events.
"""

import math

import numpy as np

from streamlin.features.entities.table import COUNTS
from streamlin.native.compile import as_int, clip, inline

MINUTE, HOUR, DAY, WEEK = 60.0, 3600.0, 86400.0, 604800.0
IDLE_SECONDS = 400 * DAY
"""An entity is forgotten after this long. What never happened counts as this long ago."""
COUNT_HALF_LIVES = (MINUTE, HOUR, 6 * HOUR, WEEK, math.inf)
AWAITED = 2
"""Labels are also counted at this one's half-life. The difference is the events that await one."""
SHARE_HALF_LIVES, LABELS_KEPT = (HOUR, DAY, WEEK), (0.5 ** (1 / 8), 1.0)
"""Shares of positives fade with time, and with the entity's own labels."""
PRIOR_LABELS, MOST_LABELS = 2.0, 10_000.0
USUAL_EVENTS, LATE_EVENTS, POOLED_EVENTS = 100.0, 4.0, 4096.0
CLASSES_HELD, CLASS_KEPT, LAST_LEVEL = 6, 0.5 ** (1 / 32), 7

SINCE_EVENT, EVENTS, AWAITING, SINCE_LABEL, STREAK = 0, 1, 6, 7, 8
STREAK_AGE, SINCE_POSITIVE, SHARES = 9, 10, 11
LAST_CLASS, USUAL_CLASSES = 9, 10
OF_NUMBERS = 16
"""The features. With many classes, those from LAST_CLASS on are categories: 8 * class + level.
Each number has four, in the order of `read_number`."""
STEPS, ZERO = 16, 2048
"""A feature is stored as ZERO + its sixteenths, so that 0 can mean that it is absent."""

ANSWERED, RUN, RUN_SECONDS, POSITIVE_SECONDS, PAIRS = range(4, 9)
LAST, TOTAL = RUN_SECONDS, POSITIVE_SECONDS
"""The float32 columns of labels. Ages are as of the last label. A pair is a weight and a share of
positives or, with many classes, a weight and its class."""
SEEN, MEAN, VARIANCE, LATELY = range(4)
OWN_VARIANCE, OTHER_VARIANCE, LAST_KEY, LAST_MEAN, OTHER_MEAN, POOLED_COLUMNS = range(3, 9)
"""The columns of a number, and the further ones that are pooled over a field. They tell whether an
entity's own mean predicts its next value better than that of the OTHER entity just before it."""


@inline
def _log(value: float) -> int:
    """The exponent and the first four bits after it: exact at powers of 2, and linear between."""
    return ZERO + clip((np.float64(value).view(np.int64) >> 48) - 1023 * STEPS, ZERO - 1)


@inline
def _signed_log(value: float) -> int:
    size = _log(1 + abs(value))
    return size if value >= 0 else 2 * ZERO - size


@inline
def _log_age(seconds: float) -> int:
    return _log(1 / 16 + min(seconds, IDLE_SECONDS))


@inline
def faded(seconds: float, half_life: float) -> float:
    return math.exp(-math.log(2) * seconds / half_life) if seconds < 32 * half_life else 0.0


@inline
def read_activity(row: np.ndarray, idle_seconds: float, out: np.ndarray) -> None:
    """`row` is a copy, whose counts are brought up to date."""
    out[SINCE_EVENT] = _log_age(idle_seconds)
    for index, half_life in enumerate(COUNT_HALF_LIVES):
        row[COUNTS + index] *= faded(idle_seconds, half_life)
        out[EVENTS + index] = _log(1 + row[COUNTS + index])


@inline
def read_number(own: np.ndarray, pooled: np.ndarray, value: float, out: np.ndarray) -> None:
    """`value` is the arcsinh of a number, so that differences are ratios where it is large."""
    out[:4] = ZERO
    if own[SEEN] and pooled[OWN_VARIANCE] > 0:
        out[0] = _signed_log(4 * (own[MEAN] - pooled[MEAN]) / math.sqrt(pooled[VARIANCE]))
        # Unless entities differ in this number, the rest would only be noisy copies of it.
        if pooled[SEEN] > USUAL_EVENTS and pooled[OWN_VARIANCE] < 0.8 * pooled[OTHER_VARIANCE]:
            squares = own[VARIANCE] * (own[SEEN] - 1) + 2 * pooled[OWN_VARIANCE]
            distance, factor = value - own[MEAN], 1 / math.sqrt(squares / (own[SEEN] + 1))
            out[1] = _signed_log(2 * distance / math.sqrt(pooled[OWN_VARIANCE]))
            out[2] = _signed_log(2 * distance * factor)
            out[3] = _signed_log(4 * (_lately(own, value) - own[MEAN]) * factor)


@inline
def _lately(own: np.ndarray, value: float) -> float:
    return own[LATELY] + (value - own[LATELY]) / min(own[SEEN] + 1, LATE_EVENTS)


@inline
def write_number(own: np.ndarray, pooled: np.ndarray, value: float, key: float) -> None:
    """Each variance is the mean squared error of a mean, as a guess at the next value."""
    distance, own[LATELY] = value - own[MEAN], _lately(own, value)
    if key != pooled[LAST_KEY]:
        pooled[OTHER_MEAN] = pooled[LAST_MEAN]
    if own[SEEN]:
        pooled[MEAN] = pooled[MEAN] if pooled[SEEN] else own[MEAN]
        pooled[SEEN] = min(pooled[SEEN] + 1, POOLED_EVENTS)
        step, error = 1 / pooled[SEEN], value - pooled[MEAN]
        other_error = value - pooled[OTHER_MEAN]
        pooled[MEAN] += error * step
        errors = (VARIANCE, error), (OWN_VARIANCE, distance), (OTHER_VARIANCE, other_error)
        for column, one in errors:
            pooled[column] += (one * one - pooled[column]) * step
        own[VARIANCE] += (distance * distance - own[VARIANCE]) / own[SEEN]
    own[SEEN] = min(own[SEEN] + 1, USUAL_EVENTS)
    own[MEAN] += distance / own[SEEN]
    pooled[LAST_KEY], pooled[LAST_MEAN] = key, own[MEAN]


@inline
def read_labels(row: np.ndarray, age: float, events: float, out: np.ndarray) -> None:
    """`age` is that of the last label, and `events` the count that is AWAITED."""
    awaiting = events - row[ANSWERED] * faded(age, COUNT_HALF_LIVES[AWAITED])
    out[AWAITING], out[SINCE_LABEL] = _log(1 + max(awaiting, 0)), _log_age(age)
    out[STREAK] = _signed_log(row[RUN])


@inline
def read_positives(row: np.ndarray, age: float, usual: float, out: np.ndarray) -> None:
    """Shares are odds against those of the stream, whose share of positives is `usual`."""
    minutes = min(row[RUN_SECONDS] + age, IDLE_SECONDS) / MINUTE
    out[STREAK_AGE] = _signed_log(np.sign(row[RUN]) * minutes)
    out[SINCE_POSITIVE] = _log_age(row[POSITIVE_SECONDS] + age)
    for index in range(len(SHARE_HALF_LIVES) + len(LABELS_KEPT)):
        weight, share = np.float64(row[PAIRS + 2 * index]), row[PAIRS + 2 * index + 1]
        if index < len(SHARE_HALF_LIVES):
            weight *= faded(age, SHARE_HALF_LIVES[index])
        positives = weight * share / usual + PRIOR_LABELS
        negatives = weight * (1 - share) / (1 - usual) + PRIOR_LABELS
        # Half a step up, so that odds of about 1 do not flicker between two values.
        out[SHARES + index] = _log(positives / negatives * (1 + 1 / (2 * STEPS)))


@inline
def write_positives(row: np.ndarray, age: float, label: int) -> None:
    sign = 2 * label - 1
    goes_on = row[RUN] * sign > 0
    row[RUN_SECONDS] = row[RUN_SECONDS] + age if goes_on else 0
    row[POSITIVE_SECONDS] = 0 if label else min(row[POSITIVE_SECONDS] + age, IDLE_SECONDS)
    row[RUN] = row[RUN] * goes_on + sign
    for index in range(len(SHARE_HALF_LIVES) + len(LABELS_KEPT)):
        if index < len(SHARE_HALF_LIVES):
            kept = faded(age, SHARE_HALF_LIVES[index])
        else:
            kept = LABELS_KEPT[index - len(SHARE_HALF_LIVES)]
        at = PAIRS + 2 * index
        row[at] = min(row[at] * kept + 1, MOST_LABELS)
        row[at + 1] += (label - row[at + 1]) / row[at]


@inline
def read_classes(row: np.ndarray, out: np.ndarray) -> None:
    """A class's level grows with its share, from 0 under 2% to 6 over 73%."""
    if row[RUN]:
        out[LAST_CLASS] = ZERO + 8 * as_int(row[LAST]) + LAST_LEVEL
    for index in range(CLASSES_HELD):
        weight = row[PAIRS + 2 * index]
        if weight:
            level = as_int(LAST_LEVEL * math.sqrt(weight / (row[TOTAL] + PRIOR_LABELS)))
            out[USUAL_CLASSES + index] = ZERO + 8 * as_int(row[PAIRS + 2 * index + 1]) + level


@inline
def write_classes(row: np.ndarray, label: int) -> None:
    """A class that is not held takes the place of the rarest."""
    row[RUN], row[LAST] = 1 + row[RUN] * (row[LAST] == label), label
    row[TOTAL], own, rarest = row[TOTAL] * CLASS_KEPT + 1, -1, PAIRS
    for at in range(PAIRS, PAIRS + 2 * CLASSES_HELD, 2):
        row[at] *= CLASS_KEPT
        own = at if row[at] and row[at + 1] == label else own
        rarest = at if row[at] < row[rarest] else rarest
    if own < 0:
        own, row[rarest], row[rarest + 1] = rarest, 0, label
    row[own] += 1
