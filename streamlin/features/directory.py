"""Gives each feature an entry: its own while there is room, and a shared one after that."""

from typing import Any, NamedTuple

import numpy as np

from streamlin.events.examples import UNKNOWN, Examples
from streamlin.features.fields import name_span
from streamlin.features.tokenise import Tokenised
from streamlin.features.tokens import CATEGORY, KIND_BITS, KIND_MASK, NUMBER, WORD
from streamlin.native.compile import as_int, inline, kernel, prefetch, routine
from streamlin.native.memory import aligned_zeros
from streamlin.native.text import copy, trim

ENTRY_BITS = np.uint64(26)
ENTRY_MASK = np.uint64((1 << 26) - 1)
FIELD_BYTES, VALUE_BYTES = 120, 60
"""Longer names are cut, for display only."""
NAME_BYTES = 2 + FIELD_BYTES + VALUE_BYTES
SHARED_FIELD_BYTES, SHARED_VALUE_BYTES = 30, 32
VOTE_MASK, VOTES_TO_NAME = np.uint32(0xFF), 16
LOOK_AHEAD = 48


class Directory(NamedTuple):
    """Three quarters of the entries belong to one key each. Later keys share the last quarter.

    The arrays have their full size from the start; the system backs only the pages in use.
    """

    places: np.ndarray
    """Open addressing. An item is the high bits of a key, and 1 + its entry."""
    keys: np.ndarray
    name_offsets: np.ndarray
    names: np.ndarray
    """For each entry: its kind, the size of its field's name, that name, and its value."""
    votes: np.ndarray
    """For each shared entry: some bits of the key that most of its uses had, and its lead."""
    shared_names: np.ndarray
    shared_name_sizes: np.ndarray
    """0 unless a key has the clear majority."""
    filled: np.ndarray
    """One item: the keys that have an entry of their own."""

    @classmethod
    def empty(cls, capacity: int, filled: np.ndarray) -> "Directory":
        own = capacity * 3 // 4
        return cls(
            aligned_zeros((2 << (capacity - 1).bit_length(),), np.uint64, is_scattered=True),
            aligned_zeros((own,), np.uint64),
            aligned_zeros((own + 1,), np.int64),
            aligned_zeros((own * NAME_BYTES,), np.uint8),
            np.zeros(capacity - own, np.uint32),
            aligned_zeros((capacity - own, 2 + SHARED_FIELD_BYTES + SHARED_VALUE_BYTES), np.uint8),
            np.zeros(capacity - own, np.uint8),
            filled,
        )

    @property
    def is_full(self) -> bool:
        return bool(self.filled[0] == len(self.keys))

    @property
    def used(self) -> int:
        """Entries from here on have never been handed out."""
        return int(self.filled[0]) + self.is_full * len(self.votes)

    def named(self) -> np.ndarray:
        """The entries that have a name."""
        shared = np.flatnonzero(self.shared_name_sizes[: self.used - self.filled[0]])
        return np.concatenate([np.arange(self.filled[0]), len(self.keys) + shared])

    def name(self, entry: int) -> bytes:
        if (shared := entry - len(self.keys)) >= 0:
            return self.shared_names[shared, : self.shared_name_sizes[shared]].tobytes()
        return self.names[self.name_offsets[entry] : self.name_offsets[entry + 1]].tobytes()

    def freeze(self) -> dict[str, np.ndarray]:
        """The keys and their names are views, not copies: what has been written never changes."""
        count, shared = self.filled[0], self.used - self.filled[0]
        return {
            "keys": self.keys[:count],
            "name_offsets": self.name_offsets[: count + 1],
            "names": self.names[: self.name_offsets[count]],
            "votes": self.votes[:shared].copy(),
            "shared_name_sizes": self.shared_name_sizes[:shared].copy(),
            "shared_names": self.shared_names[np.flatnonzero(self.shared_name_sizes[:shared])],
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        for name in ("keys", "name_offsets", "names", "votes", "shared_name_sizes"):
            getattr(self, name)[: len(state[name])] = state[name]
        if len(named := np.flatnonzero(state["shared_name_sizes"])):
            self.shared_names[named] = state["shared_names"]
        _index_keys(self, len(state["keys"]))


@inline
def find(table: Directory, key: np.uint64, add: bool) -> tuple[Any, bool]:
    """The key's entry or UNKNOWN, and whether it is new. The caller must name a new one."""
    mask = np.uint64(len(table.places) - 1)
    place = key & mask
    while table.places[place]:
        item = table.places[place]
        if (item ^ key) >> ENTRY_BITS == 0:
            return np.int64(item & ENTRY_MASK) - 1, False
        place = (place + np.uint64(1)) & mask
    entry = table.filled[0]
    if entry == len(table.keys):
        return entry + _shared(table, key), False
    if not add:
        return UNKNOWN, False
    table.places[place] = key & ~ENTRY_MASK | np.uint64(entry + 1)
    table.keys[entry], table.filled[0] = key, entry + 1
    return entry, True


@inline
def _shared(table: Directory, key: np.uint64) -> int:
    return as_int((key >> np.uint64(32)) * np.uint64(len(table.votes)) >> np.uint64(32))


@kernel
def _index_keys(table: Directory, count: int) -> None:
    for entry in range(count):
        find(table, table.keys[entry], True)


@routine
def write_bits(bits: int, target: np.ndarray, at: int) -> int:
    """Write 64 bits, the lowest byte first, and return where they end."""
    for step in range(8):
        target[at + step] = bits >> 8 * step & 255
    return at + 8


@routine
def _write_name(
    source: Tokenised, token: int, target: np.ndarray, at: int, room: tuple[int, int]
) -> int:
    tokens = source.tokens
    field, kind = tokens.origins[token] >> KIND_BITS, tokens.origins[token] & KIND_MASK
    start, end = name_span(source.cells, field)
    end = min(end, start + room[0])
    target[at], target[at + 1] = kind, end - start
    at = copy(source.cells.name_text, start, end, target, at + 2)
    if kind == CATEGORY or kind >= WORD:
        text = source.cells.text if kind == CATEGORY else source.normal.text
        start, end = trim(text, tokens.spans[token, 0], tokens.spans[token, 1])
        return copy(text, start, min(end, start + room[1]), target, at)
    if kind == NUMBER:
        return at
    return write_bits(np.float64(tokens.values[token]).view(np.int64), target, at)


@routine
def _note(table: Directory, entry: int, source: Tokenised, token: int) -> None:
    """Name a new entry, or a shared one whose key has just won."""
    shared = entry - len(table.keys)
    if shared < 0:
        room = as_int(FIELD_BYTES), as_int(VALUE_BYTES)
        end = _write_name(source, token, table.names, table.name_offsets[entry], room)
        table.name_offsets[entry + 1] = end
    else:
        room, target = (as_int(SHARED_FIELD_BYTES), as_int(SHARED_VALUE_BYTES)), table.shared_names
        table.shared_name_sizes[shared] = _write_name(
            source, token, target[shared], as_int(0), room
        )


@inline
def _vote(table: Directory, key: np.uint64) -> bool:
    """Boyer and Moore's majority vote. Return whether the key has now earned the entry's name."""
    shared, mark = np.uint64(_shared(table, key)), np.uint32(key) & ~VOTE_MASK
    held = table.votes[shared]
    lead = held & VOTE_MASK
    if lead and held ^ mark > VOTE_MASK:
        table.votes[shared] = held - np.uint32(1)
        if lead == VOTES_TO_NAME // 2:
            table.shared_name_sizes[shared] = 0
        return False
    table.votes[shared] = mark | min(lead + np.uint32(1), VOTE_MASK)
    return lead + 1 == VOTES_TO_NAME


@inline
def _entry(table: Directory, source: Tokenised, token: int, adds: bool) -> int:
    key = source.tokens.keys[token]
    entry, is_new = find(table, key, adds)
    if is_new or (adds and entry >= len(table.keys) and _vote(table, key)):
        _note(table, entry, source, as_int(token))
    return entry


@kernel
def look_up(
    tables: tuple[Directory, Directory], source: Tokenised, adds: np.ndarray, examples: Examples
) -> None:
    """Write each item's entry and value, adding the keys of the rows flagged in `adds`.

    Numbers have the first table, so that a flood of categories cannot crowd them out. The
    entries of categories follow those of numbers.
    """
    (numbers, categories), tokens = tables, source.tokens
    first_category = len(numbers.keys) + len(numbers.votes)
    last, mask = tokens.starts[len(adds)] - 1, np.uint64(len(categories.places) - 1)
    for row in range(len(adds)):
        for item in range(tokens.starts[row], tokens.starts[row + 1]):
            coming = np.uint32(tokens.items[np.uint64(min(item + LOOK_AHEAD, last))])
            prefetch(categories.places, tokens.keys[coming] & mask)
            at, token = np.uint64(item), np.uint32(tokens.items[np.uint64(item)])
            if tokens.origins[token] & KIND_MASK == NUMBER:
                examples.entries[at] = _entry(numbers, source, token, adds[row])
                examples.values[at] = tokens.values[token]
            else:
                entry = _entry(categories, source, token, adds[row])
                examples.entries[at] = entry if entry == UNKNOWN else entry + first_category
                examples.values[at] = 1.0
