"""Puts a state's models back to a snapshot, in one atomic step that can itself be undone."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec

from streamlin.errors import UserError
from streamlin.parts import Fate
from streamlin.pipeline import Pipeline
from streamlin.settings.pipeline import OF_THE_MODELS, Settings
from streamlin.state import checkpoint
from streamlin.state.folder import WAITING
from streamlin.state.history import Kept, link
from streamlin.state.store import LASTING, ROLLED_BACK, Sources, Store, load, read_state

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
    """Each part comes from the snapshot or stays, as its fate says."""
    settings = current["settings"] | {name: old["settings"][name] for name in OF_THE_MODELS}
    for change in Settings.of(old["settings"]).changes(Settings.of(settings)):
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
    return (old if rewind else current) | {"settings": settings, "parts": merged}
