"""Tells input that a model cannot score, because it knows none of the fields."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamlin.decode.flatten import plain
from streamlin.estimators.tables import Table
from streamlin.events.batch import Batch
from streamlin.features.directory import FIELD_BYTES
from streamlin.features.encoder import Encoder
from streamlin.features.scaler import LARGEST_WORD_WEIGHT

FIRST_COLUMN = "0"
LISTED = 4


class KnownFields:
    """Reads the directory only as far as each question needs, and no entry twice."""

    def __init__(self, encoder: Encoder) -> None:
        self._tables = encoder.numbers, encoder.categories
        self._fields: tuple[dict[str, None], ...] = ({}, {})
        self._entries_read = [0, 0]
        self._fitting_names: tuple[str, ...] | None = None
        """The columns of the last table that had a known field."""

    def __bool__(self) -> bool:
        return any(table.filled[0] for table in self._tables)

    def __iter__(self) -> Iterator[str]:
        return itertools.chain(self._of_table(0), self._of_table(1))

    def _of_table(self, index: int) -> Iterator[str]:
        table, fields = self._tables[index], self._fields[index]
        yield from fields
        for entry in range(self._entries_read[index], table.filled[0]):
            name, self._entries_read[index] = table.name(entry), entry + 1
            if (field := _key(name[2 : 2 + name[1]])) not in fields:
                fields[field] = None
                yield field

    def has_number(self, name: str) -> bool:
        """Whether the field, or one nested in it, has been learned as a number."""
        key = _key(name.encode(errors="replace")) + "."
        return any((field + ".").startswith(key) for field in self._of_table(0))

    def about_batch(self, table: Table, batch: Batch, learns: bool) -> str | None:
        """Why a part of a table cannot be scored, if it cannot."""
        if not self or table.names == self._fitting_names:
            return None
        if table.is_sparse_matrix:
            return self._complaint([FIRST_COLUMN], may_be_new=True)
        if not (complaint := self._complaint(names := batch.names, may_be_new=False)):
            self._fitting_names = table.names or None
        elif learns or _may_be_words(batch):
            return self._complaint(names, may_be_new=True)
        return complaint

    def about_event(self, x: Any) -> str | None:
        """One event may well have only new fields, so this looks just at how it names them."""
        if isinstance(x, Mapping):
            return self._complaint(list(map(str, x)), may_be_new=True)
        has_numbers = isinstance(x := plain(x), list) and x and isinstance(x[0], int | float)
        return self._complaint([FIRST_COLUMN], may_be_new=True) if has_numbers else None

    def _complaint(self, names: Sequence[str], may_be_new: bool) -> str | None:
        """Even where fields `may_be_new`, columns by number and by name never follow each other."""
        if not names:
            return None
        may_be_new |= any(table.is_full for table in self._tables)  # Later fields have no name.
        keys = {_key(name.encode(errors="replace")) for name in names}
        has_numbered, knows_numbered = any(map(str.isdigit, keys)), False
        for field in self:
            knows_numbered |= field.isdigit()
            if field in keys or (may_be_new and has_numbered and knows_numbered):
                return None
        is_mixed_up = has_numbered != knows_numbered and FIRST_COLUMN in {*keys, *self}
        if may_be_new and not is_mixed_up:
            return None
        return (
            f"the model knows none of the fields {_listed(iter(names))}, having learned from "
            f"{_listed(iter(self))}: give the same names, which an array does not have"
        )


def _may_be_words(batch: Batch) -> bool:
    """Whether the fields may each stand for a word or a category, as a vectoriser's do. Then
    new ones are ordinary. Such fields hold small counts or weights, and not in every row."""
    block, cells = batch.block.values, batch.cells
    if len(cells.text) or (len(block) > 1 and block.size and (block > 0).all()):
        return False
    numbers = np.append(block, cells.numbers)
    # A vectoriser that hashes gives its fields numbers for names, and its weights either sign.
    lowest = -LARGEST_WORD_WEIGHT if not block.size and "".join(batch.names).isdigit() else 0
    return not ((numbers < lowest) | (numbers > LARGEST_WORD_WEIGHT)).any()


def _key(name: bytes) -> str:
    return name[:FIELD_BYTES].decode(errors="ignore").strip().casefold()


def _listed(names: Iterator[str]) -> str:
    shown = ", ".join(map(repr, itertools.islice(names, LISTED)))
    return shown if next(names, None) is None else f"{shown}, ..."
