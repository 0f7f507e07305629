"""Tells an event's label, id, weight and time from its features."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamlin.events.batch import INSIDE_X, NOT_A_FEATURE, Batch, Cells
from streamlin.events.values import EXACT_INTEGERS, is_missing, number_of, timestamp_of
from streamlin.native.arrow import join_text, string_array
from streamlin.native.compile import as_int, inline, kernel
from streamlin.native.text import FNV_OFFSET, copy, hash_bytes, hash_name, trim, write_integer
from streamlin.settings.events import EventOptions

LABEL, ID, WEIGHT, TIME, FEATURE, FEATURE_IN_X = range(6)
MILLISECONDS_FROM = 1e11
"""A time this large would lie past the year 5000 in seconds, so it counts milliseconds."""


def name_keys(names: list[str]) -> np.ndarray:
    """For each name, its hash in any letter case and its hash as written."""
    keys = np.empty((len(names), 2), np.uint64)
    _hash_names(*join_text(names), keys)
    return keys


@kernel
def _hash_names(offsets: np.ndarray, text: np.ndarray, keys: np.ndarray) -> None:
    for index in range(len(keys)):
        start, end = as_int(offsets[index]), as_int(offsets[index + 1])
        keys[index, 0] = hash_name(text, start, end)
        keys[index, 1] = hash_bytes(FNV_OFFSET, text, start, end)


def role_keys(options: EventOptions) -> np.ndarray:
    names = [options.label, options.id, options.weight, options.time]
    keys = name_keys([name or "" for name in names])
    keys[[name is None for name in names]] = 0
    return keys


class _Found(NamedTuple):
    roles: np.ndarray
    """For each field: its role, and whether its name matches as written."""
    cells: np.ndarray
    """For each role and row: the cell that plays it, or -1."""
    has_fields: np.ndarray


def assign_roles(cells: Cells, keys: np.ndarray) -> tuple[Batch, np.ndarray]:
    """Take the roles' cells out of the features. Also say which rows have other fields left."""
    rows = len(cells.starts) - 1
    roles = np.empty((len(cells.name_offsets) - 1, 2), np.int8)
    found = _Found(roles, np.full((4, rows), -1), np.empty(rows, bool))
    _find(cells, keys, found)
    numbers = np.empty((2, rows))
    _read_numbers(cells, found.cells, numbers)
    ids, labels = _strings(cells, found.cells[ID]), _strings(cells, found.cells[LABEL])
    return Batch(cells, ids, labels, numbers[0], numbers[1], np.arange(rows), []), found.has_fields


def field_text(batch: Batch, name: str) -> pa.StringArray:
    """What each event holds in a field, spelled as an id would be; null where it is missing."""
    cells, wanted = batch.cells, name.removeprefix("x.").lower()
    fields = [index for index, own in enumerate(cells.names()) if own.lower() == wanted]
    places = np.flatnonzero(np.isin(cells.fields[: cells.starts[-1]], fields))
    found = np.full(len(batch), -1)
    found[np.searchsorted(cells.starts, places, "right") - 1] = places
    return _strings(cells, found)


@kernel
def _find(cells: Cells, keys: np.ndarray, found: _Found) -> None:
    roles, fields = found.roles, cells.fields
    for field in range(len(roles)):
        start, end = as_int(cells.name_offsets[field]), as_int(cells.name_offsets[field + 1])
        if start < end and cells.name_text[start] == INSIDE_X:
            roles[field, 0] = FEATURE_IN_X
            continue
        roles[field, 0], key = FEATURE, hash_name(cells.name_text, start, end)
        for role in range(len(keys) - 1, -1, -1):
            if key == keys[role, 0]:
                as_written = hash_bytes(FNV_OFFSET, cells.name_text, start, end) == keys[role, 1]
                roles[field, 0], roles[field, 1] = role, as_written
    for row in range(len(found.has_fields)):
        start, end = cells.starts[row], cells.starts[row + 1]
        inside = taken = 0
        for cell in range(start, end):
            role = roles[np.uint32(fields[np.uint64(cell)]), 0]
            inside += role == FEATURE_IN_X
            if role < FEATURE and (found.cells[role, row] < 0 or roles[fields[cell], 1]):
                found.cells[role, row] = cell
        if inside:
            for cell in range(start, end):
                if roles[fields[cell], 0] != FEATURE_IN_X:
                    fields[cell] = NOT_A_FEATURE
        for role in range(FEATURE):
            if found.cells[role, row] >= 0:
                fields[found.cells[role, row]] = NOT_A_FEATURE
                taken += 1
        found.has_fields[row] = end - start > taken


@inline
def _value(cells: Cells, cell: int) -> tuple[float, int, int]:
    """A cell's number and its trimmed text. Both are blank if the value is missing."""
    if cell < 0:
        return math.nan, 0, 0
    start, end = trim(cells.text, cells.offsets[cell], cells.offsets[cell + 1])
    return cells.numbers[cell], start, start if is_missing(cells.text, start, end) else end


@kernel
def _read_numbers(cells: Cells, found: np.ndarray, numbers: np.ndarray) -> None:
    """Weights and times: NaN if absent, and infinity if present but unreadable."""
    for role in (WEIGHT, TIME):
        for row in range(numbers.shape[1]):
            cell = found[role, row]
            number, start, end = _value(cells, cell)
            if start < end:
                number = number_of(cells.text, start, end)
                if role == TIME and math.isnan(number):
                    seconds, lead = timestamp_of(cells.text, start, end)
                    number = seconds - lead
                number = math.inf if math.isnan(number) else number
            elif role == WEIGHT and cell >= 0:
                start, end = trim(cells.text, cells.offsets[cell], cells.offsets[cell + 1])
                number = math.inf if start < end else number
            if role == TIME and number >= MILLISECONDS_FROM:
                number /= 1000
            numbers[role - WEIGHT, row] = number


def _strings(cells: Cells, found: np.ndarray) -> pa.StringArray:
    """Labels or ids as text, in which 7, 7.0 and "7.0" all read 7."""
    offsets = np.zeros(len(found) + 1, np.int32)
    text = np.empty(cells.offsets[cells.starts[-1]] + 21 * len(found), np.uint8)
    fractions = np.zeros(len(found), bool)
    _write_strings(cells, found, offsets, text, fractions)
    strings = string_array(offsets, text[: offsets[-1]].copy())
    if fractions.any():
        values = strings.to_pylist()
        for row in np.flatnonzero(fractions):
            values[row] = str(cells.numbers[found[row]])
        return pa.array(values, pa.string())
    return strings


@kernel
def _write_strings(
    cells: Cells, found: np.ndarray, offsets: np.ndarray, text: np.ndarray, fractions: np.ndarray
) -> None:
    at = 0
    for row in range(len(found)):
        number, start, end = _value(cells, found[row])
        if start < end:
            if end - start > 2 and cells.text[end - 2] == ord(".") and cells.text[end - 1] == 48:
                end -= 0 if math.isnan(number_of(cells.text, start, end)) else 2
            at = copy(cells.text, start, end, text, at)
        elif abs(number) <= EXACT_INTEGERS and number == math.floor(number):
            at = write_integer(np.uint64(abs(number)), number < 0, text, at)
        else:
            fractions[row] = math.isfinite(number)
        offsets[row + 1] = at
