"""Tokens: what values mean, as hashed keys."""

from typing import NamedTuple

import numpy as np

from streamlin.native.compile import inline
from streamlin.native.text import extend, mix

NUMBER, CATEGORY, CODE, HOUR, WEEKDAY, DIGITS, WORD, PIECE = range(8)
"""The kinds of token. A CODE is a number in a --categorical field, and a PIECE part of a word."""
RARE = -np.inf
"""The value of a pair of words or a long text, most of which come only once."""
KIND_BITS = 3
KIND_MASK = (1 << KIND_BITS) - 1


class Tokens(NamedTuple):
    """Event i has the tokens whose indices are items[starts[i]:starts[i + 1]], in a fixed order.

    A value is read once, so events that share it share its tokens.
    """

    starts: np.ndarray
    items: np.ndarray
    stated: np.ndarray
    """For each event: whether it has any value, even one that reads as missing."""
    keys: np.ndarray
    values: np.ndarray
    """A NUMBER's value. A CODE, HOUR, WEEKDAY or DIGITS token keeps its name here."""
    origins: np.ndarray
    """The field, shifted by KIND_BITS, and the kind."""
    spans: np.ndarray
    """Where a CATEGORY's text lies in the cells, and a WORD's or PIECE's in the normalised text."""
    ranges: np.ndarray
    """For each value: its first token, and 1 + the end of them; zeros until it has been read."""
    repeats: np.ndarray
    """Working memory: a hash table of 1 + the index of the event's recent items."""
    counts: np.ndarray
    """Of the tokens, and of the NUMBER tokens among them."""

    @classmethod
    def empty(cls, stated: np.ndarray, values: int, room: int, largest_event: int) -> "Tokens":
        return cls(
            np.zeros(len(stated) + 1, np.int64),
            np.empty(room, np.int32),
            stated.copy(),
            np.empty(room, np.uint64),
            np.empty(room, np.float64),
            np.empty(room, np.int32),
            np.empty((room, 2), np.int32),
            np.zeros((values, 2), np.int32),
            np.zeros(4 << largest_event.bit_length(), np.int32),
            np.zeros(2, np.int64),
        )


@inline
def add(tokens: Tokens, at: int, key: np.uint64, origin: int, value: float) -> int:
    token = np.uint64(at)
    tokens.keys[token], tokens.origins[token], tokens.values[token] = key, origin, value
    return at + 1


@inline
def add_coded(tokens: Tokens, at: int, key: np.uint64, field: int, kind: int, value: float) -> int:
    unsigned_zero = np.float64(value + 0.0)
    key = mix(extend(key, kind) + mix(unsigned_zero.view(np.uint64)))
    return add(tokens, at, key, field << KIND_BITS | kind, value)


@inline
def add_text(
    tokens: Tokens, at: int, key: np.uint64, origin: int, span: tuple[int, int], is_rare: bool
) -> int:
    tokens.spans[np.uint64(at), 0], tokens.spans[np.uint64(at), 1] = span
    return add(tokens, at, key, origin, RARE if is_rare else 1.0)
