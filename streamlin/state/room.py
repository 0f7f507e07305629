"""Deletes a state's unused files and, as the disk fills, those that it can do without."""

import contextlib
import os
import shutil
import time
from pathlib import Path

from streamlin.state.checkpoint import files_named
from streamlin.state.folder import CURRENT, PREVIOUS, WAITING, file_sizes
from streamlin.state.history import History

BUFFERED_BYTES = 50_000_000
"""A checkpoint may also have to write this much of waiting events that were still in memory."""


class Room:
    """`needed` is always the names of the files that the current checkpoint needs."""

    def __init__(self, folder: Path, history_share: float) -> None:
        self._folder, self._history_share, self._has_files = folder, history_share, False
        self._free_at_checkpoint = self._free_at_thinning = 0
        self._spare_bytes = 0
        """The free space that is kept for the next checkpoints."""

    @property
    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._folder).free

    @property
    def is_filling(self) -> bool:
        """Whether half of the free space has gone since the last checkpoint.

        The next is then urgent, since a file can be deleted only once no checkpoint names it.
        """
        return (
            self._has_files and 2 * self._free_bytes < self._free_at_checkpoint + self._spare_bytes
        )

    def is_short(self, files: set[str] | None = None) -> bool:
        """Whether the disk is nearly full, or has less to spare than these files take."""
        sizes = file_sizes(self._folder) if files else {}
        return self._free_bytes < self._spare_bytes + sum(sizes.get(n, 0) for n in files or ())

    def make(self, needed: set[str]) -> None:
        """As the disk fills, give up the previous checkpoint and the snapshots' waiting events."""
        current, self._has_files = self._folder / CURRENT, bool(needed)
        size = current.stat().st_size if current.exists() else 0
        self._spare_bytes = 3 * size + BUFFERED_BYTES * self._has_files
        if self.is_short(files_named(self._folder / PREVIOUS) - needed):
            self.drop_previous(needed)
        # A snapshot takes more space with each file that the state deletes and it still links to.
        if self._free_bytes < 0.95 * self._free_at_thinning:
            self.thin_history()
        self._free_at_checkpoint = self._free_bytes
        self._free_at_thinning = max(self._free_at_thinning, self._free_at_checkpoint)

    def thin_history(self) -> None:
        History(self._folder).thin(time.time(), self._history_share, self._spare_bytes)
        self._free_at_thinning = self._free_bytes

    def drop_previous(self, needed: set[str]) -> None:
        if (self._folder / CURRENT).exists():
            outgoing = files_named(self._folder / PREVIOUS)
            (self._folder / PREVIOUS).unlink(missing_ok=True)
            self.delete(outgoing, needed)

    def delete(self, names: set[str], needed: set[str]) -> None:
        """Delete files, unless they are needed or the previous checkpoint's."""
        if names := names - needed:
            for name in names - files_named(self._folder / PREVIOUS):
                # Windows refuses while a reader has one mapped. The next start deletes it.
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    (self._folder / WAITING / name).unlink()

    def truncate(self, names: set[str]) -> None:
        """If the next checkpoint may not fit, empty these files, which only the current one names.

        After a crash an empty file reads as a damaged one, and costs only its own events.
        """
        for name in names if self.is_short() else ():
            os.truncate(self._folder / WAITING / name, 0)
