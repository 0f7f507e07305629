"""How the features of a waiting event are written, as 32-bit words.

An event starts with its number and its weight. A category is its entry. A run of numbers with
neighbouring entries is one negative word, which gives the first entry and the count, and then each
value.
"""

import numpy as np

from streamlin.events.examples import UNKNOWN, Examples
from streamlin.native.compile import inline, kernel
from streamlin.native.text import copy

HEAD_WORDS, RUN_BITS = 3, 5
LONGEST_RUN = (1 << RUN_BITS) - 1


def encoded(
    examples: Examples, rows: np.ndarray, first_category: int
) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and words of the flagged rows. Each one's first word is left for its number."""
    offsets = np.zeros(len(rows) + 1, np.int64)
    words = np.empty(HEAD_WORDS * len(rows) + 3 * len(examples.entries), np.int32)
    _encode(examples, rows, first_category, offsets, words)
    return offsets, words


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
        offsets[row + 1] = at


def assembled(
    source: Examples, rows: np.ndarray, words: np.ndarray, offsets: np.ndarray
) -> Examples:
    """An example for each of `rows`: that of the source, or for -1 the next one of the words.

    The labels are left to the caller.
    """
    items = len(words) + len(source.entries)
    out = source._replace(
        starts=np.zeros(len(rows) + 1, np.int64),
        entries=np.empty(items, np.int32),
        values=np.empty(items),
        weights=np.empty(len(rows)),
    )
    _assemble(source, rows, words, offsets, out)
    return out


@inline
def _decode(words: np.ndarray, at: int, end: int, out: Examples, item: int) -> int:
    values = out.values.view(np.int32)
    while at < end:
        word, at = words[np.uint64(at)], at + 1
        if word >= 0:
            out.entries[np.uint64(item)], out.values[np.uint64(item)], item = word, 1.0, item + 1
        else:
            for step in range(~word & LONGEST_RUN):
                out.entries[np.uint64(item)] = (~word >> RUN_BITS) + step
                _copy_wide(words, at, values, 2 * item)
                at, item = at + 2, item + 1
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
            item = copy(source.values, start, end, out.values, item)
            out.weights[step] = source.weights[row]
        else:
            _copy_wide(words, offsets[recalled] + 1, out.weights.view(np.int32), 2 * step)
            item = _decode(words, offsets[recalled] + HEAD_WORDS, offsets[recalled + 1], out, item)
            recalled += 1
        out.starts[step + 1] = item
