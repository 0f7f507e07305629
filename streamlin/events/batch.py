"""A batch of events, in one shape whatever the source."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamlin.errors import UserError
from streamlin.events.cells import BESIDE_X, IS_TIME, Block, Cells, unmarked
from streamlin.findings import listed
from streamlin.native.arrow import is_valid, number_array

REASONS = (
    "tombstone",
    "invalid_json",
    "invalid_arrow",
    "invalid_avro",
    "invalid_protobuf",
    "not_an_object",
    "schema_registry",
    "too_large",
    "bad_row",
    "no_features",
    "bad_label",
    "too_many_classes",
    "bad_weight",
    "bad_time",
)
LABEL_SEPARATOR = "\x7f"
"""Stands between the labels of an event that lists several. Alone, it is an empty list."""
NO_FEATURE_MARKS = (chr(IS_TIME), chr(BESIDE_X))


class Rejection(NamedTuple):
    position: int
    reason: str
    detail: str


class BadRecord(UserError):
    """A record that gives no events, for one of the `REASONS`."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass
class Batch:
    """Decoded events. Every array has an item for each of them."""

    cells: Cells
    block: Block
    """An event's features are its cells and its row of the block. Which holds a number makes a
    difference to speed alone."""
    ids: pa.StringArray
    labels: pa.StringArray
    weights: np.ndarray
    """NaN where the event states none."""
    times: np.ndarray
    """Unix seconds; NaN where the event states none."""
    positions: np.ndarray
    """Where each event stood in the input."""
    rejections: list[Rejection]
    """The input that gave no event."""
    role_names: tuple[str, ...] = ()
    """The fields that the ids, labels, weights and times were read from."""

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def names(self) -> list[str]:
        """The fields that hold features."""
        names = (*self.block.names, *self._cell_names())
        return [*{unmarked(name): 0 for name in names if not name.startswith(NO_FEATURE_MARKS)}]

    @property
    def dropped_names(self) -> list[str]:
        """The other fields of these events: those with a role, and those beside `x`."""
        names = (name[1:] for name in self._cell_names() if name.startswith(NO_FEATURE_MARKS))
        return sorted({*names, *self.role_names})

    @property
    def is_bare(self) -> np.ndarray:
        """For each event: whether it has no field but those with a role."""
        return (np.diff(self.cells.starts) == 0) & np.isnan(self.block.values).all(axis=1)

    def _cell_names(self) -> list[str]:
        names = self.cells.marked_names()
        return [names[field] for field in np.flatnonzero(self.cells.used_fields())]

    def shifted(self, offset: int) -> "Batch":
        rejections = [r._replace(position=r.position + offset) for r in self.rejections]
        return replace(self, positions=self.positions + offset, rejections=rejections)

    def as_labels(self, rows: np.ndarray) -> "Batch":
        """Read the flagged rows as late labels, whatever else they hold."""
        incomplete = np.flatnonzero(rows & ~(is_valid(self.ids) & is_valid(self.labels)))
        cause = "a late label needs both an id and a label"
        if len(incomplete) and (others := self._take(incomplete[:1]).names):
            cause += f", and this has {listed(others, 5)}: name them with --id and --label"
        fault = ("bad_label", cause)
        block = Block(self.block.names, np.where(rows[:, None], np.nan, self.block.values))
        block = Block.none(len(rows)) if rows.all() else block
        labels = replace(self, cells=self.cells.emptied(rows), block=block)
        return labels.without(dict.fromkeys(incomplete.tolist(), fault))

    def without(self, faults: dict[int, tuple[str, str]]) -> "Batch":
        """Reject some rows, each with a reason and a detail."""
        if not faults:
            return self
        keep = np.ones(len(self), bool)
        keep[list(faults)] = False
        rejected = [Rejection(int(self.positions[row]), *fault) for row, fault in faults.items()]
        return replace(self.select(keep), rejections=sorted(self.rejections + rejected))

    def select(self, keep: np.ndarray) -> "Batch":
        """The events whose flag is set, and no rejections."""
        return self._take(np.flatnonzero(keep))

    def _take(self, rows: np.ndarray) -> "Batch":
        return Batch(
            self.cells.take(rows),
            Block(self.block.names, self.block.values[rows]),
            self.ids.take(number_array(rows)),
            self.labels.take(number_array(rows)),
            self.weights[rows],
            self.times[rows],
            self.positions[rows],
            rejections=[],
            role_names=self.role_names,
        )

    @staticmethod
    def merged(batches: Sequence["Batch"]) -> "Batch":
        """The events and rejections of one batch or more, in order of position."""
        if len(batches) == 1:
            return batches[0]
        names = max(batches, key=lambda batch: batch.block.values.size).block.names
        cells, blocks = [], []
        for batch in batches:
            fits = batch.block.names == names
            cells.append(batch.cells if fits else batch.cells.with_block(batch.block))
            blocks.append(batch.block.values if fits else np.full((len(batch), len(names)), np.nan))
        whole = Batch(
            Cells.concatenated(cells),
            Block(names, np.concatenate(blocks)),
            pa.concat_arrays([batch.ids for batch in batches]),
            pa.concat_arrays([batch.labels for batch in batches]),
            np.concatenate([batch.weights for batch in batches]),
            np.concatenate([batch.times for batch in batches]),
            np.concatenate([batch.positions for batch in batches]),
            rejections=[],
            role_names=tuple({name: 0 for batch in batches for name in batch.role_names}),
        )
        rejections = sorted(rejection for batch in batches for rejection in batch.rejections)
        ordered = whole._take(np.argsort(whole.positions, kind="stable"))
        return replace(ordered, rejections=rejections)
