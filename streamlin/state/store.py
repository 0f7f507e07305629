"""A folder of checkpoints, each written in one atomic, synced step."""

import copy
import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import filelock

from streamlin.errors import UserError
from streamlin.join.joiner import without_waiting
from streamlin.pipeline import Pipeline
from streamlin.settings.base import Given
from streamlin.settings.pipeline import Settings
from streamlin.settings.state import StateOptions
from streamlin.state import checkpoint
from streamlin.state.folder import CURRENT, LOCK, NEW, PREVIOUS, WAITING, has_checkpoint, sync
from streamlin.state.history import HOUR, History, Kept

ROLLED_BACK = "rolled_back"
"""Among the sources, until the next start has told of it."""
LASTING = "lasting"
"""Among the sources: what holds for every snapshot too, such as where the inputs began."""
KEPT_SCORES = ("labelled", "precision", "recall", "f1", "accuracy", "roc_auc", "log_loss")

Sources = dict[str, Any]
"""Where reading resumes: plain JSON values, under a key for each kind of source."""

log = logging.getLogger(__name__)


class InUse(UserError):
    pass


class Store:
    """Holds the folder's lock while it is entered."""

    def __init__(self, folder: str | Path, options: StateOptions | None = None) -> None:
        self.folder, self._history_share = Path(folder), (options or StateOptions()).history_share
        self.history, self._kept_at = History(self.folder), time.time()
        self.marks: list[tuple[str, str]] = []
        """What `open` found new, and has not been saved: each `change` and `rollback`, in words."""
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
            raise InUse(f"another process is using the state in {self.folder}") from None
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self.wait()
        finally:
            self._writer.shutdown()
            self._lock.release()

    @property
    def has_checkpoint(self) -> bool:
        return has_checkpoint(self.folder)

    def open(self, given: Given) -> tuple[Pipeline, Sources]:
        """Restore the checkpoint, or start afresh if there has never been one."""
        state = read_state(self.folder) if self.has_checkpoint else {}
        # What a crash left behind.
        self._delete({path.name for path in self._waiting.glob("*")}, checkpoint.files_of(state))
        if not state:
            return Pipeline(Settings.of(given), self._waiting), {}
        self._check_files(state)
        saved, sources = Settings.of(state["settings"]), state["sources"]
        if "scores" in state["parts"] and not any(state["parts"]["scores"]["totals"].values()):
            # No event was ever accepted, so a mistaken setting can simply be put right.
            try:
                saved.resumed(given)
            except UserError:
                return Pipeline(Settings.of(given), self._waiting), sources
        pipeline = checkpoint.restored(state, given, self._waiting)
        changes = saved.changes(pipeline.settings)
        self.marks = [("rollback", sources.pop(ROLLED_BACK))] if ROLLED_BACK in sources else []
        if self._history_share and pipeline.version and (changes or pipeline.settings.run.learn):
            about = _about(pipeline, "change" if changes else "start", saved.run.model)
            self._add_to_history(about, is_needed=bool(changes))
        for change in changes:
            log.info("%s", change)
            self.marks.append(("change", str(change)))
        if pipeline.version and any(change.alters_models for change in changes):
            pipeline.leap_version()
        return pipeline, sources

    def keep_snapshot(self, pipeline: Pipeline, reason: str) -> Kept:
        """Of the checkpoint that the pipeline was loaded from. Older ones are thinned later."""
        return self._snapshot(_about(pipeline, reason, pipeline.settings.run.model))

    def _snapshot(self, about: Kept) -> Kept:
        """In a loop of crashes, one snapshot serves every start."""
        self._kept_at = about.time
        for last in self.history.snapshots()[-1:]:
            if (last.model_version, last.events) == (about.model_version, about.events):
                return last
        path = self.folder / (CURRENT if (self.folder / CURRENT).exists() else PREVIOUS)
        present = {file.name for file in self._waiting.glob("*")}
        return self.history.add(about, path, checkpoint.files_named(path) & present)

    def _add_to_history(self, about: Kept, is_needed: bool = False) -> None:
        """Unless a snapshot `is_needed`, learning matters more."""
        try:
            self._snapshot(about)
            self.history.thin(about.time, self._history_share)
        except OSError as error:
            fault = f"cannot keep a snapshot in {self.folder}: {error.strerror}"
            if is_needed:
                raise UserError(fault) from None
            log.warning("%s", fault)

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
        state["parts"]["join"] = without_waiting(state["parts"]["join"])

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
        sync(self.folder)
        return True

    @property
    def busy(self) -> bool:
        return self._writing is not None and not self._writing.done()

    def save(
        self, pipeline: Pipeline, sources: Sources, done: Callable[[], Any] | None = None
    ) -> None:
        """Copy the state now, and write it in the background. `done` runs once it is durable."""
        self.wait()
        is_due = self._history_share and not 0 <= time.time() - self._kept_at < HOUR
        about = _about(pipeline, "hourly", pipeline.settings.run.model) if is_due else None

        def once_durable() -> None:
            if done:
                done()
            if about:
                self._add_to_history(about)

        self.save_state(pipeline.freeze() | {"sources": copy.deepcopy(sources)}, once_durable)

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
                sync(*(self._waiting / name for name in unsynced), self._waiting, self.folder)
            with open(new, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                checkpoint.write(file, state)
                file.flush()
                os.fsync(file.fileno())
            if current.exists():
                current.replace(previous)
            new.replace(current)
            sync(self.folder)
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


def _about(pipeline: Pipeline, reason: str, models: tuple[str, ...]) -> Kept:
    """A model that the pipeline no longer runs has no scores."""
    snapshot = pipeline.snapshot()
    windows = {name: model.window for name, model in snapshot.models.items()}
    return Kept(
        time=time.time(),
        reason=reason,
        events=snapshot.events,
        labelled=snapshot.labelled,
        model_version=pipeline.version,
        models={
            name: {score: getattr(windows.get(name), score, None) for score in KEPT_SCORES}
            for name in models
        },
    )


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
    """To predict and report. Needs no lock."""
    state, given = read_state(folder), given or {}
    saved = state["settings"]["model"]
    if unknown := [name for name in given.get("model", ()) if name not in saved]:
        raise UserError(f"--model: {folder} has no {unknown[0]}; it has {', '.join(saved)}")
    return checkpoint.restored(state, given), state["sources"]
