"""The ledger: a numbered note for each event that waits and for each label, in order of arrival.

Notes are only ever added, and the newest note of an id says how that id stands. An index in memory
leads to it. The index is never saved: reading the notes again gives it back.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
import pyarrow as pa

from streamlin.join.pages import PageTable, address_of, expect_word
from streamlin.native.arrow import text_of
from streamlin.native.compile import as_int, inline, intrinsic, kernel, prefetch
from streamlin.native.text import FNV_OFFSET, hash_bytes

EVENT, EARLY, HELD, LEARNED, NO_NOTE, DELAYED = range(6)
"""The kinds of note: an event; a label that lacks its event, is not yet learned, or is; none; and
an event whose own label --label-delay hides. In place of a key, that has the count of arrivals."""
NOTE = np.dtype(
    {
        "names": ["key", "time", "position", "weight", "size", "back", "label", "kind"],
        "formats": ["<u8", "<f8", "<i8", "<f8", "<u4", "<u4", "<i2", "<i2"],
        "offsets": [0, 8, 16, 16, 24, 24, 28, 30],
    }
)
"""An event has the position and size of its features. In their place a label has its weight, and
how many notes back its event is."""
NOTE_WORDS = NOTE.itemsize // 4
NUMBER_MASK = np.uint64(0xFFFF_FFFF)
_NOTE_TYPE = numba.from_dtype(NOTE)

CURSORS = np.dtype([(name, "<i8") for name in ("start", "kept", "expired", "end", "ids")])
"""Notes before `start` are forgotten. Events before `kept` are done with, and notes before
`expired` are past the age. `ids` counts those that have a note."""


class Ledger(NamedTuple):
    table: PageTable
    cursors: np.ndarray
    places: np.ndarray
    """The index, by open addressing. An item is half of a key, and a note's number less `base`."""
    base: int
    filled: np.ndarray
    """How many items of the index are in use, those of forgotten notes too."""


def keys_of(ids: pa.StringArray) -> np.ndarray:
    """The hash of each id, or 0 for none."""
    keys = np.zeros(len(ids), np.uint64)
    _hash_ids(*text_of(ids), keys)
    return keys


@kernel
def _hash_ids(offsets: np.ndarray, text: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(keys)):
        if offsets[row] < offsets[row + 1]:
            keys[row] = hash_bytes(FNV_OFFSET, text, as_int(offsets[row]), as_int(offsets[row + 1]))


@intrinsic
def _note_at(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(_NOTE_TYPE))

    return _NOTE_TYPE(numba.intp), generate


@inline
def note_of(ledger: Ledger, number: int) -> Any:
    return _note_at(address_of(ledger.table, number * NOTE_WORDS))


@inline
def _home(ledger: Ledger, key: np.uint64) -> np.uint64:
    return (key & NUMBER_MASK) * np.uint64(len(ledger.places)) >> np.uint64(32)


@inline
def expect(ledger: Ledger, key: np.uint64) -> None:
    """Say that this key will be looked up soon."""
    prefetch(ledger.places, _home(ledger, key))


@inline
def expect_note(ledger: Ledger, key: np.uint64) -> None:
    """The same, a little later, for the note that the key's first place leads to."""
    item = ledger.places[_home(ledger, key)]
    number = ledger.base + as_int(item & NUMBER_MASK)
    if item ^ key <= NUMBER_MASK and number >= ledger.cursors[0].start:
        expect_word(ledger.table, number * NOTE_WORDS)


@inline
def find(ledger: Ledger, key: np.uint64) -> tuple[int, int]:
    """The key's place in the index, and the number of its newest note or -1."""
    place = _home(ledger, key)
    while ledger.places[place]:
        item = ledger.places[place]
        if item ^ key <= NUMBER_MASK:
            number = ledger.base + as_int(item & NUMBER_MASK)
            if number >= ledger.cursors[0].start and note_of(ledger, number).key == key:
                return as_int(place), number
        place += np.uint64(1)
        if place == np.uint64(len(ledger.places)):
            place = np.uint64(0)
    return as_int(place), -1


@inline
def newest_at(ledger: Ledger, number: int) -> int:
    """The newest note with the id of this one, for a cursor that passes over the notes."""
    expect(ledger, note_of(ledger, min(number + 8, ledger.cursors[0].end - 1)).key)
    return find(ledger, note_of(ledger, number).key)[1]


@inline
def _point(ledger: Ledger, place: int, key: np.uint64, number: int) -> bool:
    """Make a note the newest of its key. Return whether it is also the only one."""
    is_new = ledger.places[place] == 0
    ledger.places[place] = key & ~NUMBER_MASK | np.uint64(number - ledger.base)
    ledger.filled[0] += is_new
    return is_new


@inline
def add_note(ledger: Ledger, key: np.uint64, time: float, kind: int) -> Any:
    cursors = ledger.cursors[0]
    note = note_of(ledger, cursors.end)
    note.key, note.time, note.kind, note.label = key, time, kind, 0
    if kind < NO_NOTE:
        cursors.ids += _point(ledger, find(ledger, key)[0], key, cursors.end)
    cursors.end += 1
    return note


@inline
def forget(ledger: Ledger) -> None:
    cursors = ledger.cursors[0]
    if note_of(ledger, cursors.start).kind < NO_NOTE:
        cursors.ids -= newest_at(ledger, cursors.start) == cursors.start
    cursors.start += 1


@kernel
def index_notes(ledger: Ledger, start: int, end: int) -> None:
    for number in range(start, end):
        expect(ledger, note_of(ledger, min(number + 16, end - 1)).key)
        note = note_of(ledger, number)
        if note.kind < NO_NOTE:
            _point(ledger, find(ledger, note.key)[0], note.key, number)
