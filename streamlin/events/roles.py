"""Tells an event's label, id, weight and time from its features, and reads any field by name."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamlin.events.batch import Batch
from streamlin.events.cells import BESIDE_X, INSIDE_X, IS_TIME, Block, Cells, unmarked
from streamlin.events.values import EXACT_INTEGERS, ZERO, is_missing, number_of, time_of
from streamlin.names import FieldName, folded
from streamlin.native.arrow import join_text, string_array
from streamlin.native.compile import as_int, inline, kernel
from streamlin.native.text import (
    FNV_OFFSET,
    INTEGER_BYTES,
    copy,
    hash_bytes,
    hash_name,
    trim,
    write_integer,
)
from streamlin.settings.events import EventOptions

LABEL, ID, WEIGHT, TIME, FEATURE, FEATURE_IN_X = range(6)
WANTED = np.dtype([("role", "<i8"), ("is_inside", "<i8"), ("keys", "<u8", 2)])


def name_keys(names: Iterable[str]) -> np.ndarray:
    """For each name, its hash in any letter case and its hash as written."""
    offsets, text = join_text(names)
    keys = np.empty((len(offsets) - 1, 2), np.uint64)
    _hash_names(offsets, text, keys)
    return keys


@kernel
def _hash_names(offsets: np.ndarray, text: np.ndarray, keys: np.ndarray) -> None:
    for index in range(len(keys)):
        start, end = as_int(offsets[index]), as_int(offsets[index + 1])
        keys[index, 0] = hash_name(text, start, end)
        keys[index, 1] = hash_bytes(FNV_OFFSET, text, start, end)


@kernel
def _match_names(
    offsets: np.ndarray, text: np.ndarray, wanted: np.ndarray, roles: np.ndarray
) -> None:
    for index in range(len(roles)):
        start, end = as_int(offsets[index]), as_int(offsets[index + 1])
        key, is_inside = hash_name(text, start, end), start < end and text[start] == INSIDE_X
        roles[index, 0], roles[index, 1] = FEATURE + is_inside, False
        for one in wanted:
            if one.keys[0] == key and one.is_inside == is_inside:
                is_exact = one.keys[1] == hash_bytes(FNV_OFFSET, text, start, end)
                roles[index, 0], roles[index, 1] = one.role, is_exact


class FoundRoles(NamedTuple):
    values: np.ndarray
    """For each role and event: the value that plays it, or -1."""
    has_fields: np.ndarray
    """For each event: whether it has a field without a role."""
    beside_x: np.ndarray
    """For each event: whether it has `x`, and beside it such a field."""


class Roles:
    def __init__(self, options: EventOptions) -> None:
        """Only a name that starts with `x.` reaches inside `x`, and never the label's: any other
        field in there is a feature, even if it is called `id` or `y`."""
        names = [options.label, options.id, options.weight, options.time]
        self.label_key = name_keys([options.label])[0, 0]
        wanted = [(role, False, name) for role, name in enumerate(names) if name is not None]
        wanted += [
            (role, True, chr(INSIDE_X) + name.strip()[2:])
            for role, _, name in wanted
            if role != LABEL and folded(name).startswith("x.")
        ]
        # If two roles name one field, the earlier role is written last and keeps it.
        keyed = [(role, inside, name_keys([name])[0]) for role, inside, name in sorted(wanted)]
        self._wanted = np.array(keyed[::-1], WANTED)

    def of_names(self, offsets: np.ndarray, text: np.ndarray) -> np.ndarray:
        """For each name: its role, and whether it is spelled exactly as in the options."""
        roles = np.empty((len(offsets) - 1, 2), np.int8)
        _match_names(offsets, text, self._wanted, roles)
        return roles

    def are_features(self, names: Sequence[str]) -> np.ndarray:
        """For an event that has all these fields: which of them are its features."""
        roles = self.of_names(*join_text(names))[:, 0]
        return roles == (FEATURE_IN_X if FEATURE_IN_X in roles else FEATURE)

    def find(self, cells: Cells, block: Block) -> tuple[Cells, FoundRoles, tuple[str, ...]]:
        """Take the roles' values out of the cells, in place, and name their fields too.

        No column of the block has a role or lies beside `x`. The time stays, marked, since it
        gives features of its own.
        """
        rows, roles = len(block.values), self.of_names(cells.name_offsets, cells.name_text)
        has_x = bool(block.names) and block.names[0][:1] == chr(INSIDE_X)
        has_fields = np.full(rows, bool(block.names))
        found = FoundRoles(np.full((FEATURE, rows), -1), has_fields, np.empty(rows, bool))
        _find(cells, roles, has_x, found)
        cells, roles = cells._replace(items=cells.items[: cells.starts[-1]]), roles[:, 0]
        names = string_array(cells.name_offsets, cells.name_text)
        role_fields = np.flatnonzero(roles < FEATURE)
        role_names = tuple(unmarked(names[field].as_py() or "") for field in role_fields)
        if len(times := np.flatnonzero(roles == TIME)):
            cells = _marked(cells, times, IS_TIME)
        if found.beside_x.any():
            cells = _set_aside(cells, (roles != FEATURE_IN_X) & (roles != TIME), found.beside_x)
        return cells, found, role_names


@kernel
def _find(cells: Cells, roles: np.ndarray, has_x: bool, found: FoundRoles) -> None:
    """Note the values that have a role, and close the gaps that they leave among the items."""
    start = kept = np.uint64(0)
    for row in range(len(found.has_fields)):
        end, inside, others = np.uint64(cells.starts[row + 1]), 0, 0
        for cell in range(start, end):
            value = cells.items[cell]
            field = np.uint32(cells.fields[np.uint32(value)])
            role = roles[field, 0]
            inside, others = inside + (role == FEATURE_IN_X), others + (role >= FEATURE)
            if role < FEATURE and (found.values[role, row] < 0 or roles[field, 1]):
                # Of two fields that differ in letter case alone, the other is a feature.
                value, found.values[role, row] = found.values[role, row], value
                others += value >= 0
                if role == TIME:
                    value = found.values[role, row]
            else:
                others += role < FEATURE
            cells.items[kept] = value
            kept += np.uint64(value >= 0)
        found.has_fields[row] |= others > 0
        found.beside_x[row] = (has_x or inside > 0) and others > inside
        kept = kept if found.has_fields[row] else np.uint64(cells.starts[row])
        start, cells.starts[row + 1] = end, kept


def _marked(cells: Cells, fields: np.ndarray, mark: int) -> Cells:
    """Give some names this mark, in the place of any other."""
    names = cells.marked_names()
    for field in fields:
        names[field] = chr(mark) + unmarked(names[field])
    return cells.with_names(names)


def _set_aside(cells: Cells, is_beside: np.ndarray, rows: np.ndarray) -> Cells:
    """Give the values beside `x` marked names. They are no features, but can be segments."""
    values = cells.items[np.repeat(rows, np.diff(cells.starts))]
    values = values[is_beside[cells.fields[values]]]
    names, beside = cells.marked_names(), np.flatnonzero(is_beside)
    cells.fields[values] = len(names) + np.searchsorted(beside, cells.fields[values])
    return cells.with_names([*names, *(chr(BESIDE_X) + names[field] for field in beside)])


def batch_of(cells: Cells, block: Block, found: FoundRoles, role_names: tuple[str, ...]) -> Batch:
    rows = len(block.values)
    numbers = np.full((2, rows), math.nan)
    if found.values[WEIGHT:].max(initial=-1) >= 0:
        _read_numbers(cells, found.values, numbers)
    ids = _strings(cells, found.values[ID])
    labels = _strings(cells, found.values[LABEL], keeps_missing=True)
    return Batch(cells, block, ids, labels, numbers[0], numbers[1], np.arange(rows), [], role_names)


def field_text(batch: Batch, name: str) -> pa.StringArray:
    """What each event holds in a field, spelled as an id would be; null where it is missing."""
    return _strings(*field_values(batch, name))


def field_values(batch: Batch, name: str) -> tuple[Cells, np.ndarray]:
    """Cells that hold a field, and for each event the index of its value in them, or -1."""
    wanted = FieldName(name)

    def matching(names: Iterable[str]) -> list[int]:
        return [index for index, own in enumerate(names) if FieldName(own) == wanted]

    cells = batch.cells.with_block(batch.block.columns(matching(batch.block.names)))
    is_wanted = np.zeros(len(cells.name_offsets), bool)
    is_wanted[matching(cells.marked_names())] = True
    is_present = (np.diff(cells.offsets) > 0) | ~np.isnan(cells.numbers)
    indices = np.flatnonzero((is_wanted[cells.fields] & is_present)[cells.items])
    values = np.full(len(batch), -1)
    values[np.searchsorted(cells.starts, indices, "right") - 1] = cells.items[indices]
    return cells, values


@inline
def _value(cells: Cells, value: int, keeps_missing: bool) -> tuple[float, int, int]:
    """A value's number and its trimmed text. Both are blank if it is missing."""
    if value < 0:
        return math.nan, 0, 0
    start, end = trim(cells.text, cells.offsets[value], cells.offsets[value + 1])
    is_blank = not keeps_missing and is_missing(cells.text, start, end)
    return cells.numbers[value], start, start if is_blank else end


@kernel
def _read_numbers(cells: Cells, values: np.ndarray, numbers: np.ndarray) -> None:
    """Weights and times: NaN if absent, and infinity if present but unreadable."""
    for role in (WEIGHT, TIME):
        for row in range(numbers.shape[1]):
            number, start, end = _value(cells, values[role, row], role == WEIGHT)
            if role == TIME:
                seconds, lead = time_of(number, cells.text, start, end)
                number = seconds - lead
            elif start < end:
                number = number_of(cells.text, start, end)
            numbers[role - WEIGHT, row] = math.inf if start < end and math.isnan(number) else number


def _strings(cells: Cells, values: np.ndarray, keeps_missing: bool = False) -> pa.StringArray:
    """Labels or ids as text, in which 7, 7.0 and "7.0" all read 7."""
    if values.max(initial=-1) < 0:
        return pa.nulls(len(values), pa.string())
    size = INTEGER_BYTES * len(values)
    if len(cells.text):
        size += (cells.offsets.take(values + 1) - cells.offsets.take(values)).clip(0).sum()
    offsets, text = np.zeros(len(values) + 1, np.int32), np.empty(size, np.uint8)
    fractions = np.zeros(len(values), bool)
    write_strings(cells, values, keeps_missing, (offsets, text), fractions)
    strings = string_array(offsets, text[: offsets[-1]].copy())
    if fractions.any():
        spelled = strings.to_pylist()
        for row in np.flatnonzero(fractions):
            spelled[row] = str(cells.numbers[values[row]])
        return pa.array(spelled, pa.string())
    return strings


@kernel
def write_strings(
    cells: Cells,
    values: np.ndarray,
    keeps_missing: bool,
    strings: tuple[np.ndarray, np.ndarray],
    fractions: np.ndarray,
) -> None:
    (offsets, text), at = strings, 0
    for row in range(len(values)):
        number, start, end = _value(cells, values[row], keeps_missing)
        if start < end:
            if end - start > 2 and cells.text[end - 2] == ord(".") and cells.text[end - 1] == ZERO:
                end -= 0 if math.isnan(number_of(cells.text, start, end)) else 2
            at = copy(cells.text, start, end, text, at)
        elif abs(number) <= EXACT_INTEGERS and number == math.floor(number):
            at = write_integer(np.uint64(abs(number)), number < 0, text, at)
        else:
            fractions[row] = math.isfinite(number)
        offsets[row + 1] = at
