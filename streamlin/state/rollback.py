"""Puts a state's models back to a snapshot, in one atomic step that can itself be undone."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np

from streamlin.errors import UserError
from streamlin.settings.pipeline import OF_THE_MODELS, Settings
from streamlin.state import checkpoint
from streamlin.state.folder import WAITING
from streamlin.state.history import Kept, link
from streamlin.state.store import LASTING, ROLLED_BACK, Sources, Store, load, read_state

TABLES = ("numbers", "categories", "products")

State = dict[str, Any]


class Rollback(msgspec.Struct, frozen=True):
    snapshot: int
    rewind: bool


def roll_back(
    store: Store, request: Rollback, check_sources: Callable[[Sources], None] | None = None
) -> str:
    """Say what was done. `check_sources` raises if the input cannot be read again from there."""
    snapshot = store.history.find(request.snapshot)
    folder = store.history.folder_of(snapshot)
    old, (pipeline, sources) = read_state(folder), load(store.folder)
    old["sources"] |= {LASTING: sources[LASTING]} if LASTING in sources else {}
    waiting = checkpoint.files_of(old) if request.rewind else set()
    if any(not (folder / WAITING / name).exists() for name in waiting):
        raise UserError(
            f"--rewind needs the events that were waiting at snapshot {snapshot.id}, which gave "
            "way for lack of room (see --history-share): roll back without it"
        )
    if request.rewind and check_sources:
        check_sources(old["sources"])
    has_waiting = bool(pipeline.snapshot(brief=True).pending) and not request.rewind
    state = _merged(read_state(store.folder), old, request.rewind, has_waiting)
    undo = store.keep_snapshot(pipeline, "rollback")
    (store.folder / WAITING).mkdir(exist_ok=True)
    for name in store.missing_files(state) & waiting:
        link(folder / WAITING / name, store.folder / WAITING / name)
    pipeline = checkpoint.restored(state, {}, store.folder / WAITING)
    pipeline.leap_version()
    done = f"{'rewound' if request.rewind else 'rolled back'} to {_words(snapshot)}"
    store.save(pipeline, state["sources"] | {ROLLED_BACK: done})
    store.wait()
    again = " --rewind" * request.rewind
    return f"{done}; model_version is now {pipeline.version}; to undo it: --to {undo.id}{again}"


def _words(snapshot: Kept) -> str:
    time = datetime.fromtimestamp(snapshot.time, UTC)
    return f"snapshot {snapshot.id}, of {time:%Y-%m-%d %H:%M:%S} UTC"


def _merged(current: State, old: State, rewind: bool, has_waiting: bool) -> State:
    """The features keep their entries and the classes their numbers, whatever goes back: waiting
    events and every other snapshot refer to them. What came since simply has no weight."""
    settings = current["settings"] | {name: old["settings"][name] for name in OF_THE_MODELS}
    for change in Settings.of(old["settings"]).changes(Settings.of(settings)):
        if change.is_refused:
            raise UserError(f"the snapshot is of another model: its {change.subject} differs")
    new, saved = current["learners"], old["learners"]
    learners = saved | {"version": new["version"], "dates": new["dates"]}
    if _extends(new, saved):
        learners["features"] = saved["features"] | {name: new["features"][name] for name in TABLES}
        lead = {"lead": saved["labels"]["lead"]} if rewind else {}
        learners["labels"] = new["labels"] | lead
    elif has_waiting:
        raise UserError(
            "the checkpoint does not descend from that snapshot, so its waiting events do not fit "
            "the snapshot's models: give --rewind"
        )
    thresholds = old.get("thresholds", {})
    return (old if rewind else current) | {
        "settings": settings,
        "learners": learners,
        "thresholds": thresholds,
    }


def _extends(new: State, old: State) -> bool:
    """It may not, if a checkpoint was put back by hand."""
    pairs = [(new["features"][name]["keys"], old["features"][name]["keys"]) for name in TABLES]
    pairs.append((new["labels"]["classes"], old["labels"]["classes"]))
    return all(np.array_equal(longer[: len(shorter)], shorter) for longer, shorter in pairs)
