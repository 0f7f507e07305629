"""Gives each feature an entry: its own while there is room, and a shared one after that."""

from typing import Any, NamedTuple

import numpy as np

from streamlin.events.batch import Cells
from streamlin.events.examples import UNKNOWN
from streamlin.features.fields import FLAGS, POLYNOMIAL, Fields, name_span
from streamlin.features.tokens import CATEGORY, DIGITS, KIND_BITS, NUMBER, WORD, Tokens
from streamlin.native.compile import as_int, inline, kernel, prefetch, routine
from streamlin.native.text import copy

ENTRY_BITS = np.uint64(26)
ENTRY_MASK = np.uint64((1 << 26) - 1)
FIELD_BYTES, VALUE_BYTES = 120, 60
"""Longer names are cut, for display only."""
NAME_BYTES = 2 + FIELD_BYTES + VALUE_BYTES
LOOK_AHEAD = 48

COUNT, START, END, FIRST_SLOT, STRIDE = range(5)
"""A table's extent: its COUNT of keys, and the slots in use. Entry i has STRIDE slots."""


class Table(NamedTuple):
    """Three quarters of the entries belong to one key each. Later keys share the last quarter.

    The arrays have their full size from the start; the system backs only the pages in use.
    """

    places: np.ndarray
    """Open addressing. An item is the high bits of a key, and 1 + its entry."""
    keys: np.ndarray
    name_offsets: np.ndarray
    names: np.ndarray
    """For each entry: its kind, the size of its field's name, that name, and its value."""
    sides: np.ndarray
    """The cross flags of each entry."""
    extent: np.ndarray

    @classmethod
    def empty(cls, capacity: int, extent: np.ndarray) -> "Table":
        exact = capacity * 3 // 4
        return cls(
            np.zeros(2 << (capacity - 1).bit_length(), np.uint64),
            np.zeros(exact, np.uint64),
            np.zeros(exact + 1, np.int64),
            np.zeros(exact * NAME_BYTES, np.uint8),
            np.zeros(capacity, np.int64),
            extent,
        )

    @property
    def capacity(self) -> int:
        return len(self.sides)

    @property
    def used(self) -> int:
        """Entries from here on have never been handed out."""
        return self.capacity if self.extent[COUNT] == len(self.keys) else int(self.extent[COUNT])

    def name(self, entry: int) -> bytes:
        return self.names[self.name_offsets[entry] : self.name_offsets[entry + 1]].tobytes()

    def freeze(self) -> dict[str, np.ndarray]:
        """Views, not copies: what has been written never changes."""
        count = self.extent[COUNT]
        return {
            "keys": self.keys[:count],
            "name_offsets": self.name_offsets[: count + 1],
            "names": self.names[: self.name_offsets[count]],
            "sides": self.sides[:count],
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        for name, array in state.items():
            getattr(self, name)[: len(array)] = array
        _index_keys(self, len(state["keys"]))


@inline
def find(table: Table, key: np.uint64, add: bool) -> tuple[Any, bool]:
    """The key's entry or UNKNOWN, and whether it is new. The caller must name a new one."""
    mask = np.uint64(len(table.places) - 1)
    place = key & mask
    while table.places[place]:
        item = table.places[place]
        if (item ^ key) >> ENTRY_BITS == 0:
            return np.int64(item & ENTRY_MASK) - 1, False
        place = (place + np.uint64(1)) & mask
    entry = table.extent[COUNT]
    if entry == len(table.keys):
        shared = np.uint64(len(table.sides) - entry)
        return entry + np.int64((key >> np.uint64(32)) * shared >> np.uint64(32)), False
    if not add:
        return UNKNOWN, False
    table.places[place] = key & ~ENTRY_MASK | np.uint64(entry + 1)
    table.keys[entry], table.extent[COUNT] = key, entry + 1
    used = entry + 1 if entry + 1 < len(table.keys) else len(table.sides)
    table.extent[END] = max(
        table.extent[END], table.extent[FIRST_SLOT] + used * table.extent[STRIDE]
    )
    return entry, True


@kernel
def _index_keys(table: Table, count: int) -> None:
    for entry in range(count):
        find(table, table.keys[entry], True)


@routine
def write_bits(bits: int, target: np.ndarray, at: int) -> int:
    """Write 64 bits, the lowest byte first, and return where they end."""
    for step in range(8):
        target[at + step] = bits >> 8 * step & 255
    return at + 8


@routine
def _name(table: Table, entry: int, cells: Cells, fields: Fields, tokens: Tokens, at: int) -> None:
    field, kind = tokens.origins[at] >> KIND_BITS, tokens.origins[at] & (1 << KIND_BITS) - 1
    start, end = name_span(cells, field)
    end, place = min(end, start + FIELD_BYTES), table.name_offsets[entry]
    table.names[place], table.names[place + 1] = kind, end - start
    place = copy(cells.name_text, start, end, table.names, place + 2)
    if kind in (CATEGORY, WORD):
        start, end = as_int(tokens.spans[at, 0]), as_int(tokens.spans[at, 1])
        place = copy(cells.text, start, min(end, start + VALUE_BYTES), table.names, place)
    elif kind != NUMBER:
        place = write_bits(np.float64(tokens.values[at]).view(np.int64), table.names, place)
    table.name_offsets[entry + 1] = place
    table.sides[entry] = fields.facts[field, FLAGS] | (POLYNOMIAL if kind < DIGITS else 0)


@kernel
def look_up(
    tables: tuple[Table, Table],
    source: tuple[Cells, Fields, Tokens],
    adds: np.ndarray,
    entries: np.ndarray,
) -> None:
    """Find each token's entry, adding those of the rows flagged in `adds`.

    Numbers have the first table, so that a flood of categories cannot crowd them out. The
    entries of categories follow those of numbers.
    """
    (numbers, categories), (cells, fields, tokens) = tables, source
    last, mask = tokens.starts[len(adds)] - 1, np.uint64(len(categories.places) - 1)
    for row in range(len(adds)):
        for token in range(tokens.starts[row], tokens.starts[row + 1]):
            at, coming = np.uint64(token), np.uint64(min(token + LOOK_AHEAD, last))
            prefetch(categories.places, tokens.keys[coming] & mask)
            if tokens.origins[at] & (1 << KIND_BITS) - 1 == NUMBER:
                entry, is_new = find(numbers, tokens.keys[at], adds[row])
                if is_new:
                    _name(numbers, entry, cells, fields, tokens, token)
                entries[at] = entry
            else:
                entry, is_new = find(categories, tokens.keys[at], adds[row])
                if is_new:
                    _name(categories, entry, cells, fields, tokens, token)
                entries[at] = entry if entry == UNKNOWN else entry + len(numbers.sides)
