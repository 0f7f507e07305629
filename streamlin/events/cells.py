"""The values of some events, flattened and not yet interpreted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamlin.native.arrow import join_text, number_array, string_array, text_of

INSIDE_X, IS_TIME, BESIDE_X = 1, 2, 3
"""A name may start with one of these bytes, which says what kind of field it is."""
MARKS = bytes([INSIDE_X, IS_TIME, BESIDE_X]).decode()


class Block(NamedTuple):
    """Columns of numbers, which need no name for each value. NaN is an absent value."""

    names: tuple[str, ...]
    values: np.ndarray
    """float64 by event and column, stored in either order."""

    @classmethod
    def none(cls, rows: int) -> "Block":
        return cls((), np.empty((rows, 0)))

    def columns(self, indices: Sequence[int]) -> "Block":
        """Some columns in rising order, with no copy if they are neighbours."""
        if len(indices) and indices[-1] - indices[0] == len(indices) - 1:
            part = slice(indices[0], indices[-1] + 1)
            return Block(self.names[part], self.values[:, part])
        return Block(tuple(self.names[index] for index in indices), self.values[:, list(indices)])


class Cells(NamedTuple):
    """Event i has the values whose indices are items[starts[i]:starts[i + 1]].

    Events may share a value, as those of a dictionary column do. Value v belongs to the field
    fields[v], and is the text text[offsets[v]:offsets[v + 1]] or, if that is empty, numbers[v].
    """

    starts: np.ndarray
    items: np.ndarray
    fields: np.ndarray
    numbers: np.ndarray
    """NaN is an absent value."""
    offsets: np.ndarray
    text: np.ndarray
    name_offsets: np.ndarray
    name_text: np.ndarray

    @classmethod
    def empty(cls, rows: int, values: int, text_bytes: int, names: int, name_bytes: int) -> "Cells":
        """Room to be filled by a kernel, which also has to set the items."""
        result = cls(
            np.zeros(rows + 1, np.int64),
            np.empty(values, np.int32),
            np.empty(values, np.int32),
            np.empty(values, np.float64),
            np.empty(values + 1, np.int32),
            np.empty(text_bytes, np.uint8),
            np.empty(names + 1, np.int32),
            np.empty(name_bytes, np.uint8),
        )
        result.offsets[0] = result.name_offsets[0] = 0
        return result

    @classmethod
    def of_numbers(
        cls, starts: np.ndarray, fields: np.ndarray, numbers: np.ndarray, names: Sequence[str]
    ) -> "Cells":
        return cls(
            starts.astype(np.int64),
            np.arange(len(fields), dtype=np.int32),
            fields.astype(np.int32),
            numbers.astype(np.float64),
            np.zeros(len(fields) + 1, np.int32),
            np.empty(0, np.uint8),
            *join_text(names),
        )

    @classmethod
    def of_block(cls, block: Block) -> "Cells":
        rows, width = block.values.shape
        fields = np.tile(np.arange(width), rows)
        return cls.of_numbers(
            np.arange(rows + 1) * width, fields, block.values.ravel(), block.names
        )

    @classmethod
    def concatenated(cls, parts: Sequence["Cells"]) -> "Cells":
        """The events of each part in turn."""

        def joined(name: str, index_of: str | None = None, skip: int = 0) -> np.ndarray:
            """Arrays that index another are shifted by how much of it comes before."""
            arrays: list[np.ndarray] = []
            before = 0
            for part in parts:
                array = getattr(part, name)[skip if arrays else 0 :]
                arrays.append(array + before if before else array)
                if index_of:
                    before += len(getattr(part, index_of)) - index_of.endswith("offsets")
            return np.concatenate(arrays)

        return cls(
            joined("starts", "items", skip=1),
            joined("items", "fields"),
            joined("fields", "name_offsets"),
            joined("numbers"),
            joined("offsets", "text", skip=1),
            joined("text"),
            joined("name_offsets", "name_text", skip=1),
            joined("name_text"),
        )

    def marked_names(self) -> list[str]:
        return [name or "" for name in string_array(self.name_offsets, self.name_text).to_pylist()]

    def has_mark(self, mark: int) -> bool:
        return any(name[:1] == chr(mark) for name in self.marked_names())

    def with_names(self, names: Sequence[str]) -> "Cells":
        name_offsets, name_text = join_text(names)
        return self._replace(name_offsets=name_offsets, name_text=name_text)

    def strings(self) -> pa.StringArray:
        """The text of every value, or null."""
        return string_array(self.offsets, self.text)

    def with_strings(self, values: np.ndarray, strings: pa.StringArray) -> "Cells":
        """Put other text in the place of some values."""
        sources = np.arange(len(self.fields))
        sources[values] = len(sources) + np.arange(len(values))
        both = pa.concat_arrays([self.strings(), strings])
        offsets, text = text_of(both.take(number_array(sources)))
        return self._replace(offsets=offsets.copy(), text=text[: offsets[-1]].copy())

    def with_block(self, block: Block) -> "Cells":
        """The same events with the block's numbers among their cells."""
        return self.beside(Cells.of_block(block)) if block.names else self

    def beside(self, more: "Cells") -> "Cells":
        """The same events, each with the cells that it has in `more` too."""
        if len(self.name_offsets) == 1:
            return more
        order = np.arange(2 * len(self.starts) - 2).reshape(2, -1).T.ravel()
        pairs = Cells.concatenated([self, more]).take(order)
        return pairs._replace(starts=pairs.starts[::2].copy())

    def take(self, rows: np.ndarray) -> "Cells":
        """The events at these indices. Values that none of them has stay in the arrays."""
        sizes = np.diff(self.starts)[rows]
        starts = np.append(0, np.cumsum(sizes))
        indices = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], sizes)
        return self._replace(starts=starts, items=self.items[indices])

    def emptied(self, rows: np.ndarray) -> "Cells":
        """The same events, with no cells in the flagged ones."""
        sizes = np.diff(self.starts)
        starts = np.append(0, np.cumsum(sizes * ~rows))
        return self._replace(starts=starts, items=self.items[np.repeat(~rows, sizes)])

    def used_fields(self) -> np.ndarray:
        """For each name: whether an event has a cell of it."""
        used = np.zeros(len(self.name_offsets) - 1, bool)
        used[self.fields[self.items]] = True
        return used


def unmarked(name: str) -> str:
    return name[1:] if name[:1] in MARKS else name
