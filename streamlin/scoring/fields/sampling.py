"""Samples one event in every EVENTS_PER_SAMPLE, and adds its values to the records of its fields.

Which one depends only on the count of events, and varies so that it cannot keep step with a
pattern in the stream.
"""

import math
from typing import NamedTuple

import numpy as np

from streamlin.events.examples import REJECTED
from streamlin.events.values import is_missing
from streamlin.features.fields import ENTITY, FLAGS, FOLDED
from streamlin.features.tokenise import Tokenised
from streamlin.features.tokens import HOUR, KIND_BITS, KIND_MASK, NUMBER
from streamlin.native.compile import as_int, inline, kernel, routine
from streamlin.native.text import mix, trim
from streamlin.scoring.fields.judging import end_round
from streamlin.scoring.fields.records import (
    EVENTS_PER_SAMPLE,
    MOST_FIELDS,
    NAME_BYTES,
    ROUND_EVENTS,
)

PROBES = 8
A_TIME = 1
"""The category of every date and time, whose values are always new."""


class Table(NamedTuple):
    slots: np.ndarray
    """Open addressing: 1 + the index of a field. A field lies within PROBES of its key's slot."""
    fields: np.ndarray
    """The last one stays blank."""
    progress: np.ndarray
    rows: np.ndarray
    column: np.ndarray
    """Working memory: a round's sampled rows, and their numbers in one column."""


@routine
def _search(table: Table, key: int, name: np.ndarray) -> int:
    """A field's index. A new field takes a free slot or evicts a rare field, or else gets -1."""
    slots, fields, progress = table.slots, table.fields, table.progress[0]
    now, chosen = progress.events // ROUND_EVENTS, -1
    for probe in range(PROBES):
        slot = (key + probe) & (MOST_FIELDS - 1)
        if not slots[slot]:
            progress.fields += 1
            slots[slot], chosen = progress.fields, slot
            break
        other = fields[slots[slot] - 1]
        if other.key == key:
            return slots[slot] - 1
        seen = other.total + other.episode_total + other.present
        if 2 * seen < now - other.born and not other.presence.reason:
            chosen = slot
    if chosen < 0:
        return -1
    index = as_int(slots[chosen] - 1)
    fields[index] = fields[MOST_FIELDS]
    field = fields[index]
    field.key, field.born, field.rounds = key, now, now
    for at, byte in enumerate(name[:NAME_BYTES]):
        field.name[at] = byte
    return index


@inline
def _index(table: Table, source: Tokenised, name: int) -> int:
    """Where the table keeps field number `name` of the batch, or -1."""
    key, offsets = source.fields.facts[np.uint64(name), FOLDED], source.cells.name_offsets
    index = as_int(table.slots[np.uint64(key & (MOST_FIELDS - 1))]) - 1
    if index >= 0 and table.fields[np.uint64(index)].key == key:
        return index
    return _search(table, key, source.cells.name_text[offsets[name] : offsets[name + 1]])


@inline
def _note_presence(table: Table, index: int, event: int) -> bool:
    """Return whether the field is in the table, and this is its first value in the event."""
    if index < 0 or table.fields[index].last_sample == event:
        return False
    table.fields[index].last_sample = event
    table.fields[index].present += 1
    return True


@inline
def _read_event(table: Table, source: Tokenised, row: int, event: int) -> None:
    """Gather the first token of each field. An entity's field gives none, and is only counted."""
    cells, tokens = source.cells, source.tokens
    for token in tokens.items[tokens.starts[row] : tokens.starts[row + 1]]:
        index = _index(table, source, as_int(tokens.origins[token] >> KIND_BITS))
        if _note_presence(table, index, event):
            field, kind = table.fields[index], tokens.origins[token] & KIND_MASK
            if kind == NUMBER:
                field.numbers[field.number_count] = tokens.values[token]
                field.number_count += 1
            else:
                category = A_TIME if kind == HOUR else as_int(mix(tokens.keys[token]))
                field.categories[field.category_count] = category
                field.category_count += 1
    for value in cells.items[cells.starts[row] : cells.starts[row + 1]]:
        name = as_int(cells.fields[value])
        if source.fields.facts[name, FLAGS] & ENTITY:
            start, end = trim(cells.text, cells.offsets[value], cells.offsets[value + 1])
            if not (is_missing(cells.text, start, end) and math.isnan(cells.numbers[value])):
                _note_presence(table, _index(table, source, name), event)


@inline
def _read_block(table: Table, header: Tokenised, block: np.ndarray, rows: np.ndarray) -> None:
    """Gather some rows, a column at a time so that each field is looked up once."""
    for column in range(np.uint64(block.shape[1])):
        count = 0
        for row in rows:
            table.column[count] = number = block[np.uint64(row), column]
            count += number == number
        name = header.tokens.origins[header.tokens.items[column]] >> KIND_BITS
        index = _index(table, header, as_int(name)) if count else -1
        if index >= 0:
            field = table.fields[index]
            numbers = field.numbers[field.number_count :]
            for at in range(count):
                numbers[at] = table.column[at]
            field.present, field.number_count = field.present + count, field.number_count + count


@inline
def _sampled(group: int) -> int:
    """The number, from 1, of the event that is read in this group of events."""
    offset = as_int(mix(np.uint64(group)) % np.uint64(EVENTS_PER_SAMPLE))
    return group * EVENTS_PER_SAMPLE + 1 + offset


@kernel
def sample(
    table: Table,
    source: Tokenised,
    header: Tokenised,
    block: np.ndarray,
    steps: tuple[np.ndarray, ...],
    step: int,
    has_dates: bool,
) -> int:
    """Go on from `step` until an alarm is raised or ends, and return the next step.

    `header` names the columns of `block`. `steps` are the rows, labels, times and events of
    `Steps`.
    """
    (rows, labels, times, waiting), progress = steps, table.progress[0]
    events, learned, changes = progress.events, progress.labels, progress.changes
    newest, due = progress.waiting, _sampled(events // EVENTS_PER_SAMPLE)
    due = due if due > events else _sampled(events // EVENTS_PER_SAMPLE + 1)
    while step < len(rows) and progress.changes == changes:
        count, last = 0, (events // ROUND_EVENTS + 1) * ROUND_EVENTS
        while step < len(rows) and events < last:
            at, step = np.uint64(step), step + 1
            arrives = (rows[at] >= 0) & (labels[at] != REJECTED)
            events, learned = events + arrives, learned + (labels[at] >= 0)
            newest = max(newest, waiting[at] if arrives else 0)
            if events == due:
                if last - events >= ROUND_EVENTS - EVENTS_PER_SAMPLE:
                    progress.round_time = times[at] * has_dates
                table.rows[count], count = rows[at], count + 1
                _read_event(table, source, rows[at], events)
                due = _sampled((events - 1) // EVENTS_PER_SAMPLE + 1)
        _read_block(table, header, block, table.rows[:count])
        progress.events, progress.labels, progress.waiting = events, learned, newest
        if events == last:
            end_round(table.fields[: progress.fields], progress)
    return step
