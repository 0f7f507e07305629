"""Remembers the latest events that had an id, in a table of fixed size, to tell repeats."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from streamlin.events.batch import Batch
from streamlin.events.cells import Cells
from streamlin.events.examples import REJECTED, UNLABELLED
from streamlin.events.values import EXACT_INTEGERS, NINE, number_of
from streamlin.join.ledger import keys_of
from streamlin.native.arrow import string_array, strings_of
from streamlin.native.compile import as_int, inline, kernel, prefetch, routine
from streamlin.native.memory import aligned_zeros
from streamlin.native.text import hash_bytes, mix

BUCKETS, BUCKET_ITEMS = 1 << 17, 8
"""A new item pushes out the oldest of its bucket, on average a million events later."""
SAME_VALUES, WAS_LABELLED = 1, 2
"""Of the earlier event with a row's id: it had the row's values, and it stated its own label."""
KEY_MASK, VALUES_MASK, ONE = map(np.uint64, ((1 << 64) - (1 << 20), (1 << 20) - 2, 1))
"""An item is 44 bits of a key, 19 of a hash of the values, and whether the event had a label."""


class Identity(NamedTuple):
    """Hashes of each row."""

    keys: np.ndarray
    """Of its id, or 0 if it has none."""
    values: np.ndarray
    """Of all its fields that have no role, and its time: in any order, as numbers or as text."""

    @classmethod
    def of(cls, batch: Batch) -> "Identity":
        keys, values = keys_of(batch.ids), np.zeros(len(batch), np.uint64)
        if batch.ids.null_count < len(batch):
            cells, block = batch.cells, batch.block
            names = (
                keys_of(string_array(cells.name_offsets, cells.name_text)),
                _keys_of_names(block.names),
            )
            _add_cells(cells, names[0], np.empty(len(cells.fields), np.uint64), values)
            _add_block(block.values, names[1], values)
        return cls(keys, values)


@functools.lru_cache(16)
def _keys_of_names(names: tuple[str, ...]) -> np.ndarray:
    return keys_of(strings_of(names))


@inline
def _hash_number(name: np.uint64, number: float) -> np.uint64:
    return mix(name ^ np.float64(number).view(np.uint64)) * np.uint64(number == number)


@routine
def _exact_number(text: np.ndarray, start: int, end: int) -> float:
    """A long id would lose digits as a number."""
    number = number_of(text, start, end)
    return number if abs(number) < EXACT_INTEGERS else math.nan


@kernel
def _add_cells(cells: Cells, names: np.ndarray, hashes: np.ndarray, sums: np.ndarray) -> None:
    text, one = cells.text, np.uint64(1)
    for value in range(np.uint64(len(hashes))):
        name, number = names[np.uint32(cells.fields[value])], cells.numbers[value]
        start, end = as_int(cells.offsets[value]), as_int(cells.offsets[value + one])
        if start < end:
            number = _exact_number(text, start, end) if text[np.uint64(start)] <= NINE else math.nan
        is_text = start < end and number != number
        hashes[value] = (
            hash_bytes(name, text, start, end) if is_text else _hash_number(name, number)
        )
    for row in range(np.uint64(len(sums))):
        total = np.uint64(0)
        for item in range(np.uint64(cells.starts[row]), np.uint64(cells.starts[row + one])):
            total += hashes[np.uint32(cells.items[item])]
        sums[row] = total


@kernel
def _add_block(block: np.ndarray, names: np.ndarray, sums: np.ndarray) -> None:
    rows, columns = np.uint64(len(sums)), np.uint64(len(names))
    if block.strides[0] < block.strides[1]:
        for column in range(columns):
            for row in range(rows):
                sums[row] += _hash_number(names[column], block[row, column])
    else:
        for row in range(rows):
            for column in range(columns):
                sums[row] += _hash_number(names[column], block[row, column])


@kernel
def _remember(
    table: np.ndarray, rows: Identity, labels: np.ndarray, stated: np.ndarray, found: np.ndarray
) -> None:
    """A late label is looked up and not remembered."""
    for row, key in enumerate(rows.keys):
        coming = rows.keys[min(row + 16, len(labels) - 1)]
        prefetch(table, as_int(coming % np.uint64(BUCKETS)) * BUCKET_ITEMS)
        if not key or labels[row] == REJECTED:
            continue
        bucket, place, is_found = table[key % np.uint64(BUCKETS)], BUCKET_ITEMS - 1, False
        for index in range(BUCKET_ITEMS):
            if not (bucket[index] ^ key) & KEY_MASK:
                place, is_found = index, True
        values, was_labelled = rows.values[row] & VALUES_MASK, is_found and bucket[place] & ONE > 0
        if is_found:
            is_same = bucket[place] & VALUES_MASK == values
            found[row] = SAME_VALUES * is_same + WAS_LABELLED * was_labelled
        if stated[row]:
            for index in range(place, 0, -1):
                bucket[index] = bucket[index - 1]
            bucket[0] = (
                key & KEY_MASK | values | np.uint64(was_labelled or labels[row] != UNLABELLED)
            )


class Repeats:
    def __init__(self, has_unique_ids: bool) -> None:
        """Unless ids are unique, events with one id and other values have nothing in common."""
        self._has_unique_ids = has_unique_ids
        self._table: np.ndarray | None = None

    def _buckets(self) -> np.ndarray:
        if self._table is None:
            self._table = aligned_zeros((BUCKETS, BUCKET_ITEMS), np.uint64, is_scattered=True)
        return self._table

    def remember(self, rows: Identity, labels: np.ndarray, stated: np.ndarray) -> np.ndarray:
        """Take the rows in turn, and return what was remembered of each."""
        found = np.zeros(len(labels), np.uint8)
        if rows.keys.any():
            values = rows.values + labels.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
            keys = rows.keys if self._has_unique_ids else (rows.keys ^ values) * (rows.keys > 0)
            _remember(self._buckets(), Identity(keys, values), labels, stated, found)
        return found

    def freeze(self) -> dict[str, Any]:
        if self._table is None:
            return {}
        used = np.flatnonzero(self._table[:, 0]).astype(np.int32)
        return {"buckets": used, "items": self._table.take(used, axis=0)}

    def restore(self, state: dict[str, Any]) -> None:
        if state:
            self._buckets()[state["buckets"]] = state["items"]
