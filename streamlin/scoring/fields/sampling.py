"""Reads one of every few events into the records of its fields.

Which one depends only on the count of events, and varies so that it cannot keep step with a
pattern in the stream.
"""

from typing import NamedTuple

import numpy as np

from streamlin.features.fields import FOLDED
from streamlin.features.tokenise import Tokenised
from streamlin.features.tokens import HOUR, KIND_BITS, KIND_MASK, NUMBER
from streamlin.native.compile import as_int, inline, kernel, routine
from streamlin.native.text import mix
from streamlin.scoring.fields.judging import end_round
from streamlin.scoring.fields.records import (
    CHANGES,
    EVENTS,
    EVENTS_PER_SAMPLE,
    FIELD,
    FIELDS,
    LABELS,
    MARKS,
    MOST_FIELDS,
    NAME_BYTES,
    ROUND_EVENTS,
    ROUND_TIME,
    SAMPLES,
    WAITING,
)

PROBES = 8
A_TIME = 1
"""The category of every date and time, whose values are always new."""


class Samples(NamedTuple):
    places: np.ndarray
    """Open addressing: 1 + the index of a field. A field lies within PROBES of its key's place."""
    fields: np.ndarray
    """The last one stays blank."""
    marks: np.ndarray
    rows: np.ndarray
    column: np.ndarray
    """Working memory: a round's sampled rows, and their numbers in one column."""

    @classmethod
    def empty(cls) -> "Samples":
        places, fields = np.zeros(MOST_FIELDS, np.int16), np.zeros(MOST_FIELDS + 1, FIELD)
        marks, rows = np.zeros(MARKS, np.int64), np.empty(SAMPLES, np.int64)
        return cls(places, fields, marks, rows, np.empty(SAMPLES))


class Features(NamedTuple):
    """What the watch needs of a batch's tokens."""

    starts: np.ndarray
    items: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    origins: np.ndarray
    facts: np.ndarray
    name_offsets: np.ndarray
    name_text: np.ndarray

    @classmethod
    def of(cls, source: Tokenised) -> "Features":
        tokens, cells = source.tokens, source.cells
        names = source.fields.facts, cells.name_offsets, cells.name_text
        return cls(tokens.starts, tokens.items, tokens.keys, tokens.values, tokens.origins, *names)


@routine
def _search(table: Samples, features: Features, name: int) -> int:
    """A field's index, or -1. A new one takes a free place or that of a rare one, if it can."""
    places, fields, marks = table[:3]
    key, now, chosen = features.facts[name, FOLDED], marks[EVENTS] // ROUND_EVENTS, -1
    for probe in range(PROBES):
        place = (key + probe) & (MOST_FIELDS - 1)
        if not places[place]:
            marks[FIELDS] += 1
            places[place], chosen = marks[FIELDS], place
            break
        other = fields[places[place] - 1]
        if other.key == key:
            return places[place] - 1
        seen = other.total + other.episode_total + other.present
        if 2 * seen < now - other.born and not other.presence.reason:
            chosen = place
    if chosen < 0:
        return -1
    index = as_int(places[chosen] - 1)
    fields[index] = fields[MOST_FIELDS]
    field, start = fields[index], features.name_offsets[name]
    field.key, field.born, field.rounds = key, now, now
    for at in range(min(features.name_offsets[name + 1] - start, NAME_BYTES)):
        field.name[at] = features.name_text[start + at]
    return index


@inline
def _index(table: Samples, features: Features, token: int) -> int:
    """Of a token's field, or -1."""
    name = as_int(features.origins[np.uint32(token)] >> KIND_BITS)
    key = features.facts[np.uint64(name), FOLDED]
    index = as_int(table.places[np.uint64(key & (MOST_FIELDS - 1))]) - 1
    if index >= 0 and table.fields[np.uint64(index)].key == key:
        return index
    return _search(table, features, name)


@inline
def _read_tokens(table: Samples, source: Features, row: int, event: int) -> None:
    """Gather the first token of each field of one event."""
    for token in source.items[source.starts[row] : source.starts[row + 1]]:
        index, kind = _index(table, source, token), source.origins[token] & KIND_MASK
        if index < 0 or table.fields[index].last_sample == event:
            continue
        field = table.fields[index]
        field.last_sample, field.present = event, field.present + 1
        if kind == NUMBER:
            field.numbers[field.number_count] = source.values[token]
            field.number_count += 1
        else:
            category = A_TIME if kind == HOUR else as_int(mix(source.keys[token]))
            field.categories[field.category_count] = category
            field.category_count += 1


@inline
def _read_block(table: Samples, header: Features, block: np.ndarray, rows: np.ndarray) -> None:
    """Gather some rows, a column at a time so that each field is looked up once."""
    for column in range(np.uint64(block.shape[1])):
        count = 0
        for row in rows:
            table.column[count] = number = block[np.uint64(row), column]
            count += number == number
        index = _index(table, header, header.items[column]) if count else -1
        if index >= 0:
            field = table.fields[index]
            numbers = field.numbers[field.number_count :]
            for at in range(count):
                numbers[at] = table.column[at]
            field.present, field.number_count = field.present + count, field.number_count + count


@inline
def _sampled(group: int) -> int:
    """The number, from 1, of the event that is read in this group of events."""
    return (
        group * EVENTS_PER_SAMPLE + 1 + as_int(mix(np.uint64(group)) % np.uint64(EVENTS_PER_SAMPLE))
    )


@kernel
def sample(
    table: Samples,
    source: Features,
    header: Features,
    block: np.ndarray,
    steps: tuple[np.ndarray, ...],
    step: int,
) -> int:
    """Go on from `step` until an alarm is raised or ends, and return the next step.

    `header` names the columns of `block`. `steps` are the rows, the labels, whether each
    arrives, the times, and the numbers of the events that wait.
    """
    (rows, labels, arrives, times, waiting), marks = steps, table.marks
    events, learned, changes = marks[EVENTS], marks[LABELS], marks[CHANGES]
    newest, due = marks[WAITING], _sampled(events // EVENTS_PER_SAMPLE)
    due = due if due > events else _sampled(events // EVENTS_PER_SAMPLE + 1)
    while step < len(rows) and marks[CHANGES] == changes:
        count, last = 0, (events // ROUND_EVENTS + 1) * ROUND_EVENTS
        while step < len(rows) and events < last:
            at, step = np.uint64(step), step + 1
            events, learned = events + arrives[at], learned + (labels[at] >= 0)
            newest = max(newest, waiting[at] if arrives[at] else 0)
            if events == due:
                if last - events >= ROUND_EVENTS - EVENTS_PER_SAMPLE:
                    marks[ROUND_TIME] = times[at]
                table.rows[count], count = rows[at], count + 1
                _read_tokens(table, source, rows[at], events)
                due = _sampled((events - 1) // EVENTS_PER_SAMPLE + 1)
        _read_block(table, header, block, table.rows[:count])
        marks[EVENTS], marks[LABELS], marks[WAITING] = events, learned, newest
        if events == last:
            end_round(table.fields[: marks[FIELDS]], marks)
    return step
