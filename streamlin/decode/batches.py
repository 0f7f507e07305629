"""Flattened events and columns to batches: roles are told from features, and limits checked."""

import functools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from streamlin.decode import flatten, packed
from streamlin.decode.columns import (
    NotColumnar,
    TextColumns,
    column_cells,
    has_null_x,
    table_columns,
)
from streamlin.decode.embedded import unfolded
from streamlin.events.batch import Batch
from streamlin.events.cells import BESIDE_X, INSIDE_X, Block, Cells
from streamlin.events.dates import Dates
from streamlin.events.limits import (
    MAX_DEPTH,
    MAX_FIELDS,
    MAX_NAME_BYTES,
    MAX_TEXT_BYTES,
    MEAN_NAME_BYTES,
)
from streamlin.events.roles import TIME, Roles, batch_of, field_text
from streamlin.native.arrow import is_valid
from streamlin.settings.events import EventOptions

Faults = dict[int, tuple[str, str]]

TOO_LARGE = (
    "too_large",
    f"an event may have {MAX_FIELDS:,} values, {MAX_DEPTH} levels of nesting, "
    f"{MAX_TEXT_BYTES >> 20} MiB of text, and names of {MAX_NAME_BYTES:,} bytes, "
    f"or {MEAN_NAME_BYTES} on average if there are many",
)
NOT_AN_OBJECT = ("not_an_object", "an event must be an object with named fields")
NO_FEATURES = ("no_features", "the record has no features, and is not an id with a label")
BAD_WEIGHT = ("bad_weight", "a weight must be a finite number, 0 or more")
BAD_TIME = ("bad_time", "a time must be Unix time, or a date that reads one way (see --dates)")
FLATTEN_FAULTS = {
    flatten.TOO_LARGE: TOO_LARGE,
    flatten.NOT_AN_OBJECT: NOT_AN_OBJECT,
    flatten.BAD_LABEL: ("bad_label", "a list of labels may hold only names and whole numbers"),
}
DELETED = "__deleted"
"""When Debezium unwraps a deletion in `rewrite` mode, it sends the old row with this set."""


class NotPlain(Exception):
    """Some events hold values that only `msgpack.plain` reads."""

    def __init__(self, rows: list[int]) -> None:
        self.rows = rows


class BatchMaker:
    """Where `ids` are given, each that is not null replaces its event's own."""

    def __init__(self, options: EventOptions, dates: Dates | None = None) -> None:
        self._options, self._roles = options, Roles(options)
        self._dates = dates or Dates(options)
        self._divided = functools.lru_cache(16)(self._divide)

    def from_events(
        self, events: list[bytes], faults: Faults, ids: pa.StringArray | None = None
    ) -> Batch:
        """The events come from `msgpack.encode`. Those in `faults` are rejected."""
        cells, outcomes = flatten.flatten(events, self._roles.label_key)
        if len(unusual := np.flatnonzero(outcomes == flatten.NOT_PLAIN)):
            raise NotPlain(unusual.tolist())
        cells, inner = unfolded(cells, self._roles)
        return self._batch(cells, Block.none(len(events)), _faults(outcomes | inner) | faults, ids)

    def from_table(self, table: pa.Table, ids: pa.StringArray | None = None) -> Batch:
        """The table has a row at least, and plain types. Raises NotColumnar."""
        if table.schema.get_field_index(packed.CELLS) >= 0:
            return _checked(packed.unpack(table), {})
        batch = self._from_columns(*table_columns(table, self._options.label), ids)
        if has_null_x(table) and batch.cells.has_mark(BESIDE_X):
            raise NotColumnar
        return batch

    def from_columns(
        self, numbers: Block, texts: Mapping[str, pa.Array], ids: pa.StringArray | None = None
    ) -> Batch:
        """Columns of one row or more, under their flattened names. Raises NotColumnar."""
        return self._from_columns(numbers, list(texts.items()), ids)

    def _from_columns(
        self, numbers: Block, texts: TextColumns, ids: pa.StringArray | None
    ) -> Batch:
        features, others = self._divided(numbers.names, tuple(name for name, _ in texts))
        cells = column_cells(texts, numbers.columns(others))
        whole, outcomes = unfolded(cells, self._roles)
        if whole is not cells and whole.has_mark(INSIDE_X) and not cells.has_mark(INSIDE_X):
            raise NotColumnar  # Which columns are features now differs from row to row.
        return self._batch(whole, numbers.columns(features), _faults(outcomes), ids)

    def _divide(self, numbers: tuple[str, ...], texts: tuple[str, ...]) -> list[list[int]]:
        """The columns of numbers that are features, and the others."""
        is_feature = self._roles.are_features(numbers + texts)[: len(numbers)]
        return [np.flatnonzero(flags).tolist() for flags in (is_feature, ~is_feature)]

    def _batch(
        self, cells: Cells, block: Block, faults: Faults, ids: pa.StringArray | None
    ) -> Batch:
        has_deletions = DELETED in block.names or (
            DELETED.encode() in cells.name_text.tobytes() and DELETED in cells.marked_names()
        )
        if self._options.time:
            roles = self._roles.of_names(cells.name_offsets, cells.name_text)
            cells = self._dates.times(cells, roles[:, 0] == TIME)
        cells, found, role_names = self._roles.find(cells, block)
        batch = batch_of(cells, block, found, role_names)
        if ids is not None:
            batch = replace(batch, ids=ids.fill_null(batch.ids) if ids.null_count else ids)
        if not found.has_fields.all():
            usable = found.has_fields | (is_valid(batch.ids) & is_valid(batch.labels))
            faults = dict.fromkeys(np.flatnonzero(~usable).tolist(), NO_FEATURES) | faults
        for row, flag in enumerate(field_text(batch, DELETED).to_pylist() if has_deletions else ()):
            if flag in ("true", "1"):
                faults[row] = ("tombstone", "the row was deleted")
        return _checked(batch, faults)


def _faults(outcomes: np.ndarray) -> Faults:
    return {row: FLATTEN_FAULTS[outcomes[row]] for row in np.flatnonzero(outcomes).tolist()}


def _checked(batch: Batch, faults: Faults) -> Batch:
    cells, sizes = batch.cells, np.diff(batch.cells.starts)
    checks = [
        (np.isinf(batch.weights) | (batch.weights < 0), BAD_WEIGHT),
        (np.isinf(batch.times), BAD_TIME),
        (sizes > MAX_FIELDS - len(batch.block.names), TOO_LARGE),
    ]
    if len(cells.text) * int(sizes.max(initial=0)) > MAX_TEXT_BYTES:
        lengths = np.diff(cells.offsets)
        if int(lengths.max()) * int(sizes.max()) > MAX_TEXT_BYTES:
            before = np.append(0, np.cumsum(lengths[cells.items]))
            checks.append((np.diff(before[cells.starts]) > MAX_TEXT_BYTES, TOO_LARGE))
    for failed, fault in checks:
        faults = dict.fromkeys(np.flatnonzero(failed).tolist(), fault) | faults
    return batch.without(faults)
