"""The kernels that match late labels with their events.

Headers and payloads are appended in order of arrival, and `compact` drops the dead ones. A payload
is the weight, the verdicts given on arrival, and the features. Each result depends only on the
live records, so it does not matter when they are compacted.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamlin.events.examples import REJECTED, UNKNOWN, Examples
from streamlin.native.arrow import text_of
from streamlin.native.compile import as_int, inline, kernel, prefetch, routine
from streamlin.native.text import FNV_OFFSET, copy, hash_bytes

WAITING, EARLY, DONE, GONE = range(4)
"""An event without its label, a label without its event, a joined id, and a dead header."""
HEADER = np.dtype(
    [
        ("key", "<u8"),
        ("time", "<f8"),
        ("start", "<u4"),
        ("size", "<u4"),
        ("label", "<i2"),
        ("width", "<i2"),
    ]
)
OUTCOMES = ("joined", "repeated_label", "repeated_event", "orphan_label", "expired", "evicted")
JOINED, REPEATED_LABEL, REPEATED_EVENT, ORPHAN_LABEL, EXPIRED, EVICTED = range(6)
HEADERS, WORDS, LIVE_WORDS = range(3)
MARK = 0x7FF8_0000_0000_0000
"""Values are finite, so a NaN with these bits can carry an entry number between them."""


class Limits(NamedTuple):
    age_seconds: float
    records: int
    words: int
    expire_negative: bool
    first_category: int
    """The entry from which features have no value."""


class Waiting(NamedTuple):
    limits: Limits
    headers: np.ndarray
    states: np.ndarray
    """For each header. Nothing else about a record changes until it is compacted."""
    payloads: np.ndarray
    places: np.ndarray
    """Open addressing: 1 + the newest header of each key."""
    sizes: np.ndarray
    """The HEADERS and payload WORDS in use, and the LIVE_WORDS."""
    live: np.ndarray
    oldest: np.ndarray
    """For each state: no header before this one has it."""
    outcomes: np.ndarray


class Arrivals(NamedTuple):
    """A batch. Rows with the label REJECTED are passed over."""

    examples: Examples
    id_offsets: np.ndarray
    id_text: np.ndarray
    stated: np.ndarray
    times: np.ndarray
    """These never fall."""
    widths: np.ndarray
    """The margins that a model gives at each row."""

    @classmethod
    def tick(cls, now: float) -> "Arrivals":
        """One row that only tells the time."""
        labels, times = np.full(1, REJECTED, np.int32), np.full(1, float(now))
        examples = Examples(np.zeros(2, np.int64), labels, times, labels, times)
        ids = text_of(pa.nulls(1, pa.string()))
        return cls(examples, *ids, np.zeros(1, bool), times, np.ones(1, np.int32))


class Steps(NamedTuple):
    """What the models do next, in order."""

    examples: Examples
    rows: np.ndarray
    """The row that each step predicts, or -1 for an event that waited."""
    times: np.ndarray
    headers: np.ndarray
    """Whose payload the step's verdicts go to or come from, or -1."""
    size: np.ndarray

    def part(self, start: int, end: int) -> "Steps":
        arrays = (array[start:end] for array in (self.rows, self.times, self.headers))
        return Steps(self.examples.part(start, end), *arrays, self.size)  # type: ignore[call-arg]


@inline
def _place(store: Waiting, key: np.uint64) -> Any:
    mask = len(store.places) - 1
    place = np.int64(key) & mask
    while store.places[place] and store.headers[store.places[place] - 1].key != key:
        place = (place + 1) & mask
    return place


@inline
def _append(store: Waiting, place: int, key: np.uint64, time: float, state: int) -> int:
    number = store.sizes[HEADERS]
    header = store.headers[number]
    header.key, header.time, store.states[number] = key, time, state
    header.start, header.size, header.label, header.width = store.sizes[WORDS], 0, 0, 0
    store.sizes[HEADERS] = store.places[place] = number + 1
    store.live[state] += 1
    return number


@inline
def _drop(store: Waiting, number: int) -> None:
    store.live[store.states[number]] -= 1
    store.sizes[LIVE_WORDS] -= store.headers[number].size
    store.states[number] = GONE


@inline
def _keep(store: Waiting, number: int, examples: Examples, row: int, verdict_words: int) -> None:
    """Write a payload. A number that follows the entry before it needs no mark."""
    header, bits = store.headers[number], store.payloads.view(np.int64)
    store.payloads[header.start] = examples.weights[row]
    at, expected = header.start + 1 + verdict_words, 0
    for item in range(examples.starts[row], examples.starts[row + 1]):
        entry = examples.entries[item]
        is_number = entry < store.limits.first_category
        if entry != UNKNOWN and (entry != expected or not is_number):
            bits[at], at = MARK | entry, at + 1
        if entry != UNKNOWN and is_number:
            store.payloads[at], at, expected = examples.values[item], at + 1, entry + 1
    header.size = at - header.start
    store.sizes[WORDS] = at
    store.sizes[LIVE_WORDS] += header.size


@inline
def _weight(of_event: float, of_label: float) -> float:
    return of_event if of_label == 1 else of_label


@inline
def _close_step(steps: Steps, end: int, label: int, weight: float, source: tuple) -> None:
    step, out = steps.size[0], steps.examples
    out.starts[step + 1], out.labels[step], out.weights[step] = end, label, weight
    steps.rows[step], steps.times[step], steps.headers[step] = source
    steps.size[0] = step + 1


@inline
def _fresh_step(
    steps: Steps, arrivals: Arrivals, row: int, taught: tuple[int, float], number: int
) -> None:
    examples, out = arrivals.examples, steps.examples
    start, end, at = examples.starts[row], examples.starts[row + 1], out.starts[steps.size[0]]
    copy(examples.entries, start, end, out.entries, at)
    end = copy(examples.values, start, end, out.values, at)
    weight = _weight(examples.weights[row], taught[1])
    _close_step(steps, end, taught[0], weight, (row, arrivals.times[row], number))


@routine
def _recalled_step(
    store: Waiting, number: int, steps: Steps, taught: tuple[int, float, float], models: int
) -> None:
    header, bits, out = store.headers[number], store.payloads.view(np.int64), steps.examples
    at, entry = out.starts[steps.size[0]], 0
    for word in range(header.start + 1 + models * header.width, header.start + header.size):
        if not math.isnan(store.payloads[word]):
            out.entries[at], out.values[at] = entry, store.payloads[word]
            at, entry = at + 1, entry + 1
        elif bits[word] ^ MARK < store.limits.first_category:
            entry = bits[word] ^ MARK
        else:
            out.entries[at], out.values[at], at = bits[word] ^ MARK, 1.0, at + 1
    label, weight, time = taught
    _close_step(steps, at, label, _weight(store.payloads[header.start], weight), (-1, time, number))


@inline
def _has_room(store: Waiting, steps: Steps, items: int) -> bool:
    step = steps.size[0]
    fits = steps.examples.starts[step] + items <= len(steps.examples.entries)
    return fits and step < len(steps.rows) and 2 * store.sizes[HEADERS] < len(store.places)


@routine
def _expire(store: Waiting, now: float, steps: Steps, models: int) -> bool:
    """Drop what is too old or too much, oldest first. Return False if room ran out."""
    limits = store.limits
    for state in range(GONE):
        while store.live[state]:
            while store.states[store.oldest[state]] != state:
                store.oldest[state] += 1
            number = store.oldest[state]
            header = store.headers[number]
            is_old = now - header.time > limits.age_seconds
            is_large = state == WAITING and store.sizes[LIVE_WORDS] > limits.words
            if not (is_old or is_large or store.live[state] > limits.records):
                break
            if state == WAITING and is_old and limits.expire_negative:
                if not _has_room(store, steps, header.size):
                    return False
                _recalled_step(store, number, steps, (0, 1.0, now), models)
                _append(store, _place(store, header.key), header.key, now, DONE)
            if state != DONE:
                store.outcomes[
                    ORPHAN_LABEL if state == EARLY else EXPIRED if is_old else EVICTED
                ] += 1
            _drop(store, number)
    return True


@inline
def _arrive(store: Waiting, arrivals: Arrivals, row: int, steps: Steps, models: int) -> bool:
    """Take one row, and return False if there is no room for it."""
    examples, now = arrivals.examples, arrivals.times[row]
    label, size = as_int(examples.labels[row]), examples.starts[row + 1] - examples.starts[row]
    id_start, id_end = arrivals.id_offsets[row], arrivals.id_offsets[row + 1]
    verdict_words = models * arrivals.widths[row]
    words = store.sizes[WORDS] + 1 + verdict_words + 2 * size
    if not _has_room(store, steps, size) or words > len(store.payloads):
        return False
    if id_start == id_end or (label >= 0 and size):
        _fresh_step(steps, arrivals, row, (label, 1.0), -1)
        return True
    key = hash_bytes(FNV_OFFSET, arrivals.id_text, id_start, id_end)
    place = _place(store, key)
    number = store.places[place] - 1
    state = GONE if number < 0 else as_int(store.states[number])
    if label < 0 and state == GONE:
        number = _append(store, place, key, now, WAITING)
        store.headers[number].width = arrivals.widths[row]
        _keep(store, number, examples, row, verdict_words)
        _fresh_step(steps, arrivals, row, (label, 1.0), number)
    elif label < 0 and state != EARLY:
        store.outcomes[REPEATED_EVENT] += 1
        _fresh_step(steps, arrivals, row, (label, 1.0), -1)
    elif label < 0 or state == WAITING:
        header = store.headers[number]
        if label < 0:
            _fresh_step(
                steps, arrivals, row, (as_int(header.label), store.payloads[header.start]), -1
            )
        elif _has_room(store, steps, header.size):
            _recalled_step(store, number, steps, (label, examples.weights[row], now), models)
        else:
            return False
        _drop(store, number)
        _append(store, place, key, now, DONE)
        store.outcomes[JOINED] += 1
    elif state != GONE:
        store.outcomes[REPEATED_LABEL] += 1
    elif arrivals.stated[row]:  # An event whose every value is missing.
        _fresh_step(steps, arrivals, row, (label, 1.0), -1)
    else:
        number = _append(store, place, key, now, EARLY)
        store.headers[number].label = label
        _keep(store, number, examples, row, 0)
    return True


@kernel
def join(store: Waiting, arrivals: Arrivals, row: int, steps: Steps, models: int) -> int:
    """Turn rows into steps from `row` on. Return the row at which room ran out, or the end."""
    steps.size[0] = 0
    while row < len(arrivals.times):
        if not _expire(store, arrivals.times[row], steps, models):
            break
        if arrivals.examples.labels[row] != REJECTED:
            if not _arrive(store, arrivals, row, steps, models):
                break
            _expire(store, arrivals.times[row], steps, models)
        row += 1
    return row


@kernel
def settle(store: Waiting, headers: np.ndarray, rows: np.ndarray, verdicts: np.ndarray) -> None:
    """Store the verdicts of events that now wait, and bring back those of events that waited."""
    for step in range(len(rows)):
        for model in range(len(verdicts) if headers[step] >= 0 else 0):
            header, margins = store.headers[headers[step]], verdicts[model, step]
            start = header.start + 1 + model * header.width
            if rows[step] >= 0:
                copy(margins, 0, header.width, store.payloads, start)
            else:
                copy(store.payloads, start, start + header.width, margins, 0)
                margins[header.width :] = -math.inf


@kernel
def compact(source: Waiting, target: Waiting) -> None:
    """Move live records to the front of `target`, which may share the source's arrays."""
    count = end = 0
    for number in range(source.sizes[HEADERS]):
        if source.states[number] != GONE:
            target.headers[count], target.states[count] = (
                source.headers[number],
                source.states[number],
            )
            header = target.headers[count]
            start, header.start = as_int(header.start), end
            end = copy(source.payloads, start, start + header.size, target.payloads, end)
            count += 1
    target.sizes[HEADERS], target.sizes[WORDS] = count, end
    target.oldest[:] = 0
    target.places[:] = 0
    mask = np.uint64(len(target.places) - 1)
    for number in range(count):
        prefetch(target.places, target.headers[min(number + 16, count - 1)].key & mask)
        target.places[_place(target, target.headers[number].key)] = number + 1
