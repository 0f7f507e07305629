"""Nested events, as `msgpack.encode` writes them, to cells."""

import math
from typing import NamedTuple

import numpy as np

from streamlin.decode.msgpack import (
    ARRAY,
    INTEGER,
    MAP,
    NUMBER,
    OTHER,
    STRING,
    UNSIGNED,
    read_item,
    write_item,
)
from streamlin.decode.slices import count_names
from streamlin.events.batch import LABEL_SEPARATOR
from streamlin.events.cells import INSIDE_X, Cells
from streamlin.events.limits import (
    MAX_DEPTH,
    MAX_FIELDS,
    MAX_NAME_BYTES,
    MEAN_NAME_BYTES,
    SPARE_NAME_BYTES,
)
from streamlin.events.values import EXACT_INTEGERS, is_missing, may_be_json, number_of
from streamlin.native.compile import as_int, inline, kernel, routine
from streamlin.native.text import (
    FNV_OFFSET,
    INTEGER_BYTES,
    append_text,
    copy,
    hash_bytes,
    hash_name,
    trim,
    word_at,
)

DONE, OUT_OF_ROOM, NOT_AN_OBJECT, TOO_LARGE, NOT_PLAIN, BAD_LABEL, HOLDS_JSON = range(7)
"""The outcomes of an event. With HOLDS_JSON it is done too, but a text may need to be unfolded."""
SEPARATOR = ord(LABEL_SEPARATOR)
LEFT, INDEX, NAME_END, KIND = range(4)


class Walk(NamedTuple):
    """Working memory of `flatten_event`."""

    path: np.ndarray
    stack: np.ndarray
    """For each open container: items LEFT, the next INDEX, its NAME_END in `path`, its KIND."""
    names: np.ndarray
    """A hash table of 1 + the index of each name in the cells. Its last item counts them."""

    @classmethod
    def empty(cls, names: int) -> "Walk":
        return cls(
            np.empty(MAX_NAME_BYTES + 32, np.uint8),
            np.empty((MAX_DEPTH, 4), np.int64),
            np.zeros((2 << names.bit_length()) + 1, np.int32),
        )


@inline
def _is_name(cells: Cells, field: int, path: np.ndarray, size: int) -> bool:
    start = cells.name_offsets[field]
    if cells.name_offsets[field + 1] - start != size:
        return False
    at = 0
    while at < size and word_at(cells.name_text, start + at, start + size) == word_at(
        path, at, size
    ):
        at += 8
    return at >= size


@inline
def _intern(cells: Cells, walk: Walk, size: int, guess: int) -> int:
    """The index of the name walk.path[:size], added if it is new; -1 if there is no room."""
    table, count = walk.names, as_int(walk.names[-1])
    if guess < count and _is_name(cells, guess, walk.path, size):
        return guess
    mask = len(table) - 2
    place = np.int64(hash_bytes(FNV_OFFSET, walk.path, 0, size)) & mask
    while table[place]:
        if _is_name(cells, table[place] - 1, walk.path, size):
            return table[place] - 1
        place = (place + 1) & mask
    start = as_int(cells.name_offsets[count])
    if count + 1 == len(cells.name_offsets) or start + size > len(cells.name_text):
        return -1
    cells.name_offsets[count + 1] = copy(walk.path, 0, size, cells.name_text, start)
    table[place] = table[-1] = count + 1
    return count


@routine
def _is_indicator(blob: np.ndarray, at: int, size: int) -> bool:
    """Whether an array holds a 0 or a 1 for each of several classes."""
    for _ in range(size):
        kind, value, number, at = read_item(blob, at)
        if not (0 <= value <= 1 if kind == INTEGER else number == 0 or number == 1):
            return False
    return size > 1


@routine
def _write_labels(
    blob: np.ndarray, at: int, size: int, text: np.ndarray, end: int
) -> tuple[int, int]:
    """Append an array of labels to the text. Return its end or minus a fault, and the array's."""
    start, is_indicator = end, _is_indicator(blob, at, size)
    for place in range(size):
        kind, value, number, at = read_item(blob, at)
        if kind == NUMBER and abs(number) <= EXACT_INTEGERS and number == math.floor(number):
            kind, value = INTEGER, np.int64(number)
        if kind not in (INTEGER, UNSIGNED, STRING):
            return -NOT_PLAIN if kind == OTHER else -BAD_LABEL, at
        if len(text) - end <= INTEGER_BYTES + (value if kind == STRING else 0):
            return -OUT_OF_ROOM, at
        if is_indicator and not value:
            continue
        text[end], end = SEPARATOR, end + (end > start)
        if kind == STRING:
            end, at = append_text(blob, at, at + value, text, end), at + value
        else:
            end = write_item(kind, place if is_indicator else value, text, end)
    if end == start:
        text[end], end = SEPARATOR, end + 1
    return end, at


@routine
def _is_category(blob: np.ndarray, start: int, end: int) -> bool:
    start, end = trim(blob, start, end)
    return math.isnan(number_of(blob, start, end)) and not is_missing(blob, start, end)


@inline
def _name_item(blob: np.ndarray, at: int, walk: Walk, depth: int) -> tuple[int, int]:
    """Put the name of the next item in walk.path. Return its size, or minus a fault, and the
    place of the item's value. Categories in an array take the array's own name."""
    path, parent = walk.path, walk.stack[depth]
    size = parent[NAME_END]
    kind, value, _, after = read_item(blob, at)
    if parent[KIND] == ARRAY:
        parent[INDEX] += 1
        if kind == STRING and _is_category(blob, after, after + value):
            return size, at
        kind, value, after = INTEGER, parent[INDEX] - 1, at
    if depth and not (size == 1 and path[0] == INSIDE_X):
        path[size] = ord(".")
        size += 1
    if kind == STRING:
        if size + value > MAX_NAME_BYTES:
            return -TOO_LARGE, at
        return append_text(blob, after, after + value, path, size), after + value
    if kind != INTEGER and kind != UNSIGNED:
        return -NOT_PLAIN, at
    size = write_item(kind, value, path, size)
    return size if size <= MAX_NAME_BYTES else -TOO_LARGE, after


@routine
def flatten_event(
    blob: np.ndarray, at: int, label_key: np.uint64, walk: Walk, cells: Cells, row: int
) -> int:
    """Append the event at blob[at:] to the cells as `row`, and return its outcome."""
    stack, path, cell = walk.stack, walk.path, cells.starts[row]
    kind, value, number, at = read_item(blob, at)
    if kind != MAP:
        return NOT_AN_OBJECT
    stack[0, LEFT], stack[0, NAME_END], stack[0, KIND] = value, 0, MAP
    depth, field, name_room, outcome = 0, -1, SPARE_NAME_BYTES, DONE
    while depth >= 0:
        if stack[depth, LEFT] == 0:
            depth -= 1
            continue
        stack[depth, LEFT] -= 1
        size, at = _name_item(blob, at, walk, depth)
        if size < 0:
            return -size
        kind, value, number, at = read_item(blob, at)
        is_outside = kind == ARRAY and not (size and path[0] == INSIDE_X)
        is_labels = is_outside and hash_name(path, np.int64(0), size) == label_key
        if kind in (ARRAY, MAP) and not is_labels:
            if depth == 0 and size == 1 and path[0] | 32 == ord("x"):
                path[0] = INSIDE_X
            if value:
                depth += 1
                if depth == MAX_DEPTH:
                    return TOO_LARGE
                stack[depth, LEFT], stack[depth, INDEX] = value, 0
                stack[depth, NAME_END], stack[depth, KIND] = size, kind
                continue
        if kind == OTHER:
            return NOT_PLAIN
        name_room += MEAN_NAME_BYTES - size
        if cell - cells.starts[row] == MAX_FIELDS or name_room < 0:
            return TOO_LARGE
        end, field = as_int(cells.offsets[cell]), _intern(cells, walk, size, field + 1)
        room = len(cells.text) - end
        if (
            field < 0
            or cell == len(cells.fields)
            or room < INTEGER_BYTES + (value if kind == STRING else 0)
        ):
            return OUT_OF_ROOM
        if kind == STRING:
            outcome = HOLDS_JSON if may_be_json(blob, at, at + value) else outcome
            end, at = append_text(blob, at, at + value, cells.text, end), at + value
        elif is_labels:
            end, at = _write_labels(blob, at, value, cells.text, end)
            if end < 0:
                return -end
        elif kind in (INTEGER, UNSIGNED):
            if (-EXACT_INTEGERS if kind == INTEGER else 0) <= value <= EXACT_INTEGERS:
                number = float(value)
            else:  # As text, a long id keeps every digit.
                end = write_item(kind, value, cells.text, end)
        cells.fields[cell], cells.numbers[cell], cells.offsets[cell + 1] = field, number, end
        cells.items[cell], cell = cell, cell + 1
    cells.starts[row + 1] = cell
    return outcome


@kernel
def _flatten(
    blob: np.ndarray,
    starts: np.ndarray,
    label_key: np.uint64,
    walk: Walk,
    cells: Cells,
    faults: np.ndarray,
) -> bool:
    for row in range(len(faults)):
        outcome = flatten_event(blob, starts[row], label_key, walk, cells, row)
        faults[row] = DONE if outcome == HOLDS_JSON else outcome
        if faults[row] == OUT_OF_ROOM:
            return False
        if faults[row] != DONE:
            cells.starts[row + 1] = cells.starts[row]
    return True


def flatten(events: list[bytes], label_key: np.uint64) -> tuple[Cells, np.ndarray]:
    """The cells of encoded events, and for each event DONE or the fault that left it empty."""
    blob = np.frombuffer(b"".join(events), np.uint8)
    sizes = np.fromiter(map(len, events), np.int64, len(events))
    starts, faults = np.cumsum(sizes) - sizes, np.empty(len(events), np.int8)
    room, names = len(blob) + 64, 4096
    while True:
        cells = Cells.empty(len(events), room // 4, room, names, names * 32)
        walk = Walk.empty(names)
        is_done = _flatten(blob, starts, label_key, walk, cells, faults)
        count_names(int(walk.names[-1]), int(cells.name_offsets[walk.names[-1]]), is_done)
        if is_done:
            return _filled(cells, walk.names[-1]), faults
        room, names = room * 2, names * 4


def _filled(cells: Cells, names: int) -> Cells:
    values = cells.starts[-1]
    return Cells(
        cells.starts,
        cells.items[:values],
        cells.fields[:values],
        cells.numbers[:values],
        cells.offsets[: values + 1],
        cells.text[: cells.offsets[values]],
        cells.name_offsets[: names + 1],
        cells.name_text[: cells.name_offsets[names]],
    )
