"""Which fields a model has learned from. Others count for nothing, so an event that has only
those would get a score that means nothing."""

import functools
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from streamlin.events.batch import NO_FEATURE_MARKS, Batch, Rejection
from streamlin.features.directory import FIELD_BYTES
from streamlin.features.encoder import Encoder
from streamlin.findings import listed
from streamlin.names import FieldName
from streamlin.native.arrow import number_array
from streamlin.scoring.fields.records import MOST_FIELDS

LISTED = 4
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

    def unknown_events(self, batch: Batch) -> list[Rejection]:
        """The events whose fields are all unknown. An untrained model rejects no event."""
        known, cells, block = self.names, batch.cells, batch.block
        in_block = np.array([key(name) in known for name in block.names], bool)
        is_known = ~np.isnan(block.values[:, in_block]).all(axis=1)
        if not known or is_known.all() or self._may_lack_names:
            return []
        names = cells.marked_names()
        is_feature = np.array([not name.startswith(NO_FEATURE_MARKS) for name in names], bool)
        in_cells = is_feature & np.array([key(name) in known for name in names], bool)
        hits = np.append(0, in_cells[cells.fields[cells.items[: cells.starts[-1]]]].cumsum())
        is_known |= hits[cells.starts[1:]] > hits[cells.starts[:-1]]
        if is_known.all() or not (names := batch.select(~is_known).names):
            return []
        positions = batch.positions[~is_known & ~batch.is_bare].tolist()
        detail = self.complaint(names)
        return [Rejection(position, "no_features", detail) for position in positions]

    def complaint(self, names: Iterable[str]) -> str:
        return (
            f"the model knows none of the fields {listed([*names], LISTED)}, having learned from "
            f"{listed([*self.names], LISTED)}: give the same names"
        )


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
