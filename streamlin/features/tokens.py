"""Cells to tokens: what each value means, as hashed keys. Nothing here depends on other events."""

import math
from typing import NamedTuple

import numpy as np

from streamlin.events.batch import Cells
from streamlin.events.values import (
    EXACT_INTEGERS,
    NINE,
    ZERO,
    is_missing,
    may_be_timestamp,
    number_of,
    timestamp_of,
)
from streamlin.features.fields import (
    CATEGORICAL,
    EXACT,
    FLAGS,
    FOLDED,
    IGNORED,
    TEXT,
    Fields,
    Rules,
    describe_fields,
    order_cells,
)
from streamlin.native.compile import as_int, clip, inline, kernel, routine
from streamlin.native.text import extend, has_space, hash_bytes, lower_character, mix, trim

NUMBER, CATEGORY, CODE, HOUR, WEEKDAY, DIGITS, WORD = range(7)
"""The kinds of token. A CODE is a number in a --categorical field."""
KIND_BITS = 3
SPACE, LETTER, SYMBOL = range(3)
LARGEST_NUMBER = 1e100
"""Larger numbers are clipped, so that no square of them overflows."""


class Tokens(NamedTuple):
    """Event i owns the tokens starts[i]:starts[i + 1], whatever the order of its keys."""

    starts: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    """A NUMBER's value. A CODE, HOUR, WEEKDAY or DIGITS token keeps its name here."""
    origins: np.ndarray
    """The field, shifted by KIND_BITS, and the kind."""
    spans: np.ndarray
    """Where the text of a CATEGORY or WORD lies in the cells."""
    stated: np.ndarray
    """For each event: whether it has any value, even one that reads as missing."""
    repeats: np.ndarray
    """Working memory: a hash table of 1 + the place of the event's recent tokens."""

    @classmethod
    def empty(cls, rows: int, room: int, largest_event: int) -> "Tokens":
        return cls(
            np.zeros(rows + 1, np.int64),
            np.empty(room, np.uint64),
            np.empty(room, np.float64),
            np.empty(room, np.int32),
            np.empty((room, 2), np.int32),
            np.empty(rows, bool),
            np.zeros(8 << largest_event.bit_length(), np.int32),
        )


def tokenise(cells: Cells, rules: Rules) -> tuple[Tokens, Fields]:
    rows, widths = len(cells.starts) - 1, np.diff(cells.starts)
    text_sizes = np.diff(cells.offsets[cells.starts])
    largest = int((widths + text_sizes).max(initial=0))
    room = int(cells.starts[-1] + text_sizes.sum() // 3) + 2 * largest
    fields = Fields.empty(len(cells.name_offsets) - 1, int(widths.max(initial=0)))
    while not fill_tokens(cells, rows, rules, fields, tokens := Tokens.empty(rows, room, largest)):
        room *= 2
    return tokens, fields


@inline
def _add(tokens: Tokens, at: int, key: np.uint64, origin: int, value: float) -> int:
    place = np.uint64(at)
    tokens.keys[place], tokens.origins[place], tokens.values[place] = key, origin, value
    return at + 1


@inline
def _add_coded(tokens: Tokens, at: int, key: np.uint64, field: int, kind: int, value: float) -> int:
    key = mix(extend(key, kind) + mix(np.float64(value + 0.0).view(np.uint64)))
    return _add(tokens, at, key, field << KIND_BITS | kind, value)


@inline
def _add_text(tokens: Tokens, at: int, key: np.uint64, origin: int, span: tuple[int, int]) -> int:
    tokens.spans[np.uint64(at), 0], tokens.spans[np.uint64(at), 1] = span
    return _add(tokens, at, key, origin, 1.0)


@routine
def _once(tokens: Tokens, end: int, first: int) -> int:
    """Take back the last token if the event, which starts at `first`, already has it."""
    key, mask = tokens.keys[end - 1], len(tokens.repeats) - 1
    place = np.int64(key >> np.uint64(32)) & mask
    while first < tokens.repeats[place] < end:
        if tokens.keys[tokens.repeats[place] - 1] == key:
            return end - 1
        place = (place + 1) & mask
    tokens.repeats[place] = end
    return end


@inline
def _character_kind(code: int) -> int:
    if code < 0xC0:
        if ord("a") <= code <= ord("z") or ZERO <= code <= NINE:
            return LETTER
        return SPACE if code <= 32 or code == 0xA0 else SYMBOL
    return SYMBOL if 0x2000 <= code < 0x3040 or 0x1F000 <= code < 0x20000 else LETTER


@routine
def _add_words(
    tokens: Tokens,
    at: int,
    first: int,
    text: np.ndarray,
    span: tuple[int, int],
    field: tuple[int, np.uint64, int],
) -> int:
    """Words in lower case, symbols, the length of each run of digits, and with --text pairs."""
    (place, end), (index, field_key, flags) = span, field
    origin, seed = index << KIND_BITS | WORD, extend(field_key, WORD)
    previous_key, previous_start = seed, -1
    while place < end:
        start, key, digits = place, seed, 0
        code, place = lower_character(text, place, end)
        kind = _character_kind(code)
        if kind == SPACE:
            continue
        while True:
            key, digits = extend(key, code), digits + 1 if ZERO <= code <= NINE else 0
            code, after = lower_character(text, place, end) if place < end else (32, end)
            if digits and not ZERO <= code <= NINE:
                at = _once(tokens, _add_coded(tokens, at, seed, index, DIGITS, digits), first)
            if kind == SYMBOL or _character_kind(code) != LETTER:
                break
            place = after
        key = mix(key)
        at = _once(tokens, _add_text(tokens, at, key, origin, (start, place)), first)
        if flags & TEXT and kind == LETTER:
            if previous_start >= 0:
                pair = mix(extend(previous_key, 32) + key)
                at = _once(
                    tokens, _add_text(tokens, at, pair, origin, (previous_start, place)), first
                )
            previous_key, previous_start = key, start
    return at


@inline
def _add_number(tokens: Tokens, at: int, number: float, field: tuple[int, np.uint64, int]) -> int:
    index, key, flags = field
    if not math.isfinite(number):
        return at
    if flags & CATEGORICAL:
        return _add_coded(tokens, at, key, index, CODE, number)
    return _add(tokens, at, key, index << KIND_BITS, clip(number, LARGEST_NUMBER))


@inline
def _add_string(
    tokens: Tokens,
    at: int,
    first: int,
    text: np.ndarray,
    span: tuple[int, int],
    field: tuple[int, np.uint64, int],
) -> int:
    (start, end), (index, key, flags) = span, field
    if is_missing(text, start, end):
        return at
    number = number_of(text, start, end)
    if flags & CATEGORICAL:
        # 7, 7.0 and "7" are one code, but "007" and a long id are text.
        padded = end - start > 1 and text[start] == ZERO and text[start + 1] >= ZERO
        number = math.nan if padded or abs(number) > EXACT_INTEGERS else number
    if not math.isnan(number):
        return _add_number(tokens, at, number, field)
    if may_be_timestamp(text, start, end) and not flags & CATEGORICAL:
        seconds = timestamp_of(text, start, end)[0]
        if not math.isnan(seconds):
            at = _add_coded(tokens, at, key, index, HOUR, seconds // 3600 % 24)
            return _add_coded(tokens, at, key, index, WEEKDAY, (seconds // 86400 + 3) % 7)
    at = _add_text(
        tokens, at, hash_bytes(key, text, start, end), index << KIND_BITS | CATEGORY, span
    )
    has_words = flags & TEXT != 0 or has_space(text, start, end)
    return _add_words(tokens, at, first, text, span, field) if has_words else at


@kernel
def fill_tokens(cells: Cells, rows: int, rules: Rules, fields: Fields, tokens: Tokens) -> bool:
    """Return False if the tokens do not fit."""
    describe_fields(cells, rules, fields)
    at = 0
    for row in range(rows):
        base, first, stated = cells.starts[row], at, False
        text_size = cells.offsets[cells.starts[row + 1]] - cells.offsets[base]
        if at + cells.starts[row + 1] - base + 2 * text_size > len(tokens.keys):
            return False
        run_key = run_exact = 0
        for rank in range(order_cells(cells, row, fields)):
            cell = np.uint64(base + fields.order[np.uint64(rank)])
            index = as_int(cells.fields[cell])
            facts = fields.facts[np.uint64(index)]
            if facts[FLAGS] & IGNORED:
                continue
            key = facts[FOLDED]
            if key != run_key:
                run_key, run_exact = key, facts[EXACT]
            elif facts[EXACT] != run_exact:
                key = facts[EXACT]  # "A" and "a" in one event are two fields.
            field, before = (index, np.uint64(key), facts[FLAGS]), at
            start, end = cells.offsets[cell], cells.offsets[cell + np.uint64(1)]
            if start == end:
                stated |= not math.isnan(cells.numbers[cell])
                at = _add_number(tokens, at, cells.numbers[cell], field)
            else:
                span = trim(cells.text, start, end)
                stated |= span[0] < span[1]
                at = _add_string(tokens, at, first, cells.text, span, field)
                if fields.has_repeats[0] and at == before + 1:
                    at = _once(tokens, at, first)
        tokens.starts[row + 1], tokens.stated[row] = at, stated
    return True
