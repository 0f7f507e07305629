"""Tells input in Python that a model cannot score, because it knows none of the fields."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamlin.decode.msgpack import plain
from streamlin.estimators.tables import Table
from streamlin.events.batch import Batch
from streamlin.features.scaler import LARGEST_WORD_WEIGHT
from streamlin.scoring.fields import known

FIRST_COLUMN = "0"


class KnownFields(known.KnownFields):
    """Here new fields may be ordinary, and columns may have numbers for names."""

    _fitting_names: tuple[str, ...] | None = None
    """The columns of the last table that had a known field."""

    def __bool__(self) -> bool:
        return bool(self.names)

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
        keys, fields = set(map(known.key, names)), self.names
        if not keys or any(key in fields for key in keys):
            return None
        has_numbered, knows_numbered = any(map(str.isdigit, keys)), any(map(str.isdigit, fields))
        is_mixed_up = has_numbered != knows_numbered and (
            FIRST_COLUMN in keys or FIRST_COLUMN in fields
        )
        # A full directory has no names for later fields.
        may_be_new |= self._encoder.numbers.is_full or self._encoder.categories.is_full
        if may_be_new and not is_mixed_up:
            return None
        return f"{self.complaint(names)}, which an array does not have"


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
