"""Saves one kind of the table's rows as a log of changes, so that saving costs what has changed.

The latest changes go in the checkpoint. Once they are many, they become a write-once file. For
each row that a file replaces, it also takes one row of a sweep that goes round the table. After a
whole round, the files from before it are not needed.
"""

from pathlib import Path
from typing import Any, NamedTuple

import crc32c
import numpy as np

from streamlin.errors import UserError
from streamlin.features.entities.table import SAVED, Table
from streamlin.join.pages import write_page
from streamlin.parts import FILES

LEAST_ROWS, MOST_FILES = 1 << 15, 128
"""A file holds at least so many changes, and a round takes about so many files at most."""


class File(NamedTuple):
    name: str
    columns: int
    used: int
    """The table's slots when it was written."""
    sweep: tuple[int, int]
    """The round and the slot at which the sweep then stood."""


class Changelog:
    def __init__(self, kind: int, folder: Path | None) -> None:
        """With no `folder`, every row stays among the latest changes."""
        self._kind, self._bit, self._folder = kind, kind & SAVED, folder
        self._files: list[File] = []
        self._unnamed: set[str] = set()
        """Files that no checkpoint has named. The others are for its writer to delete."""

    @staticmethod
    def rows_in_a_file(table: Table) -> int:
        return max(LEAST_ROWS, table.used // MOST_FILES)

    def write_if_due(self, table: Table) -> None:
        slots, size = table.changed_slots(self._bit), self.rows_in_a_file(table)
        while self._folder and len(slots) >= size:
            some, slots = np.split(slots, [size if len(slots) >= 2 * size else len(slots)])
            self._write(table, some, self._folder)

    def _write(self, table: Table, slots: np.ndarray, folder: Path) -> None:
        last = self._files[-1] if self._files else File("", 0, 0, (0, 0))
        rounds, start = last.sweep
        end = min(start + int(np.searchsorted(slots, last.used)), table.used)
        sweep = (rounds, end) if end < table.used else (rounds + 1, 0)
        slots = np.union1d(slots, np.arange(start, end))
        records = table.records(self._kind, slots)
        name = f"entities-{self._bit}-{sweep[0]}-{slots[-1]}-{crc32c.crc32c(records.data):08x}"
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            write_page(folder / name, records)
        except OSError as error:
            raise UserError(f"cannot write entities in {folder}: {error.strerror}") from None
        table.changed[slots] &= ~np.uint8(self._bit)
        self._unnamed.add(name)
        self._files.append(File(name, records.shape[1], max(last.used, int(slots[-1]) + 1), sweep))
        while self._files[0].sweep <= (sweep[0] - 1, sweep[1]):
            if (old := self._files.pop(0).name) in self._unnamed:
                self._unnamed.remove(old)
                (folder / old).unlink()

    def freeze(self, table: Table) -> dict[str, Any]:
        """The files are not yet synced."""
        self.write_if_due(table)
        self._unnamed.clear()
        return {
            FILES: [file.name for file in self._files],
            "about_files": [[file.columns, file.used, *file.sweep] for file in self._files],
            "latest": table.records(self._kind, table.changed_slots(self._bit)),
        }

    def restore(self, table: Table, state: dict[str, Any]) -> None:
        files = zip(state[FILES], state["about_files"], strict=True)
        self._files = [File(name, *about[:2], tuple(about[2:])) for name, about in files]  # type: ignore
        table.changed[: table.used] &= ~np.uint8(self._bit)
        for file in self._files:
            table.put(self._kind, self._read(file.name).reshape(-1, file.columns))
        table.put(self._kind, state["latest"].copy(), self._bit)

    def _read(self, name: str) -> np.ndarray:
        path = Path(self._folder or "", name)
        records = np.fromfile(path) if path.is_file() else np.empty(0)
        if not name.endswith(f"-{crc32c.crc32c(records.data):08x}"):
            raise UserError(
                f"{path} is missing or damaged: restore the state from a backup, or start once "
                'with --entity "" to go on without the past of the entities'
            )
        return records
