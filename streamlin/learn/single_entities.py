"""The entities' stage for `Single`: what `Entities.add_past_to_rows` does, in one call."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamlin.events.cells import Cells
from streamlin.events.clock import ClockTimes, follow_times
from streamlin.events.examples import UNKNOWN, Examples
from streamlin.events.roles import name_keys, write_strings
from streamlin.features.directory import Directory, find, look_up
from streamlin.features.entities.selection import add_chosen
from streamlin.features.entities.stage import VERDICT_WORDS, Entities, hash_into
from streamlin.features.entities.table import KEY, TIME
from streamlin.features.entities.walk import MOST_NUMBERS, Walk, take_steps
from streamlin.features.fields import FOLDED
from streamlin.features.tokenise import Tokenised
from streamlin.features.tokens import KIND_MASK, NUMBER
from streamlin.join.steps import Steps
from streamlin.names import FieldName
from streamlin.native.compile import as_int, inline


class Past(NamedTuple):
    walk: Walk
    selection: tuple[np.ndarray, np.ndarray, np.ndarray]
    clock: tuple[np.ndarray, np.ndarray]
    owners: np.ndarray
    names: np.ndarray
    """For each field that names an entity: that entity's index, and its spellings' hashes."""
    steps: Steps
    verdicts: tuple[np.ndarray, np.ndarray]
    own: Examples
    """The event without its entities' features."""
    spelling: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
    """Working memory of `write_strings`."""

    @classmethod
    def of(cls, entities: Entities, examples: Examples, text_bytes: int) -> "Past":
        walk, selection, clock = entities.arrays()
        names = entities.history.names
        fields = [(at, part) for at, name in enumerate(names) for part in name.split(":")]
        keys = [name_keys(FieldName(field).spellings)[:, 0] for _, field in fields]
        steps = Steps.of_rows(examples.labels, ClockTimes(np.empty(1), np.empty(1, bool)))
        verdicts = np.empty((len(names), 1, VERDICT_WORDS + len(walk.values)))
        own = examples._replace(starts=np.zeros(2, np.int64), entries=examples.entries.copy())
        kinds = (1, np.int64), (2, np.int32), (text_bytes, np.uint8), (1, bool)
        return cls(
            *(walk, selection, clock),
            *(np.array([at for at, _ in fields]), np.array(keys).view(np.int64), steps),
            (verdicts, verdicts.view(np.int16)),
            own._replace(values=examples.values.copy()),
            tuple(np.zeros(*kind) for kind in kinds),  # type: ignore[arg-type]
        )


@inline
def _value_of(cells: Cells, facts: np.ndarray, keys: np.ndarray) -> int:
    """The last value of the field that has one of these hashes, or -1."""
    found = -1
    for value in range(cells.starts[1]):
        is_text = cells.offsets[value] < cells.offsets[value + 1]
        name = facts[cells.fields[value], FOLDED]
        if (is_text or not math.isnan(cells.numbers[value])) and name in (keys[0], keys[1]):
            found = value
    return found


@inline
def _write_keys(past: Past, source: Tokenised) -> bool:
    """Return False if the event names no entity, or one by a fraction, which Python must spell."""
    (values, offsets, text, fractions), verdicts = past.spelling, past.verdicts[0]
    verdicts[:], fractions[0], has_key = 0, False, False
    for entity in range(len(verdicts)):
        verdicts[entity, 0, KEY] = np.float64(past.walk.tags[entity]) + 1
    for field, entity in enumerate(past.owners):
        values[0] = _value_of(source.cells, source.fields.facts, past.names[field])
        write_strings(source.cells, values, False, (offsets, text), fractions)
        hash_into(verdicts[entity, 0, KEY : KEY + 1], offsets, text)
        has_key |= offsets[1] > 0
    return has_key and not fractions[0]


@inline
def _has_new_number(walk: Walk, numbers: Directory, source: Tokenised) -> bool:
    """Following another number changes the shape of the table."""
    tokens, is_new = source.tokens, False
    for token in tokens.items[: tokens.starts[1] if len(walk.values) < MOST_NUMBERS else 0]:
        if tokens.origins[token] & KIND_MASK == NUMBER:
            entry = find(numbers, tokens.keys[token], False)[0]
            is_new |= entry == UNKNOWN or not 0 < walk.columns[entry] <= len(walk.values)
    return is_new


@inline
def add_past(past: Past, tables: Any, read: tuple, advances: bool, out: Examples) -> bool:
    """Look up an event's tokens, and write them with its entities' features. `read` is the tokens,
    whether they may be added, and the time. Return False, with nothing changed, if it cannot."""
    (source, adds, time), steps, (verdicts, codes) = read, past.steps, past.verdicts
    walk = Walk(*past.walk[:-2], advances, advances)
    past.own.starts[1] = count = source.tokens.starts[1]
    if count + codes.size > len(out.entries) or not _write_keys(past, source):
        return False
    if advances and _has_new_number(walk, tables[0], source):
        return False
    look_up(tables, source, adds, past.own)
    verdicts[0, 0, TIME], steps.times[0], steps.doubted[0] = time, math.nan, False
    if advances:
        clock, stated = past.clock[0][0], verdicts[0, 0, TIME : TIME + 1]
        clock.now = max(clock.now, clock.believed + clock.shift, walk.stream[0].now)
        follow_times(*past.clock, stated, steps.doubted, ClockTimes(steps.times, steps.doubted))
    take_steps(walk, steps, past.own, verdicts, codes, as_int(0))
    add_chosen(past.selection, past.verdicts, (past.own, out), advances)
    return True
