"""Puts a state's models back to a snapshot, in one atomic step that can itself be undone."""

import contextlib
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import msgspec

from streamlin import findings
from streamlin.errors import UserError
from streamlin.parts import Fate
from streamlin.pipeline import Pipeline
from streamlin.settings.pipeline import OF_THE_MODELS, Settings
from streamlin.state import checkpoint
from streamlin.state.checkpoint import State
from streamlin.state.folder import WAITING, whole_files
from streamlin.state.history import SnapshotInfo, link
from streamlin.state.store import LASTING, ROLLBACK_NOTE, Store, describe, read_state


class Rollback(msgspec.Struct, frozen=True):
    snapshot: int
    rewind: bool


@contextlib.contextmanager
def _without_logged_findings() -> Iterator[None]:
    """Each pipeline that is restored on the way would repeat the guard's warning."""
    was_disabled, findings.log.disabled = findings.log.disabled, True
    try:
        yield
    finally:
        findings.log.disabled = was_disabled


@_without_logged_findings()
def roll_back(
    store: Store, request: Rollback, check: Callable[[State], object] | None = None
) -> str:
    """Say what was done. `check` raises if the caller could not go on from the new state."""
    snapshot, waiting = store.history.find(request.snapshot), store.folder / WAITING
    folder, current = store.history.folder_of(snapshot), read_state(store.folder)
    before = checkpoint.restored(current, {}, waiting)
    has_waiting = bool(before.snapshot(brief=True).pending) and not request.rewind
    state = _merged(current, read_state(folder), request.rewind, has_waiting)
    if not request.rewind:
        labelled = before.snapshot(brief=True).labelled
        state["parts"]["scores"] = state["parts"]["scores"] | {"rolled_back_at": labelled}
    wanted = checkpoint.files_of(state) if request.rewind else {*snapshot.model_files}
    wanted -= checkpoint.files_of(current) & whole_files(store.folder)
    if not wanted <= whole_files(folder):
        raise UserError(
            f"--rewind needs the events that were waiting at snapshot {snapshot.id}, which gave "
            "way for lack of room (see --history-share): roll back without it"
        )
    waiting.mkdir(mode=0o700, exist_ok=True)
    for name in wanted:
        (waiting / name).unlink(missing_ok=True)  # A crash may have left half of it.
        link(folder / WAITING / name, waiting / name)
    if check:
        check(state)
    pipeline = checkpoint.restored(state, {}, waiting)
    pipeline.leap_version()
    undo = store.keep_snapshot(describe(before, current, "rollback"))
    done = f"{'rewound' if request.rewind else 'rolled back'} to {_words(snapshot)}"
    if pipeline.served != before.served:
        done += f"; {pipeline.served} is now served, in place of {before.served}"
    store.save(pipeline, state["sources"] | {ROLLBACK_NOTE: done})
    store.wait()
    way_back = f"; to undo it: --to {undo.id}" + " --rewind" * request.rewind
    return f"{done}; model_version is now {pipeline.version}" + way_back * (undo.id != snapshot.id)


def _words(snapshot: SnapshotInfo) -> str:
    time = datetime.fromtimestamp(snapshot.time, UTC)
    return f"snapshot {snapshot.id}, of {time:%Y-%m-%d %H:%M:%S} UTC"


def _merged(current: State, old: State, rewind: bool, has_waiting: bool) -> State:
    """Each part comes from the snapshot or stays, as its fate says."""
    # An older snapshot lacks the settings that were added since.
    saved = Settings.of(old["settings"])
    settings = current["settings"] | {name: saved.flat()[name] for name in OF_THE_MODELS}
    for change in saved.changes(Settings.of(settings)):
        if change.is_refused:
            raise UserError(f"the snapshot is of another model: its {change.subject} differs")
    parts, now, then = Pipeline(Settings.of(settings)).parts(), current["parts"], old["parts"]
    fate = Fate.REWOUND if rewind else Fate.ROLLED_BACK
    going_back = {name for name, part in parts.items() if fate in part.fate}
    growing = {name: part.extends for name, part in parts.items() if part.extends}
    if not all(extends(now[name], then[name]) for name, extends in growing.items()):
        if has_waiting:
            raise UserError(
                "the checkpoint does not descend from that snapshot, so its waiting events do not "
                "fit the snapshot's models: give --rewind"
            )
        going_back |= growing.keys()
    merged = {name: now[name] for name in now if name in parts and name not in going_back}
    merged |= {name: then[name] for name in then if name in going_back}
    lasting = {name: one for name, one in current["sources"].items() if name == LASTING}
    sources = old["sources"] | lasting if rewind else current["sources"]
    return {"settings": settings, "parts": merged, "sources": sources}
