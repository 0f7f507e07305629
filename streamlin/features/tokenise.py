"""Cells to tokens. Nothing here depends on other events."""

import math
from typing import NamedTuple

import numpy as np

from streamlin.events.cells import Cells
from streamlin.events.values import (
    EXACT_INTEGERS,
    ZERO,
    hour_of,
    is_missing,
    may_be_timestamp,
    number_of,
    time_of,
)
from streamlin.features.fields import (
    CATEGORICAL,
    ENTITY,
    EXACT,
    FLAGS,
    FOLDED,
    IGNORED,
    KEEP_CASE,
    POLYNOMIAL,
    SIDES,
    TEXT,
    TIME,
    Fields,
    order_cells,
)
from streamlin.features.tokens import (
    CATEGORY,
    CODE,
    DIGITS,
    HOUR,
    KIND_BITS,
    KIND_MASK,
    WEEKDAY,
    Tokens,
    add,
    add_coded,
    add_text,
)
from streamlin.features.words import TOKENS_PER_BYTE, add_words, has_unspaced
from streamlin.native.compile import as_int, clip, inline, kernel, routine
from streamlin.native.text import hash_folded, is_ascii, trim

LARGEST_NUMBER = 1e100
"""Larger numbers are clipped, so that no square of them overflows."""
RUN = 128
LONGEST_CATEGORY_BYTES = 24
"""Longer text with words seldom comes twice, and its words say what it would."""


class Tokenised(NamedTuple):
    cells: Cells
    normal: Cells
    """The same cells with their text normalised."""
    fields: Fields
    tokens: Tokens


def tokenise(cells: Cells, normal: Cells, fields: Fields, stated: np.ndarray) -> Tokenised:
    """`stated` flags the events that have a number in a block."""
    rows, values = len(stated), len(cells.fields)
    # As signed bytes, spaces and all that is not ASCII lie below "!".
    has_words = normal.text.view(np.int8).min(initial=127) < ord("!")
    words = len(normal.text) if has_words or (fields.facts[:, FLAGS] & TEXT).any() else 0
    largest, room = 2 * len(fields.order) + 64, 2 * len(cells.items) + words + 1024
    while True:
        source = Tokenised(cells, normal, fields, Tokens.empty(stated, values, room, largest))
        if not (needed := fill_tokens(source, rows)):
            return source
        largest, room = (2 * needed, room) if needed > largest else (largest, 2 * room + needed)


@inline
def _add_number(tokens: Tokens, at: int, number: float, field: tuple[int, np.uint64, int]) -> int:
    index, key, flags = field
    if not math.isfinite(number):
        return at
    if flags & CATEGORICAL:
        return add_coded(tokens, at, key, index, CODE, number)
    tokens.counts[1] += 1
    return add(tokens, at, key, index << KIND_BITS, clip(number, LARGEST_NUMBER))


@routine
def _add_time(tokens: Tokens, at: int, seconds: float, field: tuple[int, np.uint64, int]) -> int:
    index, key, _ = field
    if not math.isfinite(seconds):
        return at
    at = add_coded(tokens, at, key, index, HOUR, seconds // 3600 % 24)
    return add_coded(tokens, at, key, index, WEEKDAY, (seconds // 86400 + 3) % 7)


@inline
def _add_value(source: Tokenised, at: int, value: int, field: tuple[int, np.uint64, int]) -> int:
    """Write the tokens of one value from `at` on, and return where they end."""
    (index, key, flags), tokens, text = field, source.tokens, source.normal.text
    this, following = np.uint64(value), np.uint64(value + 1)
    start, end = trim(text, source.normal.offsets[this], source.normal.offsets[following])
    if flags & TIME:
        return _add_time(
            tokens, at, time_of(source.cells.numbers[this], text, start, end)[0], field
        )
    if start == end:
        return _add_number(tokens, at, source.cells.numbers[this], field)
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
        after = _add_time(tokens, at, time_of(number, text, start, end)[0], field)
        if after > at:
            return after
    hour = hour_of(text, start, end)
    if hour >= 0 and not flags & CATEGORICAL:
        at = add_coded(tokens, at, key, index, HOUR, hour)
    key, has_space = hash_folded(key, text, (start, end), True, not flags & KEEP_CASE)
    written = as_int(source.cells.offsets[this]), as_int(source.cells.offsets[following])
    has_words = flags & TEXT != 0 or has_space
    has_words = has_words or (not is_ascii(text, start, end) and has_unspaced(text, start, end))
    is_rare = has_words and end - start > LONGEST_CATEGORY_BYTES and not flags & CATEGORICAL
    at = add_text(tokens, at, key, index << KIND_BITS | CATEGORY, written, is_rare)
    return add_words(tokens, at, text, (start, end), field) if has_words else at


@inline
def _read_run(source: Tokenised, value: int, most: int, field: tuple[int, np.uint64, int]) -> bool:
    """Read a value, and the unread ones of its field that follow it in memory, as those of a
    column do. Return whether their tokens fit."""
    cells, offsets, tokens = source.cells, source.normal.offsets, source.tokens
    count = tokens.counts[0]
    for this in range(np.uint64(value), np.uint64(min(value + most, len(cells.fields)))):
        if cells.fields[this] != field[0] or (tokens.ranges[this, 1] and as_int(this) > value):
            break
        size = offsets[this + np.uint64(1)] - offsets[this]
        if count + 2 + TOKENS_PER_BYTE * size > len(tokens.keys):
            return False
        start, count = count, _add_value(source, count, as_int(this), field)
        tokens.ranges[this, 0], tokens.ranges[this, 1] = start, count + 1
    tokens.counts[0] = count
    return True


@routine
def _add_items_once(tokens: Tokens, at: int, first: int, span: tuple[int, int]) -> int:
    """Give the event, whose items start at `first`, those of a value's tokens that it lacks."""
    mask = np.uint64(len(tokens.repeats) - 1)
    for token in range(np.uint64(span[0]), np.uint64(span[1])):
        key, is_new = tokens.keys[token], True
        if span[1] - span[0] == 1 or tokens.origins[token] & KIND_MASK >= DIGITS:
            bucket = key >> np.uint64(32) & mask
            while is_new and first < tokens.repeats[bucket] <= at:
                item = tokens.items[np.uint64(tokens.repeats[bucket] - 1)]
                is_new = tokens.keys[np.uint32(item)] != key
                bucket = (bucket + np.uint64(1)) & mask
            if is_new:
                tokens.repeats[bucket] = at + 1
        tokens.items[np.uint64(at)], at = token, at + is_new
    return at


@routine
def _is_stated(cells: Cells, value: int) -> bool:
    start, end = trim(cells.text, cells.offsets[value], cells.offsets[value + 1])
    return start < end or not math.isnan(cells.numbers[value])


@kernel
def fill_tokens(source: Tokenised, rows: int) -> int:
    """Return 0 or, if the tokens do not fit, how many the event in hand may have.

    On entry, tokens.stated flags the events that have a number in a block.
    """
    cells, _, fields, tokens = source
    at = tokens.counts[0] = tokens.counts[1] = 0
    for row in range(rows):
        base, first, stated = np.uint64(cells.starts[row]), at, tokens.stated[row]
        run_key = run_exact = 0
        order_cells(cells, row, fields)
        for rank in range(np.uint64(fields.sizes[1])):
            cell = np.uint64(fields.order[rank])
            index, value = as_int(fields.shape[cell]), np.uint32(cells.items[base + cell])
            facts = fields.facts[np.uint64(index)]
            key, flags = facts[FOLDED], facts[FLAGS]
            if flags & IGNORED:
                stated |= flags & ENTITY != 0 and _is_stated(cells, as_int(value))
                continue
            if key != run_key:
                run_key, run_exact = key, facts[EXACT]
            is_twin = facts[EXACT] != run_exact  # "A" and "a" in one event are two fields.
            if is_twin or not tokens.ranges[value, 1]:
                field = index, np.uint64(facts[EXACT] if is_twin else key), flags
                if not _read_run(source, as_int(value), 1 if is_twin else min(rows, RUN), field):
                    return 1
            start, end = as_int(tokens.ranges[value, 0]), tokens.ranges[value, 1] - 1
            size = at - first + end - start
            if at + end - start > len(tokens.items) or 2 * size > len(tokens.repeats):
                return size
            if end - start == 1 and not fields.has_repeats[0]:
                tokens.items[np.uint64(at)], at = start, at + 1
            elif end > start:
                at = _add_items_once(tokens, at, first, (start, end))
            if not stated and not flags & TIME:
                stated = end > start or _is_stated(cells, as_int(value))
        # A late label may tell its time, and still has no features.
        at = at if stated else first
        tokens.starts[row + 1], tokens.stated[row] = at, stated
    return 0


@kernel
def write_sides(source: Tokenised, sides: np.ndarray) -> None:
    """For each item: the sides that it takes in crosses. Words take no part in poly2."""
    for item in range(len(sides)):
        origin = source.tokens.origins[source.tokens.items[item]]
        sides[item] = source.fields.facts[origin >> KIND_BITS, SIDES]
        sides[item] |= POLYNOMIAL if origin & KIND_MASK < DIGITS else 0
