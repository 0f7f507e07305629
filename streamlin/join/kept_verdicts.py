"""What was said of each waiting event on its arrival, by the name of who said it."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamlin.events.examples import Verdicts
from streamlin.join.pages import Pages


class Stretch(NamedTuple):
    """Events from the `first` on have a row of numbers each, with these columns."""

    first: int
    position: int
    widths: dict[str, int]

    @property
    def row_words(self) -> int:
        return 2 * sum(self.widths.values())

    def position_of(self, events: Any) -> Any:
        return self.position + (events - self.first) * self.row_words


class KeptVerdicts:
    """Events are numbered from 0, in the order in which they are kept."""

    def __init__(self, folder: Path | None) -> None:
        self.pages = Pages("verdicts", folder)
        self._stretches = [Stretch(0, 0, {})]
        self._count = 0

    def keep(self, verdicts: Verdicts, rows: np.ndarray) -> None:
        widths = {name: matrix.shape[1] for name, matrix in verdicts.items()}
        if [*widths.items()] != [*self._stretches[-1].widths.items()]:
            self._stretches.append(Stretch(self._count, self.pages.end, widths))
        table = np.concatenate([*verdicts.values()], axis=1, dtype=np.float64).take(rows, axis=0)
        self.pages.append(table.reshape(-1).view(np.int32))
        self._count += len(rows)

    def recall(self, verdicts: Verdicts, rows: np.ndarray, events: np.ndarray, fill: float) -> None:
        """Replace some rows with the verdicts of these events. Columns added since get `fill`."""
        for stretch, is_own in self._by_stretch(events):
            kept, own = self._read(stretch, events[is_own]), rows[is_own]
            for name, matrix in verdicts.items():
                matrix[own] = _fitted(kept[name], matrix.shape[1], fill) if name in kept else np.nan

    def are_damaged(self, events: np.ndarray) -> np.ndarray:
        """Reads a word from each end of their rows, since a page is checked when it is opened."""
        found = np.zeros(len(events), bool)
        for stretch, is_own in self._by_stretch(events) if self.pages.may_be_damaged else ():
            starts, size = stretch.position_of(events[is_own]), stretch.row_words
            self.pages.read(np.append(starts, starts + size - 1), np.arange(2 * len(starts) + 1))
            found[is_own] = self.pages.are_damaged(starts, size)
        return found

    def _by_stretch(self, events: np.ndarray) -> Iterator[tuple[Stretch, np.ndarray]]:
        ends = [*(stretch.first for stretch in self._stretches[1:]), self._count]
        for stretch, end in zip(self._stretches, ends, strict=True):
            if (is_own := (stretch.first <= events) & (events < end)).any():
                yield stretch, is_own

    def _read(self, stretch: Stretch, events: np.ndarray) -> Verdicts:
        offsets = np.arange(len(events) + 1) * stretch.row_words
        words = self.pages.read(stretch.position_of(events), offsets)
        table, kept = words.view(np.float64).reshape(len(events), -1), {}
        for name, width in stretch.widths.items():
            kept[name], table = table[:, :width], table[:, width:]
        return kept

    def tidy(self, first_event: int) -> None:
        while self._stretches[1:] and self._stretches[1].first <= first_event:
            del self._stretches[0]
        self.pages.tidy(self._stretches[0].position_of(first_event))

    def freeze(self) -> dict[str, Any]:
        return {"stretches": [list(stretch) for stretch in self._stretches], "count": self._count}

    def restore(self, state: dict[str, Any]) -> None:
        self._stretches = [Stretch(*stretch) for stretch in state["stretches"]]
        self._count = state["count"]


def _fitted(kept: np.ndarray, width: int, fill: float) -> np.ndarray:
    """An event that was not seen at all stays NaN."""
    if kept.shape[1] >= width:
        return kept[:, :width]
    padding = np.where(np.isnan(kept[:, :1]), math.nan, fill)
    return np.hstack([kept, padding.repeat(width - kept.shape[1], axis=1)])
