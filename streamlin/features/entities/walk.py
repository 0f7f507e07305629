"""Takes steps in order: an event reads its entities and then changes them; a label changes them."""

import math
from typing import NamedTuple

import numpy as np

from streamlin.events.examples import REJECTED, UNKNOWN, Examples
from streamlin.features.entities import summaries
from streamlin.features.entities.summaries import (
    ANSWERED,
    AWAITED,
    COUNT_HALF_LIVES,
    DAY,
    IDLE_SECONDS,
    OF_NUMBERS,
    SINCE_LABEL,
    faded,
)
from streamlin.features.entities.table import (
    COUNTS,
    FIELD,
    KEY,
    LABELS,
    LIVE,
    NEWER,
    NUMBERS,
    TIME,
    Table,
    add,
    find,
    home,
    remove,
    touch,
)
from streamlin.join.steps import REPEAT, Steps
from streamlin.native.compile import as_int, inline, kernel, prefetch, routine

MOST_NUMBERS = 16
HEAD_WORDS = 2
"""A step's verdict on an entity is its KEY, the event's TIME, and then features, four to a word."""
STREAM_LABELS = 100_000.0
STREAM = np.dtype([("now", "<f8"), ("labels", "<f8"), ("positives", "<f8")])


class Walk(NamedTuple):
    table: Table
    stream: np.ndarray
    pooled: np.ndarray
    """By field and number."""
    columns: np.ndarray
    """For each of the directory's numbers: 1 + its index among those that are followed, or 0."""
    tags: np.ndarray
    """By field: what its rows hold as their FIELD."""
    row: np.ndarray
    values: np.ndarray
    no_labels: np.ndarray
    """These three are working memory: a row of activity, an event's numbers, and an empty row."""
    is_binary: bool
    has_time: bool
    """Without it, time is counted in events."""
    advances: bool
    learns: bool
    """Whether events change the table, and whether labels do."""


@routine
def _gather_numbers(walk: Walk, examples: Examples, step: int) -> int:
    """Return the entry of a number that is yet to be followed, or UNKNOWN."""
    walk.values[:] = math.nan
    has_room = walk.advances and len(walk.values) < MOST_NUMBERS
    for item in range(examples.starts[step], examples.starts[step + 1]):
        entry = as_int(examples.entries[item])
        if UNKNOWN < entry < len(walk.columns):
            if 0 < walk.columns[entry] <= len(walk.values):
                walk.values[walk.columns[entry] - 1] = math.asinh(examples.values[item])
            elif has_room:
                return entry
    return UNKNOWN


@inline
def _time_of(walk: Walk, clock: float, stated: float) -> float:
    """An event's own time is more exact than the clock's, unless it lies far behind.

    There is no clock for an event that is only asked about.
    """
    is_credible = abs(stated) < 1e12 and (stated > clock - DAY or math.isnan(clock))
    return stated if walk.has_time and is_credible else walk.stream[0].now


@inline
def _forget_idle(table: Table, now: float) -> None:
    while True:
        oldest = as_int(table.links[LIVE, NEWER])
        if oldest == LIVE or abs(now - table.activity[oldest, TIME]) <= IDLE_SECONDS:
            return
        remove(table, oldest)
        table.totals[0].forgotten += 1


@routine
def _arrive(walk: Walk, field: int, verdicts: np.ndarray, out: np.ndarray, advances: bool) -> None:
    table, row, key, time = walk.table, walk.row, verdicts[KEY], verdicts[TIME]
    slot, idle_seconds, labels, age = find(table, key), IDLE_SECONDS, walk.no_labels, IDLE_SECONDS
    for column in range(np.uint64(FIELD), np.uint64(len(row))):
        row[column] = table.activity32[np.uint64(slot), column] if slot >= 0 else 0
    if slot >= 0:
        idle_seconds = abs(time - table.activity[slot, TIME])
        if table.labels[slot, KEY] == key:
            labels, age = table.labels32[slot], max(time - table.labels[slot, TIME], 0.0)
    summaries.read_activity(row, idle_seconds, out)
    summaries.read_labels(labels, age, row[COUNTS + AWAITED], out)
    if walk.is_binary:
        usual = (walk.stream[0].positives + 1) / (walk.stream[0].labels + 2)
        summaries.read_positives(labels, age, usual, out)
    else:
        summaries.read_classes(labels, out)
    if not walk.stream[0].labels:  # A model would learn a false scale from these constants.
        out[SINCE_LABEL:OF_NUMBERS] = 0
    for number, value in enumerate(walk.values):
        if value == value:
            own, pooled = row[NUMBERS + 4 * number :], walk.pooled[field, number]
            summaries.read_number(own, pooled, value, out[OF_NUMBERS + 4 * number :])
            if advances:
                summaries.write_number(own, pooled, value, key)
    if advances:
        slot, row[FIELD] = add(table, key) if slot < 0 else slot, walk.tags[field]
        for column in range(np.uint64(FIELD), np.uint64(len(row))):
            table.activity32[np.uint64(slot), column] = row[column] + (COUNTS <= column < NUMBERS)
        table.activity[slot, TIME] = time
        touch(table, slot, LIVE)


@routine
def _write_label(walk: Walk, verdicts: np.ndarray, label: int, time: float) -> None:
    """An entity that has gone since its event is not brought back."""
    table = walk.table
    slot = find(table, verdicts[KEY])
    if slot < 0:
        return
    head, row = table.labels[slot], table.labels32[slot]
    if head[KEY] != verdicts[KEY]:
        head[:] = 0
        head[KEY], head[TIME] = verdicts[KEY], time - IDLE_SECONDS
    age, half_life = max(time - head[TIME], 0.0), COUNT_HALF_LIVES[AWAITED]
    row[ANSWERED] = row[ANSWERED] * faded(age, half_life) + faded(
        abs(time - verdicts[TIME]), half_life
    )
    if walk.is_binary:
        summaries.write_positives(row, age, label)
    else:
        summaries.write_classes(row, label)
    head[TIME] = time
    table.changed[slot] |= LABELS


@inline
def _prefetch(table: Table, key: float, is_near: bool) -> None:
    """For a key that comes soon: its bucket and, once it `is_near`, the rows that this names."""
    bucket = home(table, key) if key > 0 else 0
    prefetch(table.buckets, bucket)
    if is_near and table.buckets[bucket]:
        slot = as_int(table.buckets[bucket]) - 1
        prefetch(table.activity, slot * table.activity.shape[1])
        prefetch(table.labels, slot * table.labels.shape[1])
        prefetch(table.labels, slot * table.labels.shape[1] + 8)
        prefetch(table.links, 2 * slot)


@kernel
def take_steps(
    walk: Walk,
    steps: Steps,
    examples: Examples,
    verdicts: np.ndarray,
    codes: np.ndarray,
    first: int,
) -> tuple[int, int]:
    """Fill in `verdicts`, by field and step, from step `first` on. `codes` is the same as int16.

    On entry it has the key and the stated time of each arrival, and the verdicts from storage.
    Return where it stopped and, if that is early, the entry of a new number.
    """
    stream, last = walk.stream[0], len(steps.rows) - 1
    for step in range(first, last + 1):
        arrives, known = steps.rows[step] >= 0 and steps.labels[step] != REJECTED, steps.known[step]
        entry = _gather_numbers(walk, examples, step) if arrives else UNKNOWN
        if entry != UNKNOWN:
            return step, entry
        advances = walk.advances and arrives and known != REPEAT
        if walk.advances:
            stream.now = steps.times[step] if walk.has_time else stream.now + advances
            _forget_idle(walk.table, stream.now)
        stated = verdicts[0, step, TIME] if arrives else math.nan
        time = _time_of(walk, steps.times[step], stated)
        time += not (walk.has_time or walk.advances)
        for field in range(len(verdicts)):
            _prefetch(walk.table, verdicts[field, min(step + 16, last), KEY], False)
            _prefetch(walk.table, verdicts[field, min(step + 8, last), KEY], True)
            own, earlier = verdicts[field, step], verdicts[field, step - steps.back[step]]
            for word in range(np.uint64(len(own))):
                own[word] = earlier[word] if earlier[word] == earlier[word] else 0.0
            if arrives and own[KEY]:
                own[TIME] = time
                _arrive(walk, field, own, codes[field, step, 4 * HEAD_WORDS :], advances)
        if known >= 0 and walk.learns:
            for field in range(len(verdicts)):
                if verdicts[field, step, KEY]:
                    _write_label(walk, verdicts[field, step], as_int(known), time)
            kept = 1 - 1 / STREAM_LABELS
            stream.labels = stream.labels * kept + 1
            stream.positives = stream.positives * kept + (known == 1)
    return last + 1, UNKNOWN
