"""A batch of events, in one shape whatever the source."""

import unicodedata
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamlin.errors import UserError
from streamlin.native.arrow import is_valid, join_text, number_array, string_array

REASONS = (
    "tombstone",
    "invalid_json",
    "invalid_arrow",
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

INSIDE_X = 1
"""The first byte of the name of a field that lies inside `x`."""
NOT_A_FEATURE = -1
ACCENT_BYTE = 0xCC
"""This byte or the next starts each combining accent in UTF-8."""


class Rejection(NamedTuple):
    position: int
    reason: str
    detail: str


class BadRecord(UserError):
    """A record that gives no events, for one of the `REASONS`."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Cells(NamedTuple):
    """The values of some events, flattened and not yet interpreted.

    Event i owns the cells starts[i]:starts[i + 1]. Cell c holds the text
    text[offsets[c]:offsets[c + 1]] or, if that is empty, numbers[c]. NaN is an absent value.
    """

    starts: np.ndarray
    fields: np.ndarray
    """The index of each cell's name, or NOT_A_FEATURE."""
    numbers: np.ndarray
    offsets: np.ndarray
    text: np.ndarray
    name_offsets: np.ndarray
    name_text: np.ndarray

    @classmethod
    def empty(cls, rows: int, cells: int, text_bytes: int, names: int, name_bytes: int) -> "Cells":
        result = cls(
            np.empty(rows + 1, np.int64),
            np.empty(cells, np.int32),
            np.empty(cells, np.float64),
            np.empty(cells + 1, np.int32),
            np.empty(text_bytes, np.uint8),
            np.empty(names + 1, np.int32),
            np.empty(name_bytes, np.uint8),
        )
        result.starts[0] = result.offsets[0] = result.name_offsets[0] = 0
        return result

    def names(self) -> list[str]:
        names = string_array(self.name_offsets, self.name_text).to_pylist()
        return [(name or "").removeprefix(chr(INSIDE_X)) for name in names]

    def composed(self) -> "Cells":
        """The same cells with each accent joined to its letter (NFC), as most systems write it."""
        offsets = self.offsets[: self.starts[-1] + 1]
        text = self.text[: offsets[-1]]
        if text.max(initial=0) < ACCENT_BYTE or not (text & 0xFE == ACCENT_BYTE).any():
            return self
        strings = string_array(offsets, text).to_pylist()
        offsets, text = join_text([unicodedata.normalize("NFC", item or "") for item in strings])
        return self._replace(offsets=offsets, text=text)

    def select(self, rows: np.ndarray) -> "Cells":
        """The feature cells of the rows whose flag is set."""
        total = self.starts[-1]
        keep = np.repeat(rows, np.diff(self.starts)) & (self.fields[:total] != NOT_A_FEATURE)
        lengths = np.diff(self.offsets[: total + 1])
        before = np.concatenate([[0], np.cumsum(keep)])
        return self._replace(
            starts=before[self.starts[np.append(rows, True)]],
            fields=self.fields[:total][keep],
            numbers=self.numbers[:total][keep],
            offsets=np.concatenate([[0], np.cumsum(lengths[keep])]).astype(np.int32),
            text=self.text[: self.offsets[total]][np.repeat(keep, lengths)],
        )


@dataclass
class Batch:
    """Decoded events. Every array has an item for each of them."""

    cells: Cells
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

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def names(self) -> list[str]:
        """The fields that hold features."""
        names = self.cells.names()
        used = np.unique(self.cells.fields[: self.cells.starts[-1]])
        return [names[field] for field in used if field != NOT_A_FEATURE]

    @property
    def dropped_names(self) -> list[str]:
        """The fields that hold no feature: those with a role, and those beside `x`."""
        return sorted({*self.cells.names()} - {*self.names})

    def trimmed(self) -> "Batch":
        """After `select`: the same events, with only the field names that they use."""
        used, fields = np.unique(self.cells.fields, return_inverse=True)
        names = self.cells.names()
        name_offsets, name_text = join_text([names[field] for field in used])
        cells = self.cells._replace(
            fields=fields.astype(np.int32), name_offsets=name_offsets, name_text=name_text
        )
        return replace(self, cells=cells)

    def shifted(self, offset: int) -> "Batch":
        rejections = [r._replace(position=r.position + offset) for r in self.rejections]
        return replace(self, positions=self.positions + offset, rejections=rejections)

    def as_labels(self, rows: np.ndarray) -> "Batch":
        """Read the flagged rows as late labels, whatever else they hold."""
        fields = self.cells.fields[: self.cells.starts[-1]]
        fields = np.where(np.repeat(rows, np.diff(self.cells.starts)), NOT_A_FEATURE, fields)
        incomplete = np.flatnonzero(rows & ~(is_valid(self.ids) & is_valid(self.labels)))
        fault = ("bad_label", "a late label needs both an id and a label")
        labels = replace(self, cells=self.cells._replace(fields=fields))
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
        rows = number_array(np.flatnonzero(keep))
        return Batch(
            self.cells.select(keep),
            self.ids.take(rows),
            self.labels.take(rows),
            self.weights[keep],
            self.times[keep],
            self.positions[keep],
            rejections=[],
        )
