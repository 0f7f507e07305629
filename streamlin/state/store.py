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
from streamlin.parts import Fate, files
from streamlin.pipeline import Pipeline
from streamlin.settings.base import Given
from streamlin.settings.pipeline import Settings
from streamlin.settings.state import StateOptions
from streamlin.state import checkpoint
from streamlin.state.checkpoint import State
from streamlin.state.folder import (
    CURRENT,
    LOCK,
    NEW,
    PREVIOUS,
    WAITING,
    file_sizes,
    has_checkpoint,
    sync,
    whole_files,
)
from streamlin.state.history import HOUR, History, SnapshotInfo
from streamlin.state.room import Room

ROLLBACK_NOTE = "rolled_back"
"""A key of the sources: what a rollback did, kept until the next start marks it on the page."""
LASTING = "lasting"
"""A key of the sources: what no rewind puts back, such as where the inputs began."""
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
        """For the page's charts: each `change` and `rollback` that `open` found, in words."""
        self._lock = filelock.FileLock(self.folder / LOCK, blocking=False, thread_local=False)
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[None] | None = None
        self._is_stopped = False
        self._waiting, self.room = self.folder / WAITING, Room(self.folder, self._history_share)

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

    def open(self, given: Given, is_start: bool = True) -> tuple[Pipeline, Sources]:
        """Restore the checkpoint, or start afresh if there has never been one.

        A service that goes on after a rollback makes no start, and so keeps no snapshot for one.
        """
        state = read_state(self.folder) if self.has_checkpoint else {"parts": {}, "sources": {}}
        sources, needed = state["sources"], checkpoint.files_of(state)
        self.marks = [("rollback", sources.pop(ROLLBACK_NOTE))] if ROLLBACK_NOTE in sources else []
        if self.marks:
            # The previous checkpoint may name files that will now be written anew.
            self.room.drop_previous(needed)
        self.room.delete(set(file_sizes(self.folder)), needed)  # What a crash left behind.
        self.room.make(needed)
        self.room.thin_history()
        if not state["parts"] or _is_false_start(state, given, self._waiting):
            return Pipeline(Settings.of(given), self._waiting), sources
        self._check_files(state)
        saved = Settings.of(state["settings"])
        pipeline = checkpoint.restored(state, given, self._waiting)
        changes = saved.changes(pipeline.settings)
        about = describe(pipeline, state, "change" if changes else "start")
        # The change may be a lower limit on waiting events, which must free their room at once.
        is_full = bool(changes and needed) and self.room.is_short(needed)
        if is_full:
            pipeline.advance(pipeline.now())
            waiting = files({"join": state["parts"]["join"]})
            self.room.truncate(waiting - checkpoint.files_of(pipeline.freeze()))
        is_kept = about.model_version in (one.model_version for one in self.history.snapshots())
        is_due = is_start and (pipeline.settings.run.learn or not is_kept)
        if about.model_version and (changes or is_due):
            self._add_to_history(about, is_needed=bool(changes))
        for change in changes:
            log.info("%s", change)
            self.marks.append(("change", str(change)))
        if pipeline.version and any(change.alters_models for change in changes):
            pipeline.leap_version()
        if is_full:
            self.save(pipeline, sources)
            self.wait()
        return pipeline, sources

    def _check_files(self, state: State) -> None:
        """Missing files are an error, unless the user has emptied their folder on purpose."""
        present = file_sizes(self.folder)
        if not (missing := checkpoint.files_of(state) - present.keys()):
            return
        if present or not self._waiting.is_dir():
            raise UserError(
                f"{self._waiting / min(missing)} is missing: restore the whole of {self.folder}, "
                f"or make {self._waiting} an empty folder to go on without the waiting events"
            )
        parts = state["parts"] | {"join": without_waiting(state["parts"]["join"])}
        lost = [name for name in parts if files({name: parts[name]})]
        state["parts"] = {name: parts[name] for name in parts if name not in lost}
        subjects = ", ".join(["the events that waited for labels", *lost])
        log.warning("%s is empty: %s are given up", self._waiting, subjects)

    def keep_snapshot(self, about: SnapshotInfo) -> SnapshotInfo:
        """Snapshot the checkpoint on disk, unless the last snapshot is of the same state."""
        self._kept_at = about.time
        path = self.folder / (CURRENT if (self.folder / CURRENT).exists() else PREVIOUS)
        for last in self.history.snapshots()[-1:]:
            folder = self.history.folder_of(last)
            is_whole = checkpoint.files_named(folder / CURRENT) <= whole_files(folder)
            is_same = (last.model_version, last.events) == (about.model_version, about.events)
            if is_same and is_whole:
                return last
        return self.history.add(
            about, path, checkpoint.files_named(path) & whole_files(self.folder)
        )

    def _add_to_history(self, about: SnapshotInfo, is_needed: bool = False) -> None:
        """A failure is only a warning, unless the snapshot `is_needed` to undo a change."""
        if not self._history_share:
            return
        try:
            self.keep_snapshot(about)
            if about.reason == "hourly" and self.room.is_short():
                self.history.drop_one(about.time)
            self.room.thin_history()
        except OSError as error:
            fault = f"cannot keep a snapshot in {self.folder}: {error.strerror}"
            if is_needed:
                raise UserError(f"{fault}; --history-share 0 goes on without any") from None
            log.warning("%s", fault)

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
        state = pipeline.freeze() | {"sources": copy.deepcopy(sources)}
        about, was_stopped, self._is_stopped = None, self._is_stopped, pipeline.is_stopped
        if self._is_stopped and not was_stopped:
            about = describe(pipeline, state, "guard")
        elif self._history_share and not 0 <= time.time() - self._kept_at < HOUR:
            about = describe(pipeline, state, "hourly")

        def once_durable() -> None:
            if done:
                done()
            if about:
                self._add_to_history(about)

        self.save_state(state, once_durable)

    def save_state(self, state: State, done: Callable[[], Any] | None = None) -> None:
        # Any file that is there now, and that no checkpoint names, is of no more use.
        present = {path.name for path in self._waiting.glob("*")}
        self._writing = self._writer.submit(self._write, state, present, done)

    def wait(self) -> None:
        """Wait for the write under way, and raise its error if it failed."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(self, state: State, present: set[str], done: Callable[[], Any] | None) -> None:
        current, previous, new = (self.folder / name for name in (CURRENT, PREVIOUS, NEW))
        needed = checkpoint.files_of(state)
        try:
            if unsynced := needed - checkpoint.files_named(current):
                sync(*(self._waiting / name for name in unsynced), self._waiting, self.folder)
            with open(new, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                checkpoint.write(file, state)
            sync(new)
            if current.exists():
                current.replace(previous)
            new.replace(current)
            sync(self.folder)
            self.room.delete(present, needed)
            self.room.make(needed)
        except OSError as error:
            new.unlink(missing_ok=True)
            raise UserError(
                f"cannot write a checkpoint in {self.folder}: {error.strerror}; the last one "
                "stands. Make room, lower --pending-megabytes, or give --history-share 0"
            ) from None
        finally:
            state.clear()
        if done:
            done()


def _is_false_start(state: State, given: Given, folder: Path) -> bool:
    """Whether a setting conflicts, but no event was ever accepted: it can simply be put right."""
    try:
        Settings.of(state["settings"]).resumed(given)
    except UserError:
        if "python_labels" not in state:
            return not any(checkpoint.restored(state, {}, folder).snapshot().kinds.values())
    return False


def describe(pipeline: Pipeline, state: State, reason: str) -> SnapshotInfo:
    """The pipeline holds this state. A model that is gone, or just put back, has no scores."""
    snapshot, saved = pipeline.snapshot(), state["settings"]["model"]
    windows = {name: model.window for name, model in snapshot.models.items()}
    windows = {name: one for name, one in windows.items() if not snapshot.predates_rollback(one)}
    # With new options the pipeline may serve another model than the state did.
    served = pipeline.served if list(saved) == list(pipeline.settings.run.model) else saved[0]
    others = {name for name, part in pipeline.parts().items() if Fate.ROLLED_BACK not in part.fate}
    rolled_back = {name: part for name, part in state["parts"].items() if name not in others}
    return SnapshotInfo(
        time=time.time(),
        reason=reason,
        events=snapshot.events,
        labelled=snapshot.labelled,
        model_version=pipeline.version,
        models={
            name: {score: getattr(windows.get(name), score, None) for score in KEPT_SCORES}
            for name in (served, *saved)
        },
        model_files=sorted(files(rolled_back)),
    )


def read_state(folder: str | Path) -> State:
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
    """Open a state only to predict or to report. Needs no lock."""
    state, given = read_state(folder), given or {}
    saved = state["settings"]["model"]
    if unknown := [name for name in given.get("model", ()) if name not in saved]:
        raise UserError(f"--model: {folder} has no {unknown[0]}; it has {', '.join(saved)}")
    return checkpoint.restored(state, given, Path(folder) / WAITING), state["sources"]
