"""All that is remembered of the entities, and how it is saved."""

import functools
import threading
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamlin.errors import UserError
from streamlin.features.entities.changelog import Changelog
from streamlin.features.entities.summaries import POOLED_COLUMNS
from streamlin.features.entities.table import (
    ACTIVITY,
    FIELD,
    KEY,
    LABELS,
    SAVED,
    SENT,
    Table,
    entity_bytes,
    remove_all,
)
from streamlin.features.entities.walk import MOST_NUMBERS, STREAM
from streamlin.parts import Fate, Part, Parts
from streamlin.settings.entities import MAX_ENTITIES, EntityOptions


class EntityCounts(msgspec.Struct, frozen=True):
    held: int
    evicted: int
    """For lack of room, since the state began."""
    forgotten: int
    """For being idle."""
    bytes: int
    limit_bytes: int


class History:
    def __init__(self, options: EntityOptions, folder: Path | None = None) -> None:
        self.names, self._limit_bytes = options.names, options.entity_megabytes * 10**6
        self.tags = np.array([zlib.crc32(name.encode()) >> 8 for name in self.names], np.float32)
        try:
            self.table, self.stream = Table.empty(self._capacity(0), 0), np.zeros(1, STREAM)
        except OSError:
            raise UserError("--entity-megabytes is more than this machine has: lower it") from None
        self.pooled = np.zeros((MAX_ENTITIES, MOST_NUMBERS, POOLED_COLUMNS))
        self.lock = threading.RLock()
        """Another thread sends the changes to replicas or, on a replica, takes them in."""
        self._logs = {kind: Changelog(kind, folder) for kind in (ACTIVITY, LABELS)}
        self._unchecked = 0
        """At most so many rows have changed since the changes were last counted."""

    def leave_folder(self) -> None:
        """From now on, what is frozen needs no files."""
        self._logs = {kind: Changelog(kind, None) for kind in self._logs}
        self.table.changed[: self.table.used] |= SAVED

    def _capacity(self, numbers: int) -> int:
        return self._limit_bytes // entity_bytes(numbers)

    def fit(self, numbers: int) -> None:
        """Follow so many numbers, within the limit."""
        if (numbers, self._capacity(numbers)) != (self.table.numbers, len(self.table.activity)):
            self.table = self.table.resized(self._capacity(numbers), numbers)

    def drop_other_fields(self) -> None:
        rows = self.table.activity[: self.table.used]
        is_other = ~np.isin(rows.view(np.float32)[:, FIELD], self.tags) & (rows[:, KEY] > 0)
        remove_all(self.table, np.flatnonzero(is_other))

    def note_changes(self, most: int) -> None:
        """Changes go to disk as they gather, so that few are left for a checkpoint to copy."""
        self._unchecked += most
        if self._unchecked >= Changelog.rows_in_a_file(self.table):
            self._unchecked = 0
            for log in self._logs.values():
                log.write_if_due(self.table)

    def counts(self) -> EntityCounts:
        table = self.table
        held, evicted, forgotten = table.totals[["held", "evicted", "forgotten"]][0].item()
        size = held * entity_bytes(table.numbers)
        return EntityCounts(held, evicted, forgotten, size, self._limit_bytes)

    def parts(self) -> Parts:
        """A rollback takes back what labels wrote. The counts of events stay current."""
        activity, labels = (functools.partial(self._freeze, kind) for kind in (ACTIVITY, LABELS))
        return {
            "entities": Part(Fate.REWOUND, activity, self._restore_activity),
            "entity labels": Part(Fate.ROLLED_BACK, labels, self._restore_labels),
        }

    def summary(self, kind: int) -> dict[str, Any]:
        """What goes with the rows of a kind, as plain values."""
        table, stream = self.table, self.stream[0]
        if kind == LABELS:
            return {"labels": float(stream["labels"]), "positives": float(stream["positives"])}
        pooled = self.pooled[: len(self.names), : table.numbers].tolist()
        return {
            "now": float(stream["now"]),
            "shape": [len(table.activity), table.numbers],
            "totals": list(table.totals[0].item()),
            "pooled": dict(zip(self.names, pooled, strict=True)),
        }

    def take_summary(self, kind: int, summary: dict[str, Any]) -> None:
        for name in ("now",) if kind == ACTIVITY else ("labels", "positives"):
            self.stream[name] = summary[name]
        if kind == ACTIVITY:
            table, (capacity, numbers) = self.table, summary["shape"]
            is_shorter = summary["totals"][0] < table.used
            if is_shorter or (capacity, numbers) != (len(table.activity), table.numbers):
                table.totals["used"] = min(table.used, summary["totals"][0])
                self.table = table.resized(capacity, numbers)
            self.table.totals[0] = tuple(summary["totals"])
            for pooled, name in zip(self.pooled, self.names, strict=False):
                pooled[:numbers] = summary["pooled"].get(name) or 0

    def _freeze(self, kind: int) -> dict[str, Any]:
        with self.lock:
            return self.summary(kind) | self._logs[kind].freeze(self.table)

    def _restore_activity(self, state: dict[str, Any]) -> None:
        self.take_summary(ACTIVITY, state)
        self._logs[ACTIVITY].restore(self.table, state)
        self.table.rebuild()

    def _restore_labels(self, state: dict[str, Any]) -> None:
        """It may be called again, on a history in use."""
        with self.lock:
            table = self.table
            written = np.flatnonzero(table.labels[: table.used, KEY])
            table.labels[written] = 0
            table.changed[written] |= LABELS & SENT
            self.take_summary(LABELS, state)
            self._logs[LABELS].restore(table, state)
