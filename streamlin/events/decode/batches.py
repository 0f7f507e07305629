"""Flattened events and tables to batches: roles are told from features, and limits checked."""

import numpy as np
import pyarrow as pa

from streamlin.events.batch import Batch, Cells
from streamlin.events.decode import flatten, packed
from streamlin.events.decode.columns import RESERVED_PREFIX, table_cells
from streamlin.events.limits import MAX_DEPTH, MAX_FIELDS, MAX_NAME_BYTES, MAX_TEXT_BYTES
from streamlin.events.roles import LABEL, assign_roles, role_keys
from streamlin.native.arrow import is_valid
from streamlin.settings.events import EventOptions

Faults = dict[int, tuple[str, str]]

TOO_LARGE = (
    "too_large",
    f"an event may have {MAX_FIELDS:,} values, {MAX_DEPTH} levels of nesting, "
    f"names of {MAX_NAME_BYTES:,} bytes and {MAX_TEXT_BYTES >> 20} MiB of text",
)
NOT_AN_OBJECT = ("not_an_object", "an event must be an object with named fields")
NO_FEATURES = ("no_features", "the record has no features, and is not an id with a label")


class NotPlain(Exception):
    """Some events hold values that only `flatten.plain` reads."""

    def __init__(self, rows: list[int]) -> None:
        self.rows = rows


class BatchMaker:
    def __init__(self, options: EventOptions) -> None:
        self._options, self._keys = options, role_keys(options)

    def from_events(self, events: list[bytes], faults: Faults) -> Batch:
        """The events come from `flatten.encode`. Those in `faults` are rejected."""
        cells, outcomes = flatten.flatten(events, self._keys[LABEL, 0])
        if len(unusual := np.flatnonzero(outcomes == flatten.NOT_PLAIN)):
            raise NotPlain(unusual.tolist())
        for row in np.flatnonzero(outcomes).tolist():
            faults[row] = TOO_LARGE if outcomes[row] == flatten.TOO_LARGE else NOT_AN_OBJECT
        return self._checked(*self._with_roles(cells, faults))

    def from_table(self, table: pa.Table) -> Batch:
        """The table has a row at least. Raises NotColumnar."""
        names = table.column_names
        if packed.CELLS in names:
            return self._checked(packed.unpack(table), {})
        table = table.select([i for i, n in enumerate(names) if not n.startswith(RESERVED_PREFIX)])
        return self._checked(*self._with_roles(table_cells(table, self._options.label), {}))

    def _with_roles(self, cells: Cells, faults: Faults) -> tuple[Batch, Faults]:
        batch, has_fields = assign_roles(cells, self._keys)
        if not has_fields.all():
            usable = has_fields | (is_valid(batch.ids) & is_valid(batch.labels))
            faults = dict.fromkeys(np.flatnonzero(~usable).tolist(), NO_FEATURES) | faults
        return batch, faults

    def _checked(self, batch: Batch, faults: Faults) -> Batch:
        starts, offsets = batch.cells.starts, batch.cells.offsets
        bad_weight = ("bad_weight", "a weight must be a finite number, 0 or more")
        checks = [
            (np.isinf(batch.weights) | (batch.weights < 0), bad_weight),
            (np.isinf(batch.times), ("bad_time", "a time must be ISO 8601 or Unix seconds")),
        ]
        if starts[-1] > MAX_FIELDS or offsets[starts[-1]] > MAX_TEXT_BYTES:
            large = (np.diff(starts) > MAX_FIELDS) | (np.diff(offsets[starts]) > MAX_TEXT_BYTES)
            checks.append((large, TOO_LARGE))
        for failed, fault in checks:
            faults = dict.fromkeys(np.flatnonzero(failed).tolist(), fault) | faults
        return batch.without(faults)
