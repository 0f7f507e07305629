"""Which fields a model has learned from. Others count for nothing, so an event that has only
those would get a score that means nothing."""

import functools
from collections.abc import Iterable
from itertools import compress

import numpy as np
import pyarrow as pa

from streamlin.events.batch import NO_FEATURE_MARKS, Batch, Rejection
from streamlin.events.cells import unmarked
from streamlin.features.directory import FIELD_BYTES
from streamlin.features.encoder import Encoder
from streamlin.findings import listed
from streamlin.names import FieldName
from streamlin.native.arrow import number_array
from streamlin.scoring.fields.records import MOST_FIELDS

LISTED = 4
COMPLAINT = "the model knows none of the fields {}, having learned from {}: give the same names"
OF_AN_ENTITY = "(entity "
"""Starts the names of the entries that stand for the fields of --entity."""


class KnownFields:
    """Reads their names from the directory's new entries. The model must not learn meanwhile."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._entries_read = encoder, [0, 0]
        self._numbers: dict[str, None] = {}
        self._names: dict[str, None] = {}

    @property
    def names(self) -> dict[str, None]:
        for index, table in enumerate((self._encoder.numbers, self._encoder.categories)):
            first, end = self._entries_read[index], int(table.filled[0])
            if first < end:
                spelled = _fields(table.names, table.name_offsets[first:end])
                fields = dict.fromkeys(map(key, spelled))
                if any(field.startswith(OF_AN_ENTITY) for field in fields):
                    fields = {field: None for field in fields if not field.startswith(OF_AN_ENTITY)}
                    entities = self._encoder.ignored[len(self._encoder.options.ignore) :]
                    self._names |= dict.fromkeys(map(key, entities))
                self._names |= fields
                self._numbers |= {} if index else fields
                self._entries_read[index] = end
        return self._names

    @property
    def _may_lack_names(self) -> bool:
        """Whether the model may have learned fields that a full directory had no room to name."""
        numbers, categories = self._encoder.numbers, self._encoder.categories
        return numbers.is_full or (categories.is_full and len(self.names) > MOST_FIELDS)

    def has_number(self, name: str) -> bool:
        """Whether the field, or one nested in it, has been learned as a number."""
        prefix = key(name) + "."
        return bool(self.names) and any((field + ".").startswith(prefix) for field in self._numbers)

    def unknown_rows(self, batch: Batch) -> np.ndarray:
        """The events whose fields are all unknown. To an untrained model there are none."""
        known, cells, block = self.names, batch.cells, batch.block
        in_block = np.array([key(name) in known for name in block.names], bool)
        is_known = ~np.isnan(block.values[:, in_block]).all(axis=1)
        if not known or is_known.all() or self._may_lack_names:
            return np.empty(0, np.int64)
        names = cells.marked_names()
        is_feature = np.array([not name.startswith(NO_FEATURE_MARKS) for name in names], bool)
        in_cells = is_feature & np.array([key(name) in known for name in names], bool)
        fields = cells.fields[cells.items[: cells.starts[-1]]]

        def in_each_event(flags: np.ndarray) -> np.ndarray:
            return np.diff(np.append(0, flags[fields].cumsum())[cells.starts]) > 0

        if (is_known := is_known | in_each_event(in_cells)).all():
            return np.empty(0, np.int64)
        has_features = in_each_event(is_feature) | ~np.isnan(block.values).all(axis=1)
        return np.flatnonzero(~is_known & has_features)

    def rejections(self, batch: Batch) -> list[Rejection]:
        """Each names only its own event's fields, as a batch may hold several clients' events."""
        if not len(rows := self.unknown_rows(batch)):
            return []
        cells, block, found = batch.cells, batch.block, []
        names, learned = cells.marked_names(), listed([*self.names], LISTED)
        for row in rows.tolist():
            fields = cells.fields[cells.items[cells.starts[row] : cells.starts[row + 1]]]
            own = [*compress(block.names, ~np.isnan(block.values[row]))]
            own += [names[field] for field in fields.tolist()]
            features = {unmarked(one): 0 for one in own if not one.startswith(NO_FEATURE_MARKS)}
            detail = COMPLAINT.format(listed([*features], LISTED), learned)
            found.append(Rejection(int(batch.positions[row]), "no_features", detail))
        return found

    def complaint(self, names: Iterable[str]) -> str:
        return COMPLAINT.format(listed([*names], LISTED), listed([*self.names], LISTED))


@functools.lru_cache(4096)
def key(name: str | bytes) -> str:
    """A name as far as the directory keeps it."""
    spelled = name if isinstance(name, bytes) else name.encode(errors="replace")
    return FieldName(spelled[:FIELD_BYTES].decode(errors="ignore"))


def _fields(text: np.ndarray, entries: np.ndarray) -> list[bytes]:
    """The distinct fields of some entries. Each starts with a kind, a size, and the field."""
    offsets = np.column_stack([entries + 2, entries + 2 + text[entries + 1]]).ravel()
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    spans = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
    return spans.take(number_array(np.arange(0, len(spans), 2))).unique().to_pylist()
