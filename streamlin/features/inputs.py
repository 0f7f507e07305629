"""What the models see: terms, each of which is a value and the slot of its weight."""

from typing import NamedTuple

import numpy as np

from streamlin.native.compile import as_int, inline, kernel

PLAIN, LINEAR, LOWER_KNOT, UPPER_KNOT = range(4)
"""The sections of the inputs. A number has a term in each but the first, or only a LINEAR one."""
SPLINE_SLOTS = 16
"""A number's linear term, then its knots."""
NUMBERS, CATEGORIES, DERIVED = range(3)
"""The regions of slots. Derived features are products, codes and absences. Features are numbered
through the directories of all three, in this order."""

SlotMoves = list[tuple[slice, slice]]
"""For each region: the slots that keep their weights when the layout changes, before and after."""


class Layout(NamedTuple):
    """Slot 0 is the bias and the rbf features follow it; then come the three regions."""

    first_number: int
    slots_per_number: int
    first_category: int
    first_derived: int
    slots: int
    numbers: int
    """The directory's entries for numbers. Those of categories follow them."""
    weights: int
    """The directory's entries for categories, and for derived features."""
    folds: int
    """With many classes, each region has slots for only its entries / 2 ** folds."""


class Inputs(NamedTuple):
    """Arrays by section. A row's terms lie at the same indices in the sections of numbers."""

    starts: np.ndarray
    """For each row: where its PLAIN terms start, and where its numbers do."""
    slots: np.ndarray
    values: np.ndarray

    @classmethod
    def empty(cls, rows: int, room: int, has_knots: bool) -> "Inputs":
        # Sections a power of two apart would evict each other from the cache.
        shape = UPPER_KNOT + 1 if has_knots else LINEAR + 1, room + 272
        values = np.empty(shape, np.float32 if has_knots else np.float64)
        return cls(np.zeros((rows + 1, 2), np.int64), np.empty(shape, np.uint32), values)

    def from_row(self, row: int) -> "Inputs":
        return Inputs(self.starts[row:], self.slots, self.values)

    def terms(self, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row, the slot and the value of every term of the first rows."""
        parts = []
        for section in range(len(self.slots)):
            starts = self.starts[: rows + 1, min(section, LINEAR)]
            own = np.repeat(np.arange(rows), np.diff(starts))
            terms = slice(starts[0], starts[-1])
            parts.append((own, self.slots[section, terms], self.values[section, terms]))
        owners, slots, values = map(np.concatenate, zip(*parts, strict=True))
        return owners, slots, values


@inline
def span(inputs: Inputs, row: int, section: int) -> tuple[np.uint64, np.uint64]:
    """Where a row's terms lie in a section."""
    column = min(as_int(section), LINEAR)
    return np.uint64(inputs.starts[row, column]), np.uint64(inputs.starts[row + 1, column])


@inline
def folded(entry: int, capacity: int, folds: int) -> int:
    """Like the directory, give three quarters of the room to the first entries alone."""
    room = capacity >> folds
    if not folds or entry < room * 3 // 4:
        return entry
    return room - 1 - ((entry * 0x9E3779B1 & 0xFFFFFFFF) * (room - room * 3 // 4) >> 32)


@inline
def slot_of(layout: Layout, feature: int) -> int:
    """A number has several, of which this is the first."""
    if feature < layout.numbers:
        index = folded(as_int(feature), layout.numbers, layout.folds)
        return layout.first_number + index * layout.slots_per_number
    entry = feature - layout.numbers
    if entry < layout.weights:
        return layout.first_category + folded(entry, layout.weights, layout.folds)
    return layout.first_derived + folded(entry - layout.weights, layout.weights, layout.folds)


def slots_of(layout: Layout, features: np.ndarray) -> np.ndarray:
    _write_slots(layout, slots := features.astype(np.int64))
    return slots


@kernel
def _write_slots(layout: Layout, features: np.ndarray) -> None:
    for at in range(len(features)):
        features[at] = slot_of(layout, features[at])
