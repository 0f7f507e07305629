"""How the features of a waiting event are written, as 32-bit words.

An event starts with a word that the join numbers it in, whose lowest bit says whether it has sides,
and two for its weight. A category is its entry. Numbers with neighbouring entries are one negative
word, which gives the first entry and the count, and then each value. If there are crosses, each
category and value is followed by its sides.

The join sets room aside before the entries are known. So each number is written with a word of its
own, and counts of 0 fill what is left.
"""

import numpy as np

from streamlin.events.examples import UNKNOWN, Examples
from streamlin.features.reading import Reading
from streamlin.features.tokens import KIND_MASK, NUMBER, Tokens
from streamlin.join.steps import Steps, Stored
from streamlin.native.compile import inline, kernel
from streamlin.native.text import copy

HEAD_WORDS, RUN_BITS = 3, 5
LONGEST_RUN = (1 << RUN_BITS) - 1
HAS_SIDES = 1
STORED, LOST = -1, -2


def sizes(reading: Reading, has_sides: bool) -> np.ndarray:
    """The most words that each event needs."""
    found = np.empty(len(reading.stated), np.int64)
    _measure(reading.source.tokens, reading.block, 2 * has_sides, found)
    return found


@kernel
def _measure(tokens: Tokens, block: np.ndarray, side_words: int, sizes: np.ndarray) -> None:
    for row in range(len(sizes)):
        size = HEAD_WORDS
        for token in tokens.items[tokens.starts[row] : tokens.starts[row + 1]]:
            size += 1 + 2 * (tokens.origins[np.uint32(token)] & KIND_MASK == NUMBER) + side_words
        for number in block[row]:
            size += 3 * (number == number)
        sizes[row] = size


def encoded(examples: Examples, rows: np.ndarray, sizes: np.ndarray, first_category: int) -> Stored:
    """Some rows of examples that have no block, each in so many words."""
    offsets = np.append(0, sizes.cumsum())
    stored = Stored(np.empty(offsets[-1], np.int32), offsets)
    _encode(examples, rows, first_category, stored)
    return stored


@inline
def _copy_wide(source: np.ndarray, start: int, target: np.ndarray, at: int) -> None:
    """One 64-bit item, which need not be aligned."""
    target[np.uint64(at)] = source[np.uint64(start)]
    target[np.uint64(at + 1)] = source[np.uint64(start + 1)]


@kernel
def _encode(examples: Examples, rows: np.ndarray, categories: int, stored: Stored) -> None:
    values, weights = examples.values.view(np.int32), examples.weights.view(np.int32)
    words, offsets = stored
    for index, row in enumerate(rows):
        words[offsets[index]] = HAS_SIDES * (len(examples.sides) > 0)
        _copy_wide(weights, 2 * row, words, offsets[index] + 1)
        at = offsets[index] + HEAD_WORDS
        for item in range(examples.starts[row], examples.starts[row + 1]):
            entry = examples.entries[np.uint64(item)]
            if entry >= categories:
                words[np.uint64(at)], at = entry, at + 1
            elif entry != UNKNOWN:
                words[np.uint64(at)] = ~(entry << RUN_BITS | 1)
                _copy_wide(values, 2 * item, words, at + 1)
                at += 3
            if len(examples.sides) and entry != UNKNOWN:
                _copy_wide(examples.sides.view(np.int32), 2 * item, words, at)
                at += 2
        for rest in range(at, offsets[index + 1]):
            words[rest] = ~0


def assembled(source: Examples, first_row: int, steps: Steps, stored: Stored) -> Examples:
    """An example for each step: from the source, which starts at `first_row`, or from storage."""
    count, (words, offsets) = len(steps.rows), stored
    rows = steps.rows[np.arange(count) - steps.back]
    rows = np.where(rows >= 0, rows - first_row, np.where(steps.events >= 0, STORED, LOST))
    items = len(words) + np.diff(source.starts)[rows[rows >= 0]].sum()
    has_sides = len(source.sides) > 0 or bool((words[offsets[:-1]] & HAS_SIDES).any())
    out = Examples(
        np.zeros(count + 1, np.int64),
        np.empty(items, np.int32),
        np.empty(items),
        steps.labels,
        np.ones(count),
        np.zeros(items * has_sides, np.int64),
    )
    _assemble(source, rows, words, offsets, out)
    return out._replace(weights=np.where(steps.weights == 1, out.weights, steps.weights))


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
        elif row == STORED:
            _copy_wide(words, offsets[recalled] + 1, out.weights.view(np.int32), 2 * step)
            item = _decode(words, offsets[recalled], offsets[recalled + 1], out, item)
            recalled += 1
        out.starts[step + 1] = item
