"""JSON events that share a shape, as columns.

msgspec decodes each record to a typed struct, and writes that as MessagePack in which every value
has a fixed place. A kernel then picks out the values without looking at a name. A record that
does not fit is left to the general path, so the result is always the one that this would give.
"""

import contextlib
import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from streamlin.decode import json_text, msgpack
from streamlin.decode.json_shapes import NULL, TEXT, Shape, leaves, python_type, widened
from streamlin.events.cells import INSIDE_X, Block
from streamlin.events.limits import MAX_FIELDS, MEAN_NAME_BYTES
from streamlin.events.roles import Roles
from streamlin.events.values import EXACT_INTEGERS
from streamlin.names import folded
from streamlin.native.arrow import string_array
from streamlin.native.compile import kernel
from streamlin.native.text import INTEGER_BYTES, append_text
from streamlin.settings.events import EventOptions

LEAST_RECORDS, LEAST_BYTES = 32, 32 << 10
"""Less input is quicker on the general path."""
SAMPLE_RECORDS, SAMPLE_BYTES = 16, 32 << 10
SPARSEST = 4
"""How many times the bytes of the records their columns may take."""
DOES_NOT_FIT = (ValueError, TypeError, RecursionError)


class Columns(NamedTuple):
    rows: np.ndarray
    """The records that they hold."""
    numbers: Block
    texts: dict[str, pa.StringArray]
    is_sure: np.ndarray
    """For each of those rows: whether the general path would read it no differently."""


class _Values(NamedTuple):
    """For each value of a record."""

    gaps: np.ndarray
    """The bytes before it."""
    is_text: np.ndarray
    is_feature: np.ndarray


class ColumnReader:
    """It remembers the shape that it last saw. That changes its speed, never its result."""

    def __init__(self, options: EventOptions, path: Sequence[str]) -> None:
        self._options, self._path = options, path
        self._decode = json_text.strict_decoder(path)
        self._layout: _Layout | None = None

    def read(self, records: Sequence[Any], size_bytes: int) -> Columns | None:
        """None if too few of the records share a shape."""
        if len(records) < LEAST_RECORDS or size_bytes < LEAST_BYTES:
            return None
        if not (layout := self._layout or self._guess(records)):
            return None
        columns = None
        if len(records) * layout.row_bytes <= SPARSEST * size_bytes:
            columns = layout.read(records)
        self._layout = columns and layout
        if columns and len(columns.rows) < len(records) - len(records) // LEAST_RECORDS:
            unfit_rows = np.delete(np.arange(len(records)), columns.rows)
            self._layout = (
                self._guess(records, [records[row] for row in unfit_rows.tolist()]) or layout
            )
        return columns

    def _guess(self, *sources: Sequence[Any]) -> "_Layout | None":
        shape: Shape = NULL
        for records in sources:
            size_bytes = 0
            for record in records[:: len(records) // SAMPLE_RECORDS + 1]:
                with contextlib.suppress(*DOES_NOT_FIT):
                    if isinstance(event := self._decode(record), dict):
                        shape, size_bytes = widened(shape, event), size_bytes + len(record)
                if size_bytes > SAMPLE_BYTES:
                    break
        if self._layout and self._layout.shape == shape:
            return self._layout
        try:
            return _Layout(shape, self._options, self._path) if shape != NULL else None
        except ValueError:
            return None


class _Layout:
    """Raises ValueError for a shape whose columns might not mean what its records do."""

    def __init__(self, shape: Shape, options: EventOptions, path: Sequence[str]) -> None:
        names, kinds, gaps = zip(*itertools.islice(leaves(shape), MAX_FIELDS + 1), strict=True)
        keys = [name[:1] * (name[:1] == chr(INSIDE_X)) + folded(name) for name in names]
        if len(names) > MAX_FIELDS or max(len(name.encode()) for name in names) > MEAN_NAME_BYTES:
            raise ValueError("a limit may be passed")
        if len({*keys}) < len(names) or not all(name[1:].isprintable() for name in names):
            raise ValueError("a null could take the place of another field's value")
        if f"{folded(options.label)}.0" in keys:
            raise ValueError("the label is a list")
        is_feature = Roles(options).are_features(names)
        is_text = [kind == TEXT for kind in kinds]
        self.shape, self.row_bytes = shape, len(names) + sum(gaps)
        self._values = _Values(np.array(gaps, np.int64), np.array(is_text), is_feature)
        self._texts = tuple(itertools.compress(names, is_text))
        self._numbers = tuple(itertools.compress(names, ~self._values.is_text))
        self._decode, take = json_text.enveloped(python_type(shape), path)
        self._take = take if path else None

    def read(self, records: Sequence[Any]) -> Columns | None:
        blob, unfit_rows = self._encode(records)
        if blob is None:
            return None
        rows = np.delete(np.arange(len(records)), unfit_rows)
        count, width = len(rows), len(self._texts)
        numbers, is_sure = np.empty((count, len(self._numbers))), np.empty(count, bool)
        offsets = np.empty(width * count + 1, np.int32)
        text = np.empty(len(blob) + INTEGER_BYTES * len(offsets), np.uint8)
        _pick(np.frombuffer(blob, np.uint8), self._values, numbers, offsets, text, is_sure)
        strings = string_array(offsets, text)
        texts = {name: strings.slice(at * count, count) for at, name in enumerate(self._texts)}
        return Columns(rows, Block(self._numbers, numbers), texts, is_sure)

    def _encode(self, records: Sequence[Any]) -> tuple[bytearray | None, list[int]]:
        """A record is written as soon as it is read, so its objects never leave the cache."""
        blob, unread = bytearray(), iter(records)
        unfit_rows: list[int] = []
        events = map(self._decode, unread)
        events = map(self._take, events) if self._take else events
        append = msgspec.msgpack.Encoder().encode_into
        rows = map(msgspec.structs.astuple, events)
        work = map(append, rows, itertools.repeat(blob), itertools.repeat(-1))
        while True:
            try:
                for _ in work:  # A loop in C would keep the GIL from the learner throughout.
                    pass
                return blob, unfit_rows
            except DOES_NOT_FIT:
                unfit_rows.append(len(records) - operator.length_hint(unread) - 1)
                if len(unfit_rows) > SAMPLE_RECORDS + unfit_rows[-1] // 4:
                    return None, unfit_rows


@kernel
def _pick(
    blob: np.ndarray,
    values: _Values,
    numbers: np.ndarray,
    offsets: np.ndarray,
    text: np.ndarray,
    is_sure: np.ndarray,
) -> None:
    """Fill in the numbers by row, and the text one column after another.

    A missing key is read as null, which makes a difference only to an event with no feature.
    """
    rows, at = len(is_sure), 0
    for row in range(rows):
        column, place, has_feature, is_exact = np.uint64(0), np.uint64(row), False, True
        for value in range(len(values.gaps)):
            start = at + values.gaps[value]
            kind, size, number, at = msgpack.read_item(blob, start)
            if values.is_text[value]:
                offsets[place], place = start, place + np.uint64(rows)
                at += size if kind == msgpack.STRING else 0
            else:
                numbers[row, column], column = number, column + np.uint64(1)
                is_exact &= not abs(number) >= EXACT_INTEGERS
            has_feature |= values.is_feature[value] and (kind != msgpack.NUMBER or number == number)
        is_sure[row] = has_feature and is_exact
    end = 0
    for index in range(len(offsets) - 1):
        kind, size, _, at = msgpack.read_item(blob, np.int64(offsets[index]))
        offsets[index] = end
        if kind == msgpack.STRING:
            end = append_text(blob, at, at + size, text, end)
        elif kind != msgpack.NUMBER:
            end = msgpack.write_item(kind, size, text, end)
    offsets[-1] = end
