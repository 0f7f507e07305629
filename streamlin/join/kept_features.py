"""How the features of a waiting event are written, as 32-bit words.

An event starts with a word for its number and whether it has sides, and two for its weight. A
category is its entry. A run of numbers with neighbouring entries is one negative word, which gives
the first entry and the count, and then each value. If there are crosses, each category and value is
followed by its sides.
"""

import numpy as np

from streamlin.events.examples import UNKNOWN, Examples
from streamlin.native.compile import inline, kernel
from streamlin.native.text import copy

HEAD_WORDS, RUN_BITS = 3, 5
LONGEST_RUN = (1 << RUN_BITS) - 1
HAS_SIDES = 1
NUMBER_MASK = (1 << 31) - 1
"""The disk limit keeps the events so few that these bits of their numbers tell them apart."""


def encoded(
    examples: Examples, rows: np.ndarray, first_category: int
) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and words of the flagged rows. They are yet to be numbered."""
    offsets = np.zeros(len(rows) + 1, np.int64)
    words = np.empty(
        HEAD_WORDS * len(rows) + 3 * len(examples.entries) + 2 * len(examples.sides), np.int32
    )
    _encode(examples, rows, first_category, offsets, words)
    return offsets, words


def number(words: np.ndarray, starts: np.ndarray, events: np.ndarray) -> None:
    words[starts] |= (events << 1).astype(np.int32)


def numbers_of(words: np.ndarray, starts: np.ndarray, end_event: np.int64) -> np.ndarray:
    return end_event - (end_event - (words[starts] >> 1) & NUMBER_MASK)


@inline
def _copy_wide(source: np.ndarray, start: int, target: np.ndarray, at: int) -> None:
    """One 64-bit item, which need not be aligned."""
    target[np.uint64(at)] = source[np.uint64(start)]
    target[np.uint64(at + 1)] = source[np.uint64(start + 1)]


@kernel
def _encode(
    examples: Examples, rows: np.ndarray, categories: int, offsets: np.ndarray, words: np.ndarray
) -> None:
    values, weights, at = examples.values.view(np.int32), examples.weights.view(np.int32), 0
    for row in range(len(rows)):
        if rows[row]:
            words[at] = HAS_SIDES * (len(examples.sides) > 0)
            _copy_wide(weights, 2 * row, words, at + 1)
            at, run, expected = at + HEAD_WORDS, 0, -1
            for item in range(examples.starts[row], examples.starts[row + 1]):
                entry = examples.entries[np.uint64(item)]
                if entry >= categories:
                    words[np.uint64(at)], at, expected = entry, at + 1, -1
                elif entry != UNKNOWN:
                    if entry != expected or ~words[run] & LONGEST_RUN == LONGEST_RUN:
                        words[at], run, at = ~(entry << RUN_BITS), at, at + 1
                    words[np.uint64(run)] -= 1
                    _copy_wide(values, 2 * item, words, at)
                    at, expected = at + 2, entry + 1
                if len(examples.sides) and entry != UNKNOWN:
                    _copy_wide(examples.sides.view(np.int32), 2 * item, words, at)
                    at += 2
        offsets[row + 1] = at


def assembled(
    source: Examples, rows: np.ndarray, words: np.ndarray, offsets: np.ndarray
) -> Examples:
    """An example for each of `rows`: that of the source, or for -1 the next one of the words.

    The labels are left to the caller.
    """
    items = len(words) + len(source.entries)
    has_sides = len(source.sides) > 0 or bool((words[offsets[:-1]] & HAS_SIDES).any())
    out = source._replace(
        starts=np.zeros(len(rows) + 1, np.int64),
        entries=np.empty(items, np.int32),
        values=np.empty(items),
        weights=np.empty(len(rows)),
        sides=np.zeros(items * has_sides, np.int64),
    )
    _assemble(source, rows, words, offsets, out)
    return out


@inline
def _decode(words: np.ndarray, at: int, end: int, out: Examples, item: int) -> int:
    values, has_sides, at = out.values.view(np.int32), words[at] & HAS_SIDES, at + HEAD_WORDS
    while at < end:
        word, at = words[np.uint64(at)], at + 1
        for step in range(1 if word >= 0 else ~word & LONGEST_RUN):
            if word >= 0:
                out.entries[np.uint64(item)], out.values[np.uint64(item)] = word, 1.0
            else:
                out.entries[np.uint64(item)] = (~word >> RUN_BITS) + step
                _copy_wide(words, at, values, 2 * item)
                at += 2
            if has_sides:
                _copy_wide(words, at, out.sides.view(np.int32), 2 * item)
                at += 2
            item += 1
    return item


@kernel
def _assemble(
    source: Examples, rows: np.ndarray, words: np.ndarray, offsets: np.ndarray, out: Examples
) -> None:
    item = recalled = 0
    for step, row in enumerate(rows):
        if row >= 0:
            start, end = source.starts[row], source.starts[row + 1]
            copy(source.entries, start, end, out.entries, item)
            if len(source.sides):
                copy(source.sides, start, end, out.sides, item)
            item = copy(source.values, start, end, out.values, item)
            out.weights[step] = source.weights[row]
        else:
            _copy_wide(words, offsets[recalled] + 1, out.weights.view(np.int32), 2 * step)
            item = _decode(words, offsets[recalled], offsets[recalled + 1], out, item)
            recalled += 1
        out.starts[step + 1] = item
