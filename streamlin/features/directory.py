"""Gives each feature an entry: its own while there is room, and a shared one after that."""

from typing import Any, NamedTuple

import numpy as np

from streamlin.events.examples import UNKNOWN, Examples
from streamlin.events.values import NINE, POINT, ZERO
from streamlin.features.fields import name_span
from streamlin.features.tokenise import Tokenised
from streamlin.features.tokens import CATEGORY, KIND_BITS, KIND_MASK, NUMBER, RARE, WORD
from streamlin.native.compile import as_int, inline, kernel, prefetch, routine
from streamlin.native.memory import aligned_zeros
from streamlin.native.text import copy, hash_name, mix, trim

ENTRY_BITS = np.uint64(26)
ENTRY_MASK = np.uint64((1 << 26) - 1)
FIELD_BYTES, VALUE_BYTES = 120, 60
"""Longer names are cut, for display only."""
ELLIPSIS = tuple("…".encode())
SHARED_FIELD_BYTES, SHARED_VALUE_BYTES = 30, 32
VOTE_MASK, VOTES_TO_NAME = np.uint32(0xFF), 16
LOOK_AHEAD = 48
PAIR_ODDS, TEXT_ODDS = 4, 16
"""A RARE token gets an entry once in so many tries, so few of those that come only once do."""
CODED, ABSENT = (1 << 32) - 2, (1 << 32) - 1
"""A derived feature is named by two others if it is their product, or by one and one of these."""


class Directory(NamedTuple):
    """Three quarters of the entries belong to one key each. Later keys share the last quarter.

    The arrays have their full size from the start; the system backs only the pages in use.
    """

    buckets: np.ndarray
    """Open addressing. An item is the high bits of a key, and 1 + its entry."""
    keys: np.ndarray
    name_offsets: np.ndarray
    names: np.ndarray
    """For each entry: its kind, the size of its field's name, and that name."""
    text_offsets: np.ndarray
    texts: np.ndarray
    """For each entry: its value. Replicas get neither this nor the next three."""
    votes: np.ndarray
    """For each shared entry: some bits of the key that most of its uses had, and its lead."""
    shared_names: np.ndarray
    shared_name_sizes: np.ndarray
    """0 unless a key has the clear majority."""
    admitted: np.ndarray
    """For each entry: whether a RARE token may use it. A rollback takes this back."""
    draws: np.ndarray
    """One item: how often a RARE token has asked for that."""
    filled: np.ndarray
    """One item: the keys that have an entry of their own."""

    @classmethod
    def empty(cls, capacity: int) -> "Directory":
        own = capacity * 3 // 4
        return cls(
            aligned_zeros((2 << (capacity - 1).bit_length(),), np.uint64, is_scattered=True),
            aligned_zeros((own,), np.uint64),
            aligned_zeros((own + 1,), np.int64),
            aligned_zeros((own * (2 + FIELD_BYTES),), np.uint8),
            aligned_zeros((own + 1,), np.int64),
            aligned_zeros((own * VALUE_BYTES,), np.uint8),
            np.zeros(capacity - own, np.uint32),
            aligned_zeros((capacity - own, 2 + SHARED_FIELD_BYTES + SHARED_VALUE_BYTES), np.uint8),
            np.zeros(capacity - own, np.uint8),
            aligned_zeros((capacity,), bool, is_scattered=True),
            *np.zeros((2, 1), np.int64),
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
        name = self.names[slice(*self.name_offsets[entry : entry + 2])]
        return name.tobytes() + self.texts[slice(*self.text_offsets[entry : entry + 2])].tobytes()

    def freeze_keys(self) -> dict[str, np.ndarray]:
        """Views, not copies: what has been written never changes."""
        count = self.filled[0]
        return {
            "keys": self.keys[:count],
            "name_offsets": self.name_offsets[: count + 1],
            "names": self.names[: self.name_offsets[count]],
        }

    def freeze_values(self) -> dict[str, np.ndarray]:
        count, shared = self.filled[0], self.used - self.filled[0]
        return {
            "text_offsets": self.text_offsets[: count + 1],
            "texts": self.texts[: self.text_offsets[count]],
            "votes": self.votes[:shared].copy(),
            "shared_name_sizes": self.shared_name_sizes[:shared].copy(),
            "shared_names": self.shared_names[np.flatnonzero(self.shared_name_sizes[:shared])],
        }

    def freeze_admitted(self) -> dict[str, np.ndarray]:
        return {"admitted": self.admitted[: self.used].copy(), "draws": self.draws.copy()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """From any of the three."""
        for name in state.keys() - {"shared_names"}:
            getattr(self, name)[: len(state[name])] = state[name]
        if len(named := np.flatnonzero(state.get("shared_name_sizes", ()))):
            self.shared_names[named] = state["shared_names"]
        _index_keys(self, len(state.get("keys", ())))


@inline
def find(table: Directory, key: np.uint64, add: bool) -> tuple[Any, bool]:
    """The key's entry or UNKNOWN, and whether it is new. The caller must name a new one."""
    mask = np.uint64(len(table.buckets) - 1)
    bucket = key & mask
    while table.buckets[bucket]:
        item = table.buckets[bucket]
        if (item ^ key) >> ENTRY_BITS == 0:
            return np.int64(item & ENTRY_MASK) - 1, False
        bucket = (bucket + np.uint64(1)) & mask
    entry = table.filled[0]
    if entry == len(table.keys):
        return entry + _shared(table, key), False
    if not add:
        return UNKNOWN, False
    table.buckets[bucket] = key & ~ENTRY_MASK | np.uint64(entry + 1)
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
def _write_bits(bits: int, target: np.ndarray, at: int) -> int:
    """Write 64 bits, the lowest byte first, and return where they end."""
    for step in range(8):
        target[at + step] = bits >> 8 * step & 255
    return at + 8


@routine
def name_derived(table: Directory, entry: int, pair: tuple[int, int], value: float) -> None:
    table.name_offsets[entry + 1] = _write_bits(pair[0] | pair[1] << 32, table.names, 8 * entry)
    end = table.text_offsets[entry]
    if pair[1] == CODED:
        end = _write_bits(np.float64(value).view(np.int64), table.texts, end)
    table.text_offsets[entry + 1] = end


@inline
def derived_from(table: Directory, entry: int) -> int:
    """The first of the pair that names a derived feature."""
    feature = 0
    for step in range(4):
        feature |= as_int(table.names[8 * entry + step]) << 8 * step
    return feature


@routine
def field_key(table: Directory, entry: int, of_array: bool) -> np.uint64:
    """The hash of an entry's field or, if that is an item such as `v.0`, perhaps of its array."""
    start, end = table.name_offsets[entry] + 2, table.name_offsets[entry + 1]
    dot = end - 1
    while dot > start and ZERO <= table.names[dot] <= NINE:
        dot -= 1
    is_item = of_array and start < dot < end - 1 and table.names[dot] == POINT
    return hash_name(table.names, start, dot if is_item else end)


@routine
def _write_field(source: Tokenised, token: int, target: np.ndarray, at: int, room: int) -> int:
    origin = source.tokens.origins[token]
    start, end = name_span(source.cells, origin >> KIND_BITS)
    end = min(end, start + room)
    target[at], target[at + 1] = origin & KIND_MASK, end - start
    return copy(source.cells.name_text, start, end, target, at + 2)


@kernel
def write_value(source: Tokenised, token: int, target: np.ndarray, at: int, room: int) -> int:
    """A long text loses its middle, as paths and addresses often differ only at their end."""
    tokens, kind = source.tokens, source.tokens.origins[token] & KIND_MASK
    if kind == NUMBER:
        return at
    if kind != CATEGORY and kind < WORD:
        return _write_bits(np.float64(tokens.values[token]).view(np.int64), target, at)
    text = source.cells.text if kind == CATEGORY else source.normal.text
    start, end = trim(text, tokens.spans[token, 0], tokens.spans[token, 1])
    if end - start > room:
        at = copy(text, start, start + room // 2, target, at)
        for byte in ELLIPSIS:
            target[at], at = byte, at + 1
        start = end - (room // 2 - len(ELLIPSIS))
    return copy(text, start, end, target, at)


@routine
def _name(table: Directory, entry: int, source: Tokenised, token: int) -> None:
    """Name a new entry, or a shared one whose key has just won."""
    shared = entry - len(table.keys)
    if shared < 0:
        names, texts = table.name_offsets[entry:], table.text_offsets[entry:]
        names[1] = _write_field(source, token, table.names, names[0], as_int(FIELD_BYTES))
        texts[1] = write_value(source, token, table.texts, texts[0], as_int(VALUE_BYTES))
    else:
        target = table.shared_names[shared]
        at = _write_field(source, token, target, as_int(0), as_int(SHARED_FIELD_BYTES))
        at = write_value(source, token, target, at, as_int(SHARED_VALUE_BYTES))
        table.shared_name_sizes[shared] = at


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
    key, is_rare = source.tokens.keys[token], source.tokens.values[token] == RARE
    entry, is_new = find(table, key, adds and not is_rare)
    if is_rare and (entry == UNKNOWN or not table.admitted[entry]):
        table.draws[0] += adds
        odds = TEXT_ODDS if source.tokens.origins[token] & KIND_MASK == CATEGORY else PAIR_ODDS
        if not adds or mix(np.uint64(table.draws[0])) % np.uint64(odds):
            return UNKNOWN
        entry, is_new = find(table, key, True)
        table.admitted[entry] = True
    if is_new or (adds and entry >= len(table.keys) and _vote(table, key)):
        _name(table, entry, source, as_int(token))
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
    last, mask = tokens.starts[len(adds)] - 1, np.uint64(len(categories.buckets) - 1)
    for token in tokens.items[tokens.starts[0] : min(tokens.starts[0] + LOOK_AHEAD, last + 1)]:
        prefetch(categories.buckets, tokens.keys[token] & mask)
    for row in range(len(adds)):
        for item in range(tokens.starts[row], tokens.starts[row + 1]):
            coming = np.uint32(tokens.items[np.uint64(min(item + LOOK_AHEAD, last))])
            prefetch(categories.buckets, tokens.keys[coming] & mask)
            prefetch(tokens.spans, 2 * as_int(coming))
            at, token = np.uint64(item), np.uint32(tokens.items[np.uint64(item)])
            if tokens.origins[token] & KIND_MASK == NUMBER:
                examples.entries[at] = _entry(numbers, source, token, adds[row])
                examples.values[at] = tokens.values[token]
            else:
                entry = _entry(categories, source, token, adds[row])
                examples.entries[at] = entry if entry == UNKNOWN else entry + first_category
                examples.values[at] = 1.0
