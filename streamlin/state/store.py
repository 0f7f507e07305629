"""A folder of checkpoints, each written in one atomic, synced step."""

import copy
import logging
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import filelock

from streamlin.errors import UserError
from streamlin.events.join.joiner import without_waiting
from streamlin.pipeline import Pipeline
from streamlin.settings.base import Given
from streamlin.settings.pipeline import Settings
from streamlin.state import checkpoint

CURRENT, PREVIOUS, NEW, LOCK = "checkpoint", "checkpoint.previous", "checkpoint.new", "lock"
WAITING = "waiting"
"""The folder of waiting events. It keeps the files that the two checkpoints name."""

Sources = dict[str, Any]
"""Where reading resumes: plain JSON values, under a key for each kind of source."""

log = logging.getLogger(__name__)


class Store:
    """Holds the folder's lock while it is entered."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._lock = filelock.FileLock(self.folder / LOCK, blocking=False, thread_local=False)
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[None] | None = None
        self._waiting = self.folder / WAITING

    def __enter__(self) -> "Store":
        # Names, weights and waiting events reveal the users' data.
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise UserError(f"another process is using the state in {self.folder}") from None
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self.wait()
        finally:
            self._writer.shutdown()
            self._lock.release()

    @property
    def has_checkpoint(self) -> bool:
        return any((self.folder / name).exists() for name in (CURRENT, PREVIOUS))

    def open(self, given: Given) -> tuple[Pipeline, Sources]:
        """Restore the checkpoint, or start afresh if there has never been one."""
        state = read_state(self.folder) if self.has_checkpoint else {}
        # What a crash left behind.
        self._delete({path.name for path in self._waiting.glob("*")}, checkpoint.files_of(state))
        if not state:
            return Pipeline(Settings.of(given), self._waiting), {}
        self._check_files(state)
        try:
            return checkpoint.restored(state, given, self._waiting), state["sources"]
        except UserError:
            if "scores" not in state or any(state["scores"]["totals"].values()):
                raise
            # No event was ever accepted, so a mistaken setting can simply be put right.
            return Pipeline(Settings.of(given), self._waiting), state["sources"]

    def missing_files(self, state: dict[str, Any]) -> set[str]:
        """The files of waiting events that a state needs, and that are gone."""
        return checkpoint.files_of(state) - {path.name for path in self._waiting.glob("*")}

    def _check_files(self, state: dict[str, Any]) -> None:
        if not (missing := self.missing_files(state)):
            return
        if not self._waiting.is_dir() or any(self._waiting.iterdir()):
            raise UserError(
                f"{self._waiting / min(missing)} is missing: restore the whole of {self.folder}, "
                f"or make {self._waiting} an empty folder to go on without the waiting events"
            )
        log.warning("%s is empty: the events that waited for labels are given up", self._waiting)
        state["join"] = without_waiting(state["join"])

    def _delete(self, names: set[str], needed: set[str]) -> None:
        """Delete files of waiting events, unless they are needed or the previous checkpoint's."""
        if names := names - needed:
            for name in names - checkpoint.files_named(self.folder / PREVIOUS):
                (self._waiting / name).unlink(missing_ok=True)

    def go_back(self, is_wanted: Callable[[Sources], bool]) -> bool:
        """Make the previous checkpoint the current one, if there is one and its sources are wanted.

        Call `open` again afterwards.
        """
        previous = self.folder / PREVIOUS
        if not previous.exists():
            return False
        with previous.open("rb") as file:
            if not is_wanted(checkpoint.read(file, str(previous))["sources"]):
                return False
        previous.replace(self.folder / CURRENT)
        _sync(self.folder)
        return True

    @property
    def busy(self) -> bool:
        return self._writing is not None and not self._writing.done()

    def save(
        self, pipeline: Pipeline, sources: Sources, done: Callable[[], Any] | None = None
    ) -> None:
        """Copy the state now, and write it in the background. `done` runs once it is durable."""
        self.wait()
        self.save_state(pipeline.freeze() | {"sources": copy.deepcopy(sources)}, done)

    def save_state(self, state: dict[str, Any], done: Callable[[], Any] | None = None) -> None:
        self._writing = self._writer.submit(self._write, state, done)

    def wait(self) -> None:
        """Wait for the write under way, and raise its error if it failed."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(self, state: dict[str, Any], done: Callable[[], Any] | None) -> None:
        current, previous, new = (self.folder / name for name in (CURRENT, PREVIOUS, NEW))
        needed, outgoing = checkpoint.files_of(state), checkpoint.files_named(previous)
        try:
            if unsynced := needed - checkpoint.files_named(current):
                for path in [
                    *(self._waiting / name for name in unsynced),
                    self._waiting,
                    self.folder,
                ]:
                    _sync(path)
            with open(new, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                checkpoint.write(file, state)
                file.flush()
                os.fsync(file.fileno())
            if current.exists():
                current.replace(previous)
            new.replace(current)
            _sync(self.folder)
            self._delete(outgoing, needed)
        except OSError as error:
            new.unlink(missing_ok=True)
            raise UserError(
                f"cannot write a checkpoint in {self.folder}: {error.strerror}; the last one stands"
            ) from None
        finally:
            state.clear()
        if done:
            done()


def _sync(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def read_state(folder: str | Path) -> dict[str, Any]:
    """Needs no lock. Between a write's two renames there is only the previous checkpoint."""
    folder = Path(folder)
    for path in (folder / CURRENT, folder / PREVIOUS):
        try:
            with path.open("rb") as file:
                return checkpoint.read(file, str(path))
        except FileNotFoundError:
            continue
        except checkpoint.Damaged as error:
            if path.name == CURRENT and (folder / PREVIOUS).exists():
                raise UserError(f"{error}; to go back to {PREVIOUS}, move it away") from None
            raise
    raise UserError(f"there is no checkpoint in {folder}")


def load(folder: str | Path, given: Given | None = None) -> tuple[Pipeline, Sources]:
    state = read_state(folder)
    return checkpoint.restored(state, given or {}), state["sources"]
